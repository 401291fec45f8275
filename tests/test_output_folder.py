import errno
import os
import random
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.output_folder import OutputFolder

NAMES = ("a", "b", "c", "d", ".e")
STEPS = ("mkdir", "rmdir", "link", "symlink", "rename", "replace", "unlink")
OTHERS = {"notes.txt": "mine", "photos/a": "mine too"}


@contextmanager
def after_each_step(action):
    """Calls `action` whenever the file system has been changed."""
    is_acting = False

    def watched(step):
        def run(*args, **options):
            nonlocal is_acting
            step(*args, **options)
            if not is_acting:
                is_acting = True
                action()
                is_acting = False

        return run

    with pytest.MonkeyPatch.context() as patch:
        for name in STEPS:
            patch.setattr(os, name, watched(getattr(os, name)))
        yield


def states_during(job, folder):
    """A copy of the folder, taken after a step, is what a kill there would leave."""
    states = []

    def copy():
        target = folder.with_name(f"{folder.name}-{len(states)}")
        states.append(shutil.copytree(folder, target, symlinks=True))

    with after_each_step(copy):
        job(folder)
    return states


def results(folder):
    """What any program finds that opens the names."""
    return {n: (folder / n).read_text() for n in NAMES if (folder / n).exists()}


def write(folder, files):
    with OutputFolder(folder, NAMES) as out, out.replacing() as new:
        for name, text in files.items():
            (new / name).write_text(text)


def reopen(folder):
    with OutputFolder(folder, NAMES):
        pass


def prepare(folder, seed):
    """Fills the folder with old results and other files; gives old and new results."""
    draw = random.Random(seed)
    old = dict.fromkeys(draw.sample(NAMES, draw.randint(0, 5)), "old")
    new = dict.fromkeys(draw.sample(NAMES, draw.randint(1, 5)), "new")
    (folder / "photos").mkdir(parents=True)
    for name, text in (old | OTHERS).items():
        (folder / name).write_text(text)
    return old, new


def assert_holds_only(folder, files):
    assert not any(path.is_symlink() for path in folder.iterdir())
    assert set(os.listdir(folder)) == {*files, "notes.txt", "photos"}
    assert all((folder / n).read_text() == text for n, text in (files | OTHERS).items())


@pytest.mark.parametrize("seed", range(8))
def test_a_kill_at_any_step_leaves_all_old_results_or_all_new(tmp_path, seed):
    old, new = prepare(tmp_path / "out", seed)
    states = states_during(lambda folder: write(folder, new), tmp_path / "out")
    found = [results(state) for state in states]
    turn = found.index(new)
    assert turn > 0 and found == [old] * turn + [new] * (len(found) - turn)

    # The next run clears up, and may be killed while it does.
    for step, (state, files) in enumerate(zip(states, found, strict=True)):
        for again in states_during(reopen, state) if abs(step - turn) < 2 else [state]:
            assert results(again) == files
            reopen(again)
            assert_holds_only(again, files)


@pytest.mark.parametrize("seed", range(6))
def test_without_links_the_next_run_ends_the_swap(tmp_path, monkeypatch, seed):
    def refuse(*_, **__):
        raise OSError(errno.EPERM, "Operation not permitted")

    old, new = prepare(tmp_path / "out", seed)
    monkeypatch.setattr(os, "link" if seed % 2 else "symlink", refuse)
    for state in states_during(lambda folder: write(folder, new), tmp_path / "out"):
        assert len(set(results(state).values())) <= 1
        reopen(state)
        assert_holds_only(state, old if results(state) == old else new)
    assert_holds_only(tmp_path / "out", new)


@pytest.mark.parametrize("fault", [KeyboardInterrupt, OSError])
def test_an_exception_at_any_step_leaves_a_whole_set(tmp_path, fault):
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


def test_a_second_run_is_refused_until_the_first_is_killed(tmp_path):
    program = (
        "import sys; from torch_geometric_cagcn.output_folder import OutputFolder\n"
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
