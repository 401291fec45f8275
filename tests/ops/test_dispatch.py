import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from tests.graphs import random_undirected
from torch_geometric_cagcn import CAGCNConv, InputError, Recommender  # noqa: F401
from torch_geometric_cagcn.ops import dispatch, spmm, use_backend
from torch_geometric_cagcn.ops.dispatch import Operation, backend_of


def test_each_operation_has_its_kernels():
    import torch_geometric_cagcn.training.bpr  # noqa: F401

    found = {each.name: each for each in gc.get_objects() if type(each) is Operation}
    assert found.keys() > dispatch.HAS_TRITON_FORM
    assert all("compiled" in each._forms for each in found.values())


def test_who_does_what(monkeypatch):
    monkeypatch.setattr(dispatch, "find_spec", lambda name: True)
    monkeypatch.setattr(dispatch, "_IS_INTERPRETED", False)
    x = torch.ones(1)
    with torch._subclasses.FakeTensorMode():
        on_gpu = torch.ones(1, device="cuda")
    for chosen, expected in {
        "compiled": ["compiled", "portable", "portable", "portable"],
        "triton": ["compiled", "portable", "triton", "portable"],
        "portable": ["portable"] * 4,
    }.items():
        with use_backend(chosen):
            found = [backend_of("multiply", each) for each in (x, x.half(), on_gpu)]
            assert [*found, backend_of("top_scores", on_gpu)] == expected
    monkeypatch.setattr(dispatch, "DEFAULT_ON_CUDA", {"multiply"})
    with use_backend("compiled"):
        assert backend_of("multiply", on_gpu) == "triton"


def test_a_backward_pass_on_another_thread_keeps_the_back_end(monkeypatch):
    data, x = random_undirected(10), torch.ones(10, 2, requires_grad=True)
    with use_backend("portable"):
        loss = CAGCNConv(gamma=0)(x, data.edge_index).sum()
    monkeypatch.delattr(spmm, "launch")
    with ThreadPoolExecutor(1) as other:
        other.submit(loss.backward).result()
    assert x.grad.sum() == pytest.approx(loss.item())


def test_triton_is_needed_and_imported_only_when_it_is_used(monkeypatch):
    code = "from torch_geometric_cagcn import CAGCN; import sys; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "cagcn.ops.spmm" in modules and "cagcn.ops.triton" not in modules
    monkeypatch.setattr(dispatch, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="pip install triton"), use_backend("triton"):
        pass
