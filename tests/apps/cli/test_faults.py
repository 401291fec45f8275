"""Kills, full disks and other faults end in one clear message, and lose nothing."""

import errno
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

from torch_geometric_cagcn import Recommender
from torch_geometric_cagcn.analysis import Audit
from torch_geometric_cagcn.apps.cli import messages
from torch_geometric_cagcn.storage import container

pytestmark = pytest.mark.usefixtures("kept_second_stage")
PATHS = ("--preset", "paths", "--search-seconds", 0)
EMBEDDINGS = ("--epochs", 2, "--embedding-dim", 4, "--search-seconds", 0)


def contents(folder):
    """Every file's bytes, less those of the curve, which holds times."""
    files = {
        path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()
    }
    files |= {path.name: None for path in folder.iterdir() if path.is_dir()}
    return files | dict.fromkeys(files.keys() & {"history.csv"})


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.mark.parametrize("options", [PATHS, EMBEDDINGS], ids=["paths", "embeddings"])
def test_a_kill_during_any_save_is_resumed(cagcn, log, tmp_path, monkeypatch, options):
    """A copy of the folder, taken in the middle of a step, is what a kill leaves."""
    out, states = tmp_path / "out", []
    train = ("train", log, *options, "--test-size", 0, "--out")
    assert cagcn(*train, out, "--seed", 1)[0] == 0
    earlier = contents(out)["model.safetensors"]

    def then_copy(step):
        def run(*args):
            step(*args)
            states.append(shutil.copytree(out, tmp_path / f"killed-{len(states)}"))

        return run

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", then_copy(os.fsync))
        patch.setattr(Recommender, "save", then_copy(Recommender.save))
        assert cagcn(*train, out, "--overwrite")[0] == 0

    expected = contents(out)
    assert len(states) >= 3
    for state in states:
        left = contents(state)
        assert left["model.safetensors"] in (earlier, expected["model.safetensors"])
        assert cagcn(*train, state, "--resume")[0] == 0
        assert contents(state) == expected


def test_a_refused_overwrite_leaves_the_earlier_run_finished(cagcn, log, tmp_path):
    out = tmp_path / "out"
    train = ("train", log, *PATHS, "--test-size", 0, "--out", out)
    assert cagcn(*train)[0] == 0
    before = contents(out)
    assert cagcn(*train, "--overwrite", "--lr", -1)[0] == 2
    assert contents(out) == before


def test_half_a_first_checkpoint_does_not_block_the_folder(cagcn, log, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    (out / ".checkpoint.safetensors.999999999.partial").mkdir()
    assert cagcn("train", log, *PATHS, "--test-size", 0, "--out", out)[0] == 0
    assert contents(out).keys() == {"model.safetensors", "metrics.json"}


def test_resume_does_not_replace_a_model_from_elsewhere(cagcn, log, tmp_path):
    (tmp_path / "model.safetensors").write_text("saved from Python")
    status, _, errors = cagcn("train", log, *PATHS, "--out", tmp_path, "--resume")
    assert status == 2 and "--overwrite" in errors
    assert (tmp_path / "model.safetensors").read_text() == "saved from Python"


def test_a_disk_that_fills_after_the_model_is_saved(cagcn, log, tmp_path, monkeypatch):
    train = ("train", log, *PATHS, "--out", tmp_path / "out")
    full = OSError(errno.ENOSPC, "No space left on device", "per_user.csv")
    monkeypatch.setattr(Audit, "save", raising(full))
    status, _, errors = cagcn(*train)
    assert status == 2
    assert "per_user.csv: No space left on device; make room" in errors
    assert "--resume goes on" in errors
    assert len(Recommender.load(tmp_path / "out").recommend("u3")) == 20
    assert "unfinished run" in cagcn(*train)[2]


def test_folders_that_cannot_be_written(cagcn, log, tmp_path, monkeypatch):
    (tmp_path / "link").symlink_to(tmp_path / "unmounted")
    assert "broken link" in cagcn("train", log, "--out", tmp_path / "link" / "out")[2]
    monkeypatch.setattr(os, "access", lambda path, mode: not mode & os.W_OK)
    assert "Cannot write to" in cagcn("train", log, "--out", tmp_path / "out")[2]


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        RuntimeError("DefaultCPUAllocator: can't allocate memory"),
        RuntimeError("can't start new thread"),
        ImportError("libtorch_cpu.so: failed to map segment from shared object"),
        OSError(errno.ENOMEM, "Cannot allocate memory"),
    ],
)
def test_a_lack_of_memory(cagcn, log, tmp_path, monkeypatch, error):
    monkeypatch.setattr(Recommender, "fit", raising(error))
    status, _, errors = cagcn("train", log, "--out", tmp_path / "out")
    assert status == 2 and errors.startswith("Error: Out of memory; ")


