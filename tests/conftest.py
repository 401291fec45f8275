import os
from pathlib import Path

import pytest
import torch

from torch_geometric_cagcn.ops import use_backend

PATHS = ["compiled", "portable", *["cuda"] * torch.cuda.is_available()]


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets, which the repository does not hold."""
    folder = os.environ.get("CAGCN_TEST_DATA")
    if not folder:
        pytest.skip("set CAGCN_TEST_DATA to the folder of real data sets")
    return Path(folder)


@pytest.fixture(params=PATHS)
def device(request):
    """Runs a test on each compute path, and gives the device for its tensors."""
    with use_backend("compiled" if request.param == "compiled" else "portable"):
        yield torch.device("cuda" if request.param == "cuda" else "cpu")


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)
