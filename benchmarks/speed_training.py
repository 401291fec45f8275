"""The training step and the layer against PyG's LightGCN and LGConv."""

import itertools
from collections.abc import Callable

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.nn import LGConv, LightGCN
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.typing import WITH_TORCH_SPARSE, SparseTensor

from benchmarks.harness import measure, report, row
from torch_geometric_cagcn import CAGCN, AddCIRWeights, CAGCNConv, LightCAGCN
from torch_geometric_cagcn.training import Trainer, TrainSettings


def finished(tensor: Tensor) -> Tensor:
    """On the CPU, which also waits for a device."""
    return tensor.detach().cpu()


def step(data: HeteroData, device: str) -> None:
    """Forward, backward and Adam: 3 layers, 64 wide, batches of 2,048.

    With gamma=0 both sides compute the same numbers; CIR changes only the values.
    """
    data = data.clone().to(device)
    model = CAGCN(data["user"].num_nodes, data["item"].num_nodes, gamma=0).to(device)
    trainer = Trainer(model, TrainSettings())
    state, objective = trainer.start(), trainer.objective(data)
    batches, first = (
        objective.batches(torch.manual_seed(0))[:-1],
        model.embedding.weight.detach().clone(),
    )

    def stepping(
        update: Callable[[Tensor], Tensor], table: Tensor
    ) -> Callable[[], Tensor]:
        stream = itertools.cycle(batches)

        def work() -> Tensor:
            update(next(stream))
            return finished(table[:200] - first[:200])

        return work

    own = measure(
        stepping(
            lambda b: trainer.step(objective, b, state, 1e-3), model.embedding.weight
        )
    )
    report("Training step", "ours", own)

    size, edges = len(first), data.to_homogeneous().edge_index
    weight = gcn_norm(edges, None, size, add_self_loops=False)[1]
    graphs = {
        "edge_index": edges,
        "torch CSR": torch.sparse_coo_tensor(edges, weight).to_sparse_csr(),
    }
    if WITH_TORCH_SPARSE:
        graphs["SparseTensor"] = SparseTensor.from_edge_index(
            edges, weight, (size, size)
        )
    for name, graph in graphs.items():
        peer = LightGCN(size, 64, 3, normalize=name == "edge_index").to(device)
        peer.embedding.weight.data.copy_(first)
        optimizer = torch.optim.Adam(peer.parameters(), fused=True)

        def update(
            batch: Tensor, peer=peer, graph=graph, optimizer=optimizer
        ) -> Tensor:
            optimizer.zero_grad()
            scores = peer(graph, torch.cat([batch[:2], batch[::2]], dim=1)).chunk(2)
            loss = peer.recommendation_loss(*scores, batch.flatten(), lambda_reg=5e-5)
            loss.backward()
            optimizer.step()
            return loss

        timing = measure(stepping(update, peer.embedding.weight), 8)
        torch.testing.assert_close(timing.result, own.result, rtol=1e-2, atol=2e-5)
        report("Training step", f"PyG LightGCN, {name}", timing, own)


def layer(data: HeteroData, device: str) -> None:
    """Three layers and their mean, forward and backward, on a plain edge_index."""
    graph = AddCIRWeights()(data).to_homogeneous().to(device)
    x = torch.randn(graph.num_nodes, 64, device=device, requires_grad=True)
    grad = torch.randn_like(x)

    def through(convs: list[torch.nn.Module], *weight: Tensor) -> Tensor:
        out = hidden = x
        for conv in convs:
            hidden = conv(hidden, graph.edge_index, *weight)
            out = out + hidden
        return finished(torch.autograd.grad(out / 4, x, grad)[0][:200])

    convs, peers = [CAGCNConv() for _ in range(3)], [LGConv() for _ in range(3)]
    own, peer = (
        measure(lambda: through(convs, graph.edge_weight)),
        measure(lambda: through(peers), 6),
    )
    plain = through([CAGCNConv(gamma=0)] * 3, graph.edge_weight)
    torch.testing.assert_close(plain, peer.result, rtol=1e-3, atol=1e-5)
    report("3 layers in a model", "ours", own)
    report("3 layers in a model", "PyG LGConv", peer, own)


def loop(data: HeteroData, device: str) -> None:
    """A step of the plain loop that PyG's LightGCN is used in, with one name changed:
    3 layers, 64 wide, batches of 2,048, and Adam as torch builds it by default.
    """
    graph = AddCIRWeights()(data).to_homogeneous().to(device)
    edges, size = graph.edge_index, graph.num_nodes
    num_users, num_pairs = data["user"].num_nodes, graph.num_edges // 2

    def stepping(kind: type[LightGCN], weight: Tensor | None, **options) -> Callable:
        torch.manual_seed(0)
        model = kind(size, 64, 3, **options).to(device)
        optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)

        def work() -> Tensor:
            liked = edges[:, torch.randint(num_pairs, (2048,))]
            other = torch.randint(num_users, size, (2048,)).to(device)
            pairs = torch.cat([liked, torch.stack([liked[0], other])], dim=1)
            optimizer.zero_grad()
            scores = model(edges, pairs, weight)
            model.recommendation_loss(*scores.chunk(2), pairs.unique()).backward()
            optimizer.step()
            return finished(scores)

        return work

    own = measure(stepping(LightCAGCN, graph.edge_weight))
    peer = measure(stepping(LightGCN, None), 8)
    plain = stepping(LightCAGCN, None, gamma=0)()
    torch.testing.assert_close(plain, peer.result, rtol=1e-3, atol=1e-8)
    report("Step of a plain loop", "LightCAGCN", own)
    report("Step of a plain loop", "PyG LightGCN", peer, own)


def limit(data: HeteroData) -> None:
    """A sparse product reads 256 bytes an edge; a copy shows the bandwidth."""
    model = CAGCN(data["user"].num_nodes, data["item"].num_nodes, gamma=0)
    matrix, x = model.fused_matrix(data), model.embedding.weight.detach()
    out, large = torch.empty_like(x), torch.ones(2, 2**26)
    product = measure(lambda: matrix.matmul(x, out=out), 1)
    rates = [
        (len(matrix.value) * (256 + 8) + x.nbytes) / product.median,
        2 * x.nbytes / measure(lambda: out.copy_(x), 1).median,
        large.nbytes / measure(lambda: large[0].copy_(large[1]), 1).median,
    ]
    report("Sparse product", "ours", product)
    text = "{:.0f} GB/s; copying the table {:.0f}, and 256 MB {:.0f}"
    row("Sparse product", text.format(*(rate / 1e9 for rate in rates)), *[""] * 4)
