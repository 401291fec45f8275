import errno
import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import safetensors.torch
import torch

from tests.kills import after_each_step
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.storage import container


def test_the_library_reads_what_we_write(tmp_path):
    table = torch.arange(15.0).reshape(5, 3)
    tensors = {
        "bytes": torch.tensor([1, 2, 3], dtype=torch.uint8),
        "table": table,
        "the same": table,
        "turned": table.T,
        "part": table[2:],
        "corner": table[1:2, 1],
        "brain": table.bfloat16(),
        "mask": table > 3,
        "scalar": torch.tensor(2**40),
        "émpty": torch.empty(0, 4, dtype=torch.int32),
    }
    container.write(tmp_path / "file", "model", 1, {"title": 'é"'}, tensors)
    header, ours = container.read(tmp_path / "file", "model", 1, "")
    assert header == {"title": 'é"', "format_version": 1}
    for found in ours, safetensors.torch.load_file(tmp_path / "file"):
        torch.testing.assert_close(found, tensors, rtol=0, atol=0)


def test_a_save_clears_up_after_killed_writers_of_that_file_only(tmp_path):
    kept = {f".file.{os.getppid()}.partial", ".other.999999999.partial", ".a.partial"}
    for name in *kept, ".file.999999999.partial":
        (tmp_path / name).mkdir()
    container.write(tmp_path / "file", "model", 1, {}, {})
    assert {path.name for path in tmp_path.iterdir()} == {*kept, "file"}


def test_every_version_up_to_the_readers_opens(tmp_path):
    path = tmp_path / "file"
    for version in 1, 2:
        container.write(path, "model", version, {}, {})
        assert container.read(path, "model", 2, "")[0] == {"format_version": version}
    with pytest.raises(InputError, match="has format version 2"):
        container.read(path, "model", 1, "")
    path.write_bytes(path.read_bytes().replace(b'version":"2"', b'version":"1"'))
    with pytest.raises(InputError, match="damaged"):
        container.read(path, "model", 2, "")


def test_equal_contents_give_equal_files_that_follow_the_umask(tmp_path):
    (tmp_path / "plain").touch()
    files = set()
    for _ in range(8):
        container.write(
            tmp_path / "file", "model", 1, {"é": "\n"}, {"x": torch.ones(2)}
        )
        files.add((tmp_path / "file").read_bytes())
    assert len(files) == 1
    assert (tmp_path / "file").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_a_failed_write_names_the_file_and_keeps_the_old_one(tmp_path):
    resource = pytest.importorskip("resource")
    path, limits = tmp_path / "file", resource.getrlimit(resource.RLIMIT_FSIZE)
    path.write_text("old")
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError) as failure:
            container.write(path, "model", 1, {}, {"x": torch.ones(10_000)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (failure.value.errno, failure.value.filename) == (errno.EFBIG, str(path))
    assert os.listdir(tmp_path) == ["file"] and path.read_text() == "old"


def test_a_load_during_saves_gives_one_of_the_saved_files(tmp_path):
    def save(number):
        tensors = {"x": torch.full([sizes[number]], number), "y": torch.tensor(number)}
        container.write(path, "model", 1, {"number": number}, tensors)

    path, sizes = tmp_path / "file", random.Random(0).choices(range(20_000), k=150)
    save(0)
    with ThreadPoolExecutor(1) as pool:
        saves, number = [pool.submit(save, n) for n in range(len(sizes))], 0
        while not saves[-1].done():
            header, tensors = container.read(path, "model", 1, "")
            assert header["number"] >= number
            number = header["number"]
            assert tensors["x"].equal(tensors["y"].expand(sizes[number]))
    assert [each.result() for each in saves] == [None] * len(sizes)


def test_any_damaged_byte_is_refused_or_harmless(tmp_path):
    path, tensors = tmp_path / "file", {"a": torch.ones(2, 3), "b": torch.arange(4)}
    container.write(path, "model", 1, {}, tensors)
    whole, draw = path.read_bytes(), random.Random(0)
    damaged = [whole + b"more", *(whole[:size] for size in range(len(whole)))]
    for place in range(len(whole)):
        byte = draw.choice([b"9", b"-", b'"', b"\xff", b"[", b"e"])
        damaged.append(whole[:place] + byte + whole[place + 1 :])
    for data in damaged:
        path.write_bytes(data)
        try:
            found = container.read(path, "model", 1, "the cure")[1]
        except InputError as error:
            assert str(path) in str(error)
        else:
            assert len(data) == len(whole)
            torch.testing.assert_close(found, tensors, rtol=0, atol=0)


def test_a_private_file_is_never_readable_by_others(tmp_path):
    def check():
        assert path.stat().st_mode & 0o777 == 0o600
        for scratch in tmp_path.glob(".*.partial/*"):
            assert scratch.parent.stat().st_mode & 0o077 == 0

    path = tmp_path / "file"
    path.touch(0o600)
    with after_each_step(check), pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: check())
        container.write(path, "model", 1, {}, {"x": torch.ones(2)})
    container.write(tmp_path / "checkpoint", "checkpoint", 1, {}, {}, like=path)
    assert (tmp_path / "checkpoint").stat().st_mode & 0o777 == 0o600
