import errno
import os
import random
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from tests.kills import after_each_step, states_during
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.storage.output_folder import OutputFolder

NAMES = ("a", "b", "c", "d", ".e")
OTHERS = {"notes.txt": "mine", "photos/a": "mine too"}


def results(folder):
    """What any program finds that opens the names."""
    return {n: (folder / n).read_text() for n in NAMES if (folder / n).exists()}


def write(folder, files):
    with OutputFolder(folder, NAMES) as out, out.replacing() as new:
        for name, text in files.items():
            (new / name).write_text(text)


def prepare(folder, seed):
    """Fills the folder with old results and other files; gives old and new results."""
    draw = random.Random(seed)
    old = dict.fromkeys(draw.sample(NAMES, draw.randint(0, 5)), "old")
    new = dict.fromkeys(["a", *draw.sample(NAMES[1:], draw.randint(0, 4))], "new")
    (folder / "photos").mkdir(parents=True)
    for name, text in (old | OTHERS).items():
        (folder / name).write_text(text)
    return old, new


def assert_holds_only(folder, files):
    assert set(os.listdir(folder)) == {*files, "notes.txt", "photos"}
    assert all((folder / n).read_text() == text for n, text in (files | OTHERS).items())


def assert_one_set(folder, old, new):
    """The main file is "a", and the first report "b"."""
    found = results(folder)
    assert found.items() <= old.items() or found.items() <= new.items()
    assert "a" in found or not ("a" in old and "a" in new)
    assert "b" not in found or found in (old, new)


def failing(code):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code))

    return fail


@pytest.mark.parametrize("seed", range(12))
def test_a_kill_at_any_step_keeps_the_main_file_and_mixes_no_sets(tmp_path, seed):
    out = tmp_path / "out"
    old, new = prepare(out, seed)
    states = states_during(lambda: write(out, new), out)
    assert (results(states[0]), results(states[-1])) == (old, new)
    for state in states:
        assert_one_set(state, old, new)
        with OutputFolder(state, ["another"]):  # Any later run restores a whole set.
            assert results(state) in (old, new)
        write(state, new)
        assert_holds_only(state, new)


@pytest.mark.parametrize("fault", [KeyboardInterrupt, OSError])
def test_nor_does_an_exception_at_any_step(tmp_path, fault):
    for failing_step in range(40):
        folder, steps = tmp_path / str(failing_step), iter(range(1000))
        old, new = prepare(folder, seed=0)

        def fail(steps=steps, failing_step=failing_step):
            if next(steps) == failing_step:
                raise fault

        with suppress(fault), after_each_step(fail):
            write(folder, new)
        assert results(folder) in (old, new)
    assert next(steps) < failing_step  # So every step has failed once.


def test_a_mount_without_links_modes_or_owners(tmp_path, monkeypatch):
    _, new = prepare(tmp_path, seed=0)
    for name in "link", "symlink", "chmod", "chown":
        monkeypatch.setattr(os, name, failing(errno.ENOTSUP), raising=False)
    write(tmp_path, new)
    assert_holds_only(tmp_path, new)


def test_a_mount_that_cannot_rename_is_refused_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "replace", failing(errno.ENOSYS))
    refused = pytest.raises(InputError, match="cannot replace a file")
    with refused, OutputFolder(tmp_path / "out", NAMES):
        pass
    assert os.listdir(tmp_path) == []


@pytest.mark.filterwarnings("ignore:flock not supported")
@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOTSUP, errno.ENOLCK])
def test_a_mount_without_flock_works_or_is_refused_at_once(tmp_path, monkeypatch, code):
    """Which of the two depends on the release of filelock."""
    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", failing(code))
    try:
        write(tmp_path, {"a": "new"})
    except InputError as error:
        assert "cannot lock a file" in str(error) and os.listdir(tmp_path) == []
    else:
        assert os.listdir(tmp_path) == ["a"]


