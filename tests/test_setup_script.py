"""`scripts/setup`, with stand-ins for Python, pip and the system."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it needs bash")

ROOT = Path(__file__).parents[1]

# Its pip has no torch but one whose command matches OFFERED.
PYTHON = """#!/bin/sh
case "$*" in
  --version) echo "Python 3.MINOR.0" ;;
  -c*) [ MINOR -ge 11 ] ;;
  "-m venv"*) [ -z "$NO_VENV" ] && mkdir -p .venv/bin && cp "$0" .venv/bin/python ;;
  "-m pip show"*) false ;;
  "-m pip install"*torch*) case "$*" in $OFFERED) echo "$*" >>log ;; *) false ;; esac ;;
  "-m pip install"*) echo "$*" >>log ;;
esac
"""


def program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


@pytest.fixture
def run_setup(tmp_path):
    program(tmp_path / "scripts/setup", (ROOT / "scripts/setup").read_text())
    shutil.copy(ROOT / "setup.cfg", tmp_path)
    tools = tmp_path / "bin"
    program(tools / "uname", '#!/bin/sh\necho "$SYSTEM"')
    for name in ("bash", "cmp", "cp", "dirname", "grep", "mkdir"):
        (tools / name).symlink_to(shutil.which(name))

    def run(pythons=None, **settings):
        for name, minor in (pythons or {"python3": 12}).items():
            program(tools / name, PYTHON.replace("MINOR", str(minor)))
        (tmp_path / "log").write_text("")
        env = {"PATH": str(tools), "SYSTEM": "Linux", "OFFERED": "*", **settings}
        done = subprocess.run(
            [tmp_path / "scripts/setup"], env=env, capture_output=True, text=True
        )
        return done.returncode, done.stderr, (tmp_path / "log").read_text().splitlines()

    return run


@pytest.mark.parametrize(
    ("system", "offered", "ending", "warns"),
    [
        ("Linux", "*", "+cpu", False),
        ("Linux", "*index-url*", "torch==2.13.0", False),
        ("Linux", "*no-deps?torch==2.13.0", "torch==2.13.0", True),
        ("Darwin", "*torch>=*", ",<3", False),
    ],
)
def test_it_takes_the_best_torch_there_is(run_setup, system, offered, ending, warns):
    status, errors, (torch, package) = run_setup(SYSTEM=system, OFFERED=offered)
    assert status == 0 and torch.endswith(ending) and package.endswith("--editable .")
    assert ("several GB" in errors) == warns
    assert run_setup() == (0, "", [])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pythons": {"python3": 9}}, "3.11 or later, and 'python3' is Python 3.9.0"),
        ({"PYTHON": "python4"}, "'python4' is missing"),
        ({"NO_VENV": "1"}, "install python3-venv"),
        ({"SYSTEM": "Darwin", "OFFERED": "none"}, "pip found no torch>="),
    ],
)
def test_it_says_what_is_missing_and_recovers(run_setup, settings, message):
    status, errors, installed = run_setup(**settings)
    assert status == 1 and message in errors and not installed
    status, _, installed = run_setup()
    assert status == 0 and len(installed) == 2


def test_an_old_environment_gives_way_to_a_newer_python(run_setup, tmp_path):
    program(tmp_path / ".venv/bin/python", PYTHON.replace("MINOR", "9"))
    status, errors, _ = run_setup({"python3": 9, "python3.12": 12})
    assert status == 0 and "Replacing .venv" in errors
    assert "3.12.0" in (tmp_path / ".venv/bin/python").read_text()
