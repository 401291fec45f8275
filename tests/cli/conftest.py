import warnings

import pytest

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