@pytest.mark.parametrize("name", "abc")
def test_it_waits_for_a_reader_as_windows_demands(tmp_path, monkeypatch, name):
    def unless_open(change):
        def run(*paths, **options):
            if any(path in open_files for path in paths):
                raise PermissionError(errno.EACCES, "Access is denied")
            change(*paths, **options)

        return run

    old, new = dict.fromkeys("abc", "old"), dict.fromkeys("abcd", "new")
    write(tmp_path, old)
    open_files = [tmp_path / name]
    for step in "replace", "rename", "unlink":
        monkeypatch.setattr(os, step, unless_open(getattr(os, step)))
    monkeypatch.setattr(time, "sleep", lambda _: None)
    with pytest.raises(PermissionError):  # This reader never leaves.
        write(tmp_path, new)
    assert results(tmp_path) == old and sorted(os.listdir(tmp_path)) == list(old)
    monkeypatch.setattr(time, "sleep", lambda _: open_files.clear())
    write(tmp_path, new)
    assert results(tmp_path) == new


def test_modes_are_kept_and_new_files_follow_the_main_one(tmp_path):
    def modes(folder):
        return {name: (folder / name).stat().st_mode & 0o777 for name in "abc"}

    out = tmp_path / "out"
    write(out, {"a": "old", "b": "old"})
    (out / "a").chmod(0o600)
    (out / "b").chmod(0o664)
    with OutputFolder(out, NAMES) as folder, folder.replacing() as new:
        assert new.stat().st_mode & 0o077 == 0
        for name in "abc":
            (new / name).write_text("new")
    assert modes(out) == {"a": 0o600, "b": 0o664, "c": 0o600}

    copy = OutputFolder(tmp_path / "copy", NAMES)
    with copy, copy.replacing(like=out / "a") as new:
        for name in "abc":
            (new / name).write_text("copy")
    assert modes(copy.path) == dict.fromkeys("abc", 0o600)


@pytest.mark.skipif(sys.platform == "win32" or os.getuid() != 0, reason="needs root")
def test_the_owner_and_group_are_kept_or_the_group_loses_its_rights(
    tmp_path, monkeypatch
):
    path = tmp_path / "a"
    path.touch()
    path.chmod(0o640)
    os.chown(path, 1234, 5678)
    write(tmp_path, {"a": "new"})
    status = path.stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (1234, 5678, 0o640)
    monkeypatch.setattr(os, "chown", failing(errno.EPERM))
    write(tmp_path, {"a": "newer"})
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_second_run_is_refused_until_the_first_is_killed(tmp_path):
    program = (
        "import sys\n"
        "from torch_geometric_cagcn.storage.output_folder import OutputFolder\n"
        "with OutputFolder(sys.argv[1], []): print(flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program, tmp_path], **pipes) as first:
        first.stdout.readline()
        for _ in range(2):  # A refusal leaves the lock as it is.
            with pytest.raises(InputError, match="Another run is writing"):
                write(tmp_path, {"a": "second"})
        first.kill()
    write(tmp_path, {"a": "third"})
    assert os.listdir(tmp_path) == ["a"]


def test_an_input_is_known_by_any_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "out", {"a": "input"})
    (tmp_path / "links").mkdir()
    os.symlink("../out/a", "links/file")
    os.symlink("out", "alias")
    for given in "out/a", "alias/a", "links/file", "links/../out/a", "links", "alias":
        refused = pytest.raises(InputError, match="is an input")
        with refused, OutputFolder("out", NAMES, ["absent", given]):
            pass
    with OutputFolder("out", ["b"], ["out"]) as out, out.replacing() as new:
        (new / "b").write_text("beside it")
    assert results(tmp_path / "out") == {"a": "input", "b": "beside it"}


def test_a_failed_write_names_the_final_file_and_leaves_no_folder(tmp_path):
    folder = OutputFolder(tmp_path / "new" / "out", NAMES)
    with pytest.raises(OSError) as failure, folder, folder.replacing() as new:
        raise OSError(errno.ENOSPC, "No space left on device", str(new / "a"))
    assert failure.value.filename == str(folder.path / "a")
    assert os.listdir(tmp_path) == []
