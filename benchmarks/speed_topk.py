"""Top 20 for all users, seen items hidden, against torch and implicit."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from benchmarks.harness import measure, report
from torch_geometric_cagcn import CAGCN

K, BLOCK = 20, 256


def prepare(
    data: HeteroData, device: str
) -> tuple[Callable[[], Tensor], Tensor, Tensor]:
    """With random embeddings and no layer, so that only the ranking is timed."""
    data = data.clone().to(device)
    model = CAGCN(data["user"].num_nodes, data["item"].num_nodes, num_layers=0).to(
        device
    )
    torch.nn.init.normal_(model.embedding.weight)
    users, items = (part.detach() for part in model.get_embedding(data))
    return lambda: model.recommend(data, k=K)[1].cpu(), users, items


def against_peers(data: HeteroData, device: str) -> None:
    from implicit.cpu.topk import topk
    from threadpoolctl import threadpool_limits

    ours, users, items = prepare(data, device)
    edges = data["to"].edge_index
    seen = sp.csr_matrix((np.ones(edges.size(1), np.float32), tuple(edges.numpy())))
    edges, scores = edges.to(device), users.new_empty(BLOCK, len(items))

    def with_torch() -> Tensor:
        lists = []
        for start in range(0, len(users), BLOCK):
            block = users[start : start + BLOCK]
            out = torch.mm(block, items.T, out=scores[: len(block)])
            user, item = edges[:, seen.indptr[start] : seen.indptr[start + len(block)]]
            out[user - start, item] = -torch.inf
            lists.append(out.topk(K).values)
        return torch.cat(lists).cpu()

    def with_implicit() -> Tensor:
        factors, threads = (
            (items.cpu().numpy(), users.cpu().numpy()),
            torch.get_num_threads(),
        )
        with threadpool_limits(1, "blas"):  # As its documentation asks.
            found = topk(*factors, K, filter_query_items=seen, num_threads=threads)
        return torch.from_numpy(found[1])

    def product_alone() -> None:
        tile = users.new_empty(BLOCK * 4096)
        for block in users.split(BLOCK):
            for part in items.split(4096):
                torch.mm(
                    block,
                    part.T,
                    out=tile[: len(block) * len(part)].view(len(block), -1),
                )
        tile[0].item()

    own = measure(ours)
    report("Top 20", "ours", own)
    for name, peer in {
        "matmul and topk": with_torch,
        "implicit": with_implicit,
    }.items():
        timing = measure(peer, 5)
        torch.testing.assert_close(timing.result, own.result, rtol=1e-4, atol=1e-4)
        report("Top 20", name, timing, own)
    report("Top 20", "torch's product alone, in tiles", measure(product_alone), own)
