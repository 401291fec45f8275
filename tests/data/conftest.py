import pytest

from torch_geometric_cagcn.data.read import files


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a small file cross many block boundaries."""
    monkeypatch.setattr(files, "BLOCK_SIZE", 64)
