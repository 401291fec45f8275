import warnings

import pytest

from tests.clicks import clicks
from tests.processes import skip_drawing
from torch_geometric_cagcn.apps.cli import main


@pytest.fixture(scope="module", autouse=True)
def blank_charts():
    """Drawing is a third of these tests' time. The report's own tests do draw."""
    with pytest.MonkeyPatch.context() as patch:
        skip_drawing(patch.setattr)
        yield


@pytest.fixture
def cagcn(capsys, monkeypatch):
    """Runs the command in this process, and gives its status, output and errors."""
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)

    def run(*args):
        with pytest.raises(SystemExit) as ended:
            main([str(arg) for arg in args])
        return ended.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def log(tmp_path):
    clicks().to_csv(tmp_path / "clicks.csv", index=False)
    return tmp_path / "clicks.csv"