@pytest.mark.parametrize(
    ("platform", "text", "advice"),
    [
        ("linux", "CUDA out of memory. Tried to allocate 2 GiB", "--device cpu"),
        ("linux", "CUDA error: CUBLAS_STATUS_ALLOC_FAILED", "--device cpu"),
        ("darwin", "MPS backend out of memory", "--device cpu"),
        ("win32", "DefaultCPUAllocator: not enough memory", "paging file"),
        ("win32", "[WinError 1455] The paging file is too small", "paging file"),
    ],
)
def test_advice_on_memory_fits_the_machine(monkeypatch, platform, text, advice):
    monkeypatch.setattr(messages, "sys", SimpleNamespace(platform=platform))
    message = messages.message_for(RuntimeError(text))
    assert advice in message and "ulimit" not in message


def test_a_bug_is_not_dressed_up_as_bad_input(cagcn, log, tmp_path, monkeypatch):
    monkeypatch.setattr(Recommender, "fit", raising(RuntimeError("shapes differ")))
    with pytest.raises(RuntimeError, match="shapes differ"):
        cagcn("train", log, "--out", tmp_path / "out")


def test_a_model_too_large_to_open_is_not_called_damaged(cagcn, tmp_path, monkeypatch):
    container.write(tmp_path / "model", "model", 1, {}, {"x": torch.ones(2)})
    error = RuntimeError("DefaultCPUAllocator: can't allocate memory")
    monkeypatch.setattr(torch, "frombuffer", raising(error))
    errors = cagcn("recommend", tmp_path / "model")[2]
    assert errors.startswith("Error: Out of memory; ")


@pytest.mark.parametrize("buffering", ["", "1"], ids=["buffered", "unbuffered"])
def test_output_that_is_cut_short_is_an_error(tmp_path, buffering):
    pytest.importorskip("resource")
    program = (
        "import resource; from torch_geometric_cagcn.apps.cli import main; "
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); main(['--help'])"
    )
    with (tmp_path / "out").open("w") as file:
        done = subprocess.run(
            [sys.executable, "-B", "-c", program],
            stdout=file,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONUNBUFFERED": buffering},
        )
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1)
    assert b"File too large; allow larger files" in done.stderr


def test_closed_streams(cagcn, log, tmp_path, monkeypatch):
    out = tmp_path / "out"
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", None)
        patch.setattr(sys, "stderr", None)
        assert not Recommender().progress
        assert cagcn("train", log, *PATHS, "--test-size", 0, "--out", out)[0] == 0
        assert cagcn("recommend", out)[0] == 0


@pytest.mark.filterwarnings("ignore:Too few interactions")
@pytest.mark.parametrize("row", ["alone,i{}\n", "u{},alone\n"], ids=["user", "item"])
def test_one_user_or_one_item(cagcn, tmp_path, row):
    log, out = tmp_path / "log.csv", tmp_path / "out"
    log.write_text("user,item\n" + "".join(map(row.format, range(12))))
    assert cagcn("train", log, *EMBEDDINGS, "--test-size", 0, "--out", out)[0] == 0
    with pytest.warns(UserWarning, match="No item is left"):
        assert cagcn("recommend", out)[:2] == (0, "user,item,rank,score\n")
    assert cagcn("recommend", out, "--include-seen")[1].count("alone") == 12
