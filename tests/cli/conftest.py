import warnings

import pytest

from tests.clicks import clicks
from torch_geometric_cagcn.cli import main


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
