import os
import random
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

from tests import simulated_device
from tests.clicks import keep_second_stage
from torch_geometric_cagcn.ops import use_backend
from torch_geometric_cagcn.ops.cir import ratio
from torch_geometric_cagcn.ops.dispatch import BACKENDS
from torch_geometric_cagcn.utils import modules

DEVICES = {"compiled": "cpu", "portable": "cpu"}
if torch.cuda.is_available():
    DEVICES["cuda"] = "cuda:0"
if find_spec("triton") and os.environ.get("TRITON_INTERPRET") == "1":
    DEVICES["triton"] = "cpu"
elif find_spec("triton") and torch.cuda.is_available():
    DEVICES["triton"] = "cuda:0"
if simulated_device.IS_AVAILABLE:
    DEVICES["simulated"] = simulated_device.NAME


@pytest.fixture(autouse=True)
def seed_python():
    """PyG draws a split's negatives with `random`, which torch's seed does not set."""
    random.seed(0)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets, which the repository does not hold."""
    folder = os.environ.get("CAGCN_TEST_DATA")
    if not folder:
        pytest.skip("set CAGCN_TEST_DATA to the folder of real data sets")
    return Path(folder)


@pytest.fixture(params=DEVICES)
def device(request, monkeypatch):
    """Runs a test on each compute path, and gives the device for its tensors."""
    if request.param == "simulated":
        if request.node.get_closest_marker("real_device"):
            pytest.skip("the simulated device cannot run this test")
        # Only a backend that is written in C++ can have generators of its own.
        monkeypatch.setattr(modules, "Generator", lambda *_: torch.Generator())
    # The tests' graphs are small, and would otherwise not reach the kernels.
    monkeypatch.setattr(ratio, "_MAX_DENSE_NODES", -1)
    with use_backend(request.param if request.param in BACKENDS else "portable"):
        yield torch.device(DEVICES[request.param])


@pytest.fixture(scope="module")
def kept_second_stage():
    """On small data, its check would often drop it."""
    with pytest.MonkeyPatch.context() as patch:
        keep_second_stage(patch.setattr)
        yield


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)
