"""Time and peak memory on large graphs, and what the bounded work costs in Recall."""

import tempfile
from pathlib import Path

import click
import pandas as pd
import torch
from torch_geometric.data import Data
from torch_geometric.datasets import KarateClub

from benchmarks.datasets import root_option
from benchmarks.harness import (
    CPU,
    Usage,
    cagcn_train,
    duration,
    gigabytes,
    header,
    in_new_process,
    memory,
    row,
    timed,
)
from benchmarks.recommender import keep_second_stage
from torch_geometric_cagcn import LinkPredictor, Recommender
from torch_geometric_cagcn.apps import cli
from torch_geometric_cagcn.apps.recommender.fit import costs
from torch_geometric_cagcn.data import synthetic_graph, write_csv

main = click.Group(help=__doc__)


def write_graph(path: Path, edges: int) -> None:
    """A graph with skewed degrees, and 50 edges for a user and 100 for an item."""
    data = synthetic_graph(edges // 50, edges // 100, edges, edges // 50_000 + 1, 0.5)
    users, items = data["to"].edge_index.numpy()
    write_csv(pd.DataFrame({"user": users, "item": items}), path)


def estimate_and_latency(folder: Path) -> tuple[str, str]:
    """The estimate of the fit's memory, and the time for one list among 4,096."""
    model = Recommender.load(folder)
    fitted, is_audited = model._state.model, (folder / "report.html").exists()
    degrees, scorers = costs.Degrees(fitted.log.pairs), list(fitted.blend.scorers)
    (estimate,) = costs.memory_needed(
        degrees, model.settings, scorers, is_audited
    ).values()
    users = model.user_ids[:: len(model.user_ids) // 4096 + 1]
    model.recommend(users[:100])
    seconds = timed(lambda: model.recommend(users))[1]
    return gigabytes(estimate), duration(seconds / len(users))


@main.command(hidden=True, context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1)
def train(arguments: tuple[str, ...]) -> None:
    """`cagcn train`, which reads the same command line, but keeps its second stage."""
    with keep_second_stage():
        cli.main()


@main.command()
@click.argument("edges", type=int)
@click.option("--ranks", multiple=True, default=[1], help="Processes; may be repeated.")
def recommender(edges: int, ranks: tuple[int, ...]) -> None:
    """The whole of `cagcn train --preset fast`, on a synthetic graph.

    A second stage has little to learn there, so it is kept whatever its check says.
    """
    header("Ranks", *Usage.HEADER, "Estimate", "A list")
    with tempfile.TemporaryDirectory() as folder:
        file, out = Path(folder, "edges.csv"), Path(folder, "out")
        in_new_process(write_graph, file, edges)
        for count in ranks:
            _, usage = cagcn_train(
                file, "--preset=fast", out=out, ranks=count, module="benchmarks.scale"
            )
            row(count, *usage.cells(), *estimate_and_latency(out))


@main.command()
@click.argument("name", default="gowalla")
@root_option
def bound(name: str, root: Path) -> None:
    """The Recall@20 of `fast` on a data set of the paper, with and without a bound."""
    command, recalls = [name, "--preset=fast", f"--data-root={root}"], []
    for flags in [], ["--num-neighbors=100"]:
        with tempfile.TemporaryDirectory() as out:
            metrics, _ = cagcn_train(*command, *flags, out=Path(out), ranks=1)
        recalls.append(metrics["recall@20"])
    header("Unbounded", "Bounded", "Change")
    row(*(f"{each:.4f}" for each in recalls), f"{recalls[1] / recalls[0] - 1:+.1%}")


def community_graph(num_edges: int) -> Data:
    """Skewed degrees with a mean of 20. Most edges lie in communities of 200 nodes."""
    torch.manual_seed(0)
    num_nodes = num_edges // 10
    first, far = (num_nodes * torch.rand(2, num_edges).square()).long()
    near = first // 200 * 200 + torch.randint(200, (num_edges,))
    second = near.where(torch.rand(num_edges) < 0.7, far).clamp(max=num_nodes - 1)
    edges = torch.randperm(num_nodes)[torch.stack([first, second])]
    return Data(edge_index=torch.cat([edges, edges.flip(0)], 1), num_nodes=num_nodes)


@main.command()
@click.argument("edges", type=int)
def links(edges: int) -> None:
    """The CPU time of a `LinkPredictor`'s fit, and of its top 20 for 10,000 nodes."""
    data = community_graph(edges)
    LinkPredictor().fit(KarateClub()[0])  # Loads the kernels.
    predictor, fit = timed(lambda: LinkPredictor().fit(data), CPU)
    nodes = torch.arange(min(10_000, data.num_nodes))
    top = timed(lambda: predictor.top_k(nodes), CPU)[1]
    header("Fit", "Top 20", "Peak memory")
    row(duration(fit), duration(top), gigabytes(memory()))


if __name__ == "__main__":
    main()
