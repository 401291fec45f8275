import zipfile

import pytest

from torch_geometric_cagcn import InputError
from torch_geometric_cagcn.data import read_interactions


def test_a_zip_that_lost_bytes_before_its_index(tmp_path):
    path = tmp_path / "clicks.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("clicks.csv", "user,item\na,x\nb,y\n")
    path.write_bytes(path.read_bytes().replace(b"a,x\n", b""))
    with pytest.raises(InputError, match=r"clicks\.zip"):
        read_interactions(path)
