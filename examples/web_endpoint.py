"""A web endpoint that serves a saved model, and picks up an updated one by itself.

python examples/web_endpoint.py [FILE] [--model DIR] [--port N]

With --port it serves on this machine until Ctrl-C: try /?user=ID or /?item=ID&item=ID.
Otherwise it answers one request before an update and one after. `make_app` gives a
WSGI application, so any WSGI server can take the place of Python's own. Without a model
or a file of interactions, it trains on synthetic data.
"""

import argparse
import json
import tempfile
import threading
from functools import lru_cache
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import parse_qs, urlencode
from wsgiref.simple_server import make_server

import pandas as pd

from torch_geometric_cagcn import InputError, Recommender


def make_app(folder: Path):
    file = folder / "model.safetensors"

    @lru_cache(maxsize=1)
    def load(*version: int) -> Recommender:
        return Recommender.load(file)

    def app(environ, start_response):
        # An update replaces the file in one step, so it is always whole.
        stat, query = file.stat(), parse_qs(environ["QUERY_STRING"])
        model = load(stat.st_ino, stat.st_mtime_ns)
        items, asked = query.get("item", []), {}
        if "user" in query:
            asked["users"] = user = query["user"][0]
            asked["recent"] = {user: items}
        else:
            asked["history"] = items
        try:
            lists = model.recommend(**asked, k=5, unknown="popular")
            status, body = "200 OK", lists.to_json(orient="records")
        except InputError as error:
            status, body = "400 Bad Request", json.dumps({"error": str(error)})
        start_response(status, [("Content-Type", "application/json")])
        return [body.encode()]

    return app


def ask(port: int, user: object) -> list[dict]:
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("GET", "/?" + urlencode({"user": user}))
    return json.load(connection.getresponse())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", nargs="?")
    parser.add_argument("--model", type=Path, help="a folder from 'cagcn train'")
    parser.add_argument("--port", type=int)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.model:
            model = Recommender.load(args.model)
        else:
            from torch_geometric_cagcn.data import read_interactions, synthetic_graph

            log = read_interactions(args.file or synthetic_graph(200, 300, 4000))
            model = Recommender("paths").fit(log)
        model.save(scratch)  # The demonstration updates this copy.
        folder = args.model if args.model and args.port else Path(scratch)
        with make_server("127.0.0.1", args.port or 0, make_app(folder)) as server:
            if args.port:
                server.serve_forever()
            threading.Thread(target=server.serve_forever, daemon=True).start()
            user = model.user_ids[0]
            before = ask(server.server_port, user)
            click = pd.DataFrame({"user": [user], "item": [before[0]["item"]]})
            model.update(click).save(folder)
            after = ask(server.server_port, user)
            server.shutdown()
    for label, lists in ("Before", before), ("After clicking the first", after):
        print(f"{label}: {[each['item'] for each in lists]}")
