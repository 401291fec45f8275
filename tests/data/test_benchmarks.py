"""Downloads, against a server on this machine."""

import hashlib
import os
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.data.helpers import pairs_of
from torch_geometric_cagcn import AddCIRWeights, InputError
from torch_geometric_cagcn.data import BenchmarkDataset, align, load_benchmark
from torch_geometric_cagcn.data.benchmarks import ORIGINS

FILES = {"train.txt": b"0 0 1\n2 1 3\n", "test.txt": b"0 4\n1\n"}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        content, fault = FILES[self.path.rpartition("/")[2]], self.server.fault
        self.send_response(404 if fault == "404" else 200)
        self.send_header("Content-Type", "text/html" if fault == "web page" else "text")
        self.send_header("Content-Length", len(content) + (fault == "stopped"))
        self.end_headers()
        self.wfile.write(content[::-1] if fault == "checksum" else content)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Every data set's address leads here, so no test can reach the real one."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.fault = [], None
        url = f"http://127.0.0.1:{server.server_port}"
        for name, origin in ORIGINS.items():
            monkeypatch.setitem(ORIGINS, name, replace(origin, url=url))
        md5 = {name: hashlib.md5(text).hexdigest() for name, text in FILES.items()}
        monkeypatch.setitem(ORIGINS, "yelp2018", replace(ORIGINS["yelp2018"], md5=md5))
        monkeypatch.setenv("no_proxy", "*")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_files_are_downloaded_once(server, tmp_path, monkeypatch):
    monkeypatch.setenv("CAGCN_DATA", str(tmp_path))
    for root in None, tmp_path:
        train, test = load_benchmark("yelp2018", root)
        assert (train.num_edges, pairs_of(test)) == (4, [("0", "4")])
    assert server.requests == ["/yelp2018/train.txt", "/yelp2018/test.txt"]


@pytest.mark.parametrize("fault", ["404", "stopped", "checksum", "web page"])
def test_a_failed_download_leaves_nothing(server, tmp_path, fault):
    server.fault = fault
    advice = r"fetch http.*/yelp2018/train\.txt .* save it as .*yelp2018.raw.train\.txt"
    with pytest.raises(InputError, match=f"{fault}.*{advice}"):
        BenchmarkDataset(tmp_path, "yelp2018")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    server.fault = None
    assert len(BenchmarkDataset(tmp_path, "yelp2018")) == 1


def test_a_changed_local_file_is_refused(write, tmp_path):
    write("0 1\n", "yelp2018/train.txt")
    with pytest.raises(InputError, match="checksum differs"):
        load_benchmark("yelp2018", tmp_path)


def test_the_dataset_keeps_the_numbers_of_the_files(tmp_path):
    data = BenchmarkDataset(tmp_path, "yelp2018", pre_transform=AddCIRWeights())[0]
    assert (data["user"].num_nodes, data["item"].num_nodes) == (3, 5)
    assert data["user", "item"].edge_index.tolist() == [[0, 0, 2, 2], [0, 1, 1, 3]]
    assert data["user", "item"].edge_label_index.tolist() == [[0], [4]]
    assert data["item", "user"].edge_weight.shape == (4,)
    with pytest.warns(UserWarning, match="pre_transform"):
        BenchmarkDataset(tmp_path, "yelp2018", pre_transform=AddCIRWeights(L=2))


def test_a_read_only_folder_is_left_alone(server, write, tmp_path, monkeypatch):
    files = {write(content, f"yelp2018/{name}") for name, content in FILES.items()}
    monkeypatch.setattr(os, "access", lambda *_: False)  # Modes do not bind root.
    assert BenchmarkDataset(tmp_path, "yelp2018")[0].num_edges == 8
    assert (set((tmp_path / "yelp2018").iterdir()), server.requests) == (files, [])


def test_an_unknown_name(tmp_path):
    with pytest.raises(InputError, match="'gowalla', 'yelp2018'"):
        load_benchmark("gowala", tmp_path)


@pytest.mark.parametrize(
    ("name", "counts"),
    [("gowalla", (40_981, 810_128, 217_242)), ("loseit", (52_770, 184_692, 46_174))],
)
def test_real_data_by_name(real_data, name, counts):
    train, test = align(*load_benchmark(name, real_data))
    assert (train.num_items, train.num_edges, test.num_edges) == counts
