"""What only the Triton kernels have. The fixture ``device`` gives them the oracles."""

import os
from itertools import product

import pytest
import torch

from tests import oracle
from tests.graphs import TO, assert_close, hetero, random_hetero, random_undirected
from torch_geometric_cagcn import AddCIRFeatures, AddCIRWeights
from torch_geometric_cagcn.apps.recommender.ops.request_cir import candidate_features
from torch_geometric_cagcn.ops import use_backend
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.spmm import Matrix

triton = pytest.importorskip("triton", minversion="3.6")

from torch_geometric_cagcn.ops import dispatch  # noqa: E402
from torch_geometric_cagcn.ops.triton import cir, launching, spmm  # noqa: E402

TYPES = {torch.float32: "fp32", torch.float64: "fp64", torch.bfloat16: "bf16"}
TYPES |= {torch.float16: "fp16", torch.int32: "i32", torch.int64: "i64"}


@pytest.fixture
def kernels(device):
    if dispatch.current_backend() != "triton":
        pytest.skip("another back end")
    return device


def every_kind_of_call(device):
    data, results = random_hetero(10, 12).to(device), []
    graph = Csr.from_edges(data[TO].edge_index, (10, 12))[0]
    draws = torch.Generator().manual_seed(0)
    value = torch.rand(len(graph.col), generator=draws).to(device)
    x, rows = (
        torch.rand(12, 5, generator=draws).to(device),
        torch.tensor([9, 2]).to(device),
    )
    for dtype in torch.float32, torch.float64, torch.float16:
        matrix, own = Matrix(graph, value), x.to(dtype)
        results.append(matrix.matmul(own))
        results.append(matrix.matmul(own, scale=0.3, base=own[:10], rows=rows))
    for metric in "jc", "sc", "ra":
        results.append(AddCIRWeights(metric=metric)(data)[TO].edge_weight)
    candidates = torch.arange(2).repeat(10, 1).to(device)
    new_users = candidates.new_full((10,), -1)
    weights = value[:, None].expand(-1, 3)
    results.append(
        candidate_features(
            graph, graph, candidates, own_rows=new_users, weights=weights
        )
    )
    plain = random_undirected(9).to(device)
    plain.edge_label_index = plain.edge_index[:, ::3]
    for metric in "sc", "lhn", "cn":
        results.append(AddCIRFeatures(metric=metric)(plain).edge_label_attr)
    return results


def test_rows_that_span_pieces_tiles_and_groups(kernels, monkeypatch):
    monkeypatch.setattr(spmm, "ENTRIES_PER_PIECE", 1)
    monkeypatch.setattr(spmm, "ENTRIES", 2)
    monkeypatch.setattr(spmm, "_MAX_COLUMNS", 2)
    monkeypatch.setattr(cir, "TILE", {"ROWS": 2, "LANES": 2})
    monkeypatch.setattr(cir, "PAIRS_PER_GROUP", 4)
    with use_backend("portable"):
        expected = every_kind_of_call("cpu")
    for found, wanted in zip(every_kind_of_call(kernels), expected, strict=True):
        assert_close(
            found.double(),
            wanted.double(),
            atol=2e-2 if found.element_size() == 2 else 1e-5,
        )


@pytest.mark.parametrize("metric", ["jc", "sc", "ra"])
def test_programs_share_a_hub(kernels, metric, monkeypatch):
    pairs = random_hetero(30, 40)[TO].edge_index[:, :50]  # More users than programs.
    hubs = torch.cartesian_prod(torch.tensor([3, 7]), torch.arange(40)).T
    pairs = torch.cat([pairs, hubs[:, 5:]], dim=1).unique(dim=1)
    # Repeats put a user with few items ahead of the hubs.
    edges = torch.cat([pairs, pairs[:, :1].expand(-1, 50)], dim=1)
    lengths = []

    def launch(kernel, grid, *args, **constants):
        named = dict(zip(kernel.arg_names, args, strict=False))
        lengths.extend((named["stops"] - named["starts"]).tolist())
        launching.launch(kernel, grid, *args, **constants)

    monkeypatch.setattr(cir, "launch", launch)
    monkeypatch.setattr(cir, "num_programs", lambda *_: 16)
    with pytest.warns(UserWarning, match="repeat"):
        out = AddCIRWeights(metric=metric)(hetero(edges, 30, 40).to(kernels))
    a = oracle.bipartite_adjacency(pairs, 30, 40)
    if metric == "ra":
        phi = oracle.enumerated_lengths(a, 1, lambda i, j: 1, lambda degree: degree)[0]
    else:
        phi = oracle.cir(a, 1, metric)
    assert_close(out[TO].edge_weight, phi[30 + edges[1], edges[0]], atol=0)
    assert max(lengths) == 16


@pytest.mark.skipif(os.environ.get("TRITON_INTERPRET") == "1", reason="it interprets")
@pytest.mark.parametrize("capability", [80, 90])
def test_each_launch_compiles(capability, monkeypatch):
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    compiled = set()

    def compile_instead(kernel, grid, *args, num_warps, **constants):
        signature = dict.fromkeys(kernel.arg_names, "constexpr")
        for parameter, value in zip(kernel.params, args, strict=False):
            is_tensor = isinstance(value, torch.Tensor)
            kind = f"*{TYPES[value.dtype]}" if is_tensor else parameter.annotation_type
            signature[parameter.name] = kind
        source, target = (
            ASTSource(kernel, signature, constants),
            GPUTarget("cuda", capability, 32),
        )
        assert triton.compile(source, target, {"num_warps": num_warps}).asm["cubin"]
        compiled.add((kernel.__name__, constants.get("IS_WEIGHTED", False)))
        args[kernel.arg_names.index("out")].fill_(1)  # Callers check their results.

    monkeypatch.setattr(dispatch, "_IS_INTERPRETED", True)
    for module in spmm, cir:
        monkeypatch.setattr(module, "launch", compile_instead)
    monkeypatch.setattr(cir, "num_programs", lambda *_: 64)  # So that there are hubs.
    with use_backend("triton"):
        every_kind_of_call("cpu")
        AddCIRWeights(metric="ra")(random_hetero(4, 40))
        eye = Csr.from_edges(torch.arange(2).repeat(2, 1), (2, 2))[0]
        Matrix(eye, torch.ones(2)).matmul(torch.ones(2, 64).bfloat16())
    of_cir = set(product(["count_pieces", "two_step_sums"], [False, True]))
    assert compiled == {("multiply", False), ("summarise_terms", False), *of_cir}
