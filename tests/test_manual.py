"""Every example and every snippet of the manual gives the results that it claims."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import click
import pytest
import torch

from tests import manual_checks
from tests.clicks import clicks
from torch_geometric_cagcn import __version__
from torch_geometric_cagcn.apps.cli.app import cagcn

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
TUTORIALS = sorted(ROOT.glob("docs/tutorials/*.md"))

pytestmark = pytest.mark.filterwarnings("ignore")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("examples/*.py")), ids=lambda p: p.stem
)
def test_example(path, tmp_path, monkeypatch, capsys):
    if path.stem == "neighbor_loader":
        pytest.importorskip("torch_sparse")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(path)])
    torch.manual_seed(0)
    names = runpy.run_path(str(path), run_name="__main__")
    check = getattr(manual_checks, f"example_{path.stem}")
    check(SimpleNamespace(**names), capsys.readouterr().out)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "python") and page not in TUTORIALS],
    ids=lambda p: p.stem,
)
def test_python_snippets(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clicks().to_csv("clicks.csv", index=False)
    torch.manual_seed(0)
    names = {}
    for snippet in blocks(page, "python"):
        exec(compile(snippet, str(page), "exec"), names)
    getattr(manual_checks, f"page_{page.stem.lower()}")(SimpleNamespace(**names))


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda p: p.stem)
def test_tutorial(page, tmp_path, monkeypatch, capsys):
    """Runs its snippets and its commands in their order, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    names = {}
    pattern = r"^```(python|sh)\n(.*?)^```"
    for language, text in re.findall(pattern, page.read_text(), re.S | re.M):
        if language == "python":
            exec(compile(text, str(page), "exec"), names)
        else:
            for line in text.splitlines():
                run_command(line)
    check = getattr(manual_checks, f"tutorial_{page.stem}")
    check(SimpleNamespace(**names), capsys.readouterr().out)


def run_command(line):
    program, *args = shlex.split(line)
    if program == "cagcn":  # In this process, which has the imports already.
        assert not cagcn.main(args, standalone_mode=False)
    else:
        subprocess.run(line, shell=True, check=True)


def test_the_citation_and_the_changelog_have_this_version():
    assert f"\nversion: {__version__}\n" in (ROOT / "CITATION.cff").read_text()
    assert f"\n## {__version__}\n" in (ROOT / "CHANGELOG.md").read_text()


def test_commands_in_the_manual_parse(monkeypatch):
    """Most of them need real data or take minutes, so they are not run."""
    monkeypatch.setattr(Path, "exists", lambda path: "=" not in str(path))
    monkeypatch.setattr(click.Path, "convert", lambda self, value, *_: value)
    text = "\n".join(b for page in PAGES for b in blocks(page, "(?:sh|console)"))
    lines = re.findall(r"^(?:\$ )?cagcn (.*)", text.replace("\\\n", ""), re.M)
    assert len(lines) > 10
    for line in lines:
        name, *args = shlex.split(line.split(">")[0], comments=True)
        cagcn.commands[name].make_context(name, args)


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.stem)
def test_links(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
