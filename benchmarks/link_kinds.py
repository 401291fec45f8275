"""Link prediction with types, direction and times, beside simple peers.

Intervals are 95% intervals over the seeds. A seed decides the fit and, unless one is
published, the split. Times are CPU times.
"""

from functools import partial
from pathlib import Path

import click
import numpy as np
import pandas as pd
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from benchmarks.datasets import root_option, train_and_test
from benchmarks.harness import CPU, duration, header, interval, row, timed
from torch_geometric_cagcn import AddCIRWeights, LinkPredictor
from torch_geometric_cagcn.data import RandomUserSplit, align
from torch_geometric_cagcn.metrics import link_metrics, ranking_metrics
from torch_geometric_cagcn.nn import PathScore

TO = "user", "to", "item"
HALF_LIVES = 0.05, 0.25, 1, 3, 7, 30  # In days.

main = click.Group(help=__doc__)
part_option = click.option(
    "--part", type=click.Choice(["test", "valid"]), default="test"
)


def recall(lists: Tensor, data: Data | HeteroData, **options) -> float:
    return ranking_metrics(lists, data, **options).mean()["recall@20"]


def users_and_items(
    name: str, root: Path, seed: int, part: str
) -> tuple[HeteroData, list]:
    """The graph with its held-out pairs, and the items' ids."""
    train, test = align(*train_and_test(name, root, seed))
    data = train.to_data()
    if part == "valid":
        return RandomUserSplit(0, 0.125, seed)(data)[2], list(train.item_ids)
    data[TO].edge_label_index = torch.tensor(test.edge_index)
    return data, list(train.item_ids)


def with_attributes(data: HeteroData, item_ids: list, root: Path) -> HeteroData:
    items = pd.read_csv(root / "beauty" / "items.csv", index_col="item")
    codes = items["attributes"].loc[list(map(int, item_ids))].reset_index(drop=True)
    codes = codes.str.split("|").explode().dropna()
    codes = codes[~codes.reset_index().duplicated().to_numpy()]
    attribute, names = codes.factorize()
    data = data.clone()
    data["attribute"].num_nodes = len(names)
    data["item", "has", "attribute"].edge_index = torch.tensor(
        np.stack([codes.index, attribute])
    )
    return data


@main.command()
@click.argument("names", nargs=-1)
@root_option
@part_option
@click.option("--seeds", default=3)
def typed(names: tuple[str, ...], root: Path, part: str, seeds: int) -> None:
    """Recall@20 of `top_k` on users and items."""

    def run(data: HeteroData, seed: int) -> dict[str, float]:
        predictor, fit = timed(partial(LinkPredictor(seed).fit, data, TO), CPU)
        lists, top = timed(predictor.top_k, CPU)
        return {"recall": recall(lists[0], data), "fit": fit, "top": top}

    header("Data", "Ours", "The path score", "Fit", "All lists")
    for name in names or ("citeulike-a", "beauty"):
        runs, peer = {}, []
        for seed in range(seeds):
            data, item_ids = users_and_items(name, root, seed, part)
            paths = PathScore().recommend(AddCIRWeights(metric="uniform")(data))[0]
            peer.append(recall(paths, data))
            runs.setdefault(name, []).append(run(data, seed))
            if name == "beauty":
                data = with_attributes(data, item_ids, root)
                runs.setdefault("beauty, with attributes", []).append(run(data, seed))
        for label, results in runs.items():
            table = pd.DataFrame(results)
            times = map(duration, table[["fit", "top"]].median())
            row(
                label,
                interval(table["recall"], sign=""),
                f"{np.mean(peer):.4f}",
                *times,
            )


@main.command()
@root_option
@part_option
@click.option("--seeds", default=10)
def directed(root: Path, part: str, seeds: int) -> None:
    """DirLinkBench's splits of Cora-ML, in percent."""
    file = np.load(root / "links" / "directed-cora-ml.npz")
    words = csr_array((file["x_data"], file["x_indices"], file["x_indptr"]))
    x, runs = torch.from_numpy(words.toarray()).float(), []
    for seed in range(seeds):
        train, edges, non_edges = (
            torch.from_numpy(file[key][seed]).long().T
            for key in ("train", f"{part}_pos", f"{part}_neg")
        )
        fit = partial(LinkPredictor(seed, directed=True).fit, Data(x, train))
        predictor, seconds = timed(fit, CPU)
        scores = predictor.predict(edges)
        hits = link_metrics(scores, predictor.predict(non_edges))["hits@100"]
        above = (scores > predictor.predict(edges.flip(0))).float().mean()
        runs.append((100 * hits, 100 * float(above), seconds))
    hits, above, seconds = (pd.Series(each) for each in zip(*runs, strict=True))
    header("Hits@100", "Edges above their reverse", "Fit")
    row(
        interval(hits, 1, sign=""),
        interval(above, 1, sign=""),
        duration(seconds.median()),
    )


def future_split(
    events: pd.DataFrame, size: int, is_directed: bool
) -> tuple[Data, Tensor]:
    """The past with the last tenth's pairs as its labels, and the nodes with a past."""
    edges = torch.tensor(events[["source", "target"]].to_numpy().T)
    count = len(events) - len(events) // 10
    past, time = edges[:, :count], torch.tensor(events["time"].to_numpy()[:count])
    nodes = past.unique()
    if not is_directed:
        past, time = torch.cat([past, past.flip(0)], dim=1), time.repeat(2)
    data = Data(edge_index=past, time=time, num_nodes=size)
    data.edge_label_index = edges[:, count:]
    return data, nodes


def recent_degree(data: Data, nodes: Tensor, half_life: float) -> Tensor:
    age = (data.time.max() - data.time).double() / 86_400
    degree = data.edge_index[1].bincount(0.5 ** (age / half_life), data.num_nodes)
    scores = degree.repeat(data.num_nodes, 1).fill_diagonal_(-1)
    scores[tuple(data.edge_index)] = -1
    return scores[nodes].topk(20).indices


def future_recalls(
    events: pd.DataFrame, size: int, is_directed: bool, seeds: int
) -> list[str]:
    def score(lists: Tensor, data: Data, nodes: Tensor) -> float:
        return recall(lists, data, src_index=nodes, directed=is_directed)

    def ours(graph: Data, seed: int) -> float:
        predictor = LinkPredictor(seed, directed=is_directed).fit(graph)
        return score(predictor.top_k(test[1])[0], *test)

    test = future_split(events, size, is_directed)
    val = future_split(events[: -(len(events) // 10)], size, is_directed)
    best = max(HALF_LIVES, key=lambda life: score(recent_degree(*val, life), *val))
    untimed = Data(edge_index=test[0].edge_index, num_nodes=size)
    runs = (
        pd.Series([ours(graph, seed) for seed in range(seeds)])
        for graph in (test[0], untimed)
    )
    peers = {life: score(recent_degree(*test, life), *test) for life in HALF_LIVES}
    return [
        *(interval(each, sign="") for each in runs),
        f"{peers[best]:.4f}",
        f"{max(peers.values()):.4f}",
    ]


@main.command()
@root_option
@part_option
@click.option("--seeds", default=5)
def future(root: Path, part: str, seeds: int) -> None:
    """Recall@20 of the new pairs in the last tenth of the UCI messages."""
    events = pd.read_csv(root / "links" / "uci-messages.csv.gz").sort_values(
        "time", kind="stable"
    )
    size = int(events[["source", "target"]].max(axis=None)) + 1
    if part == "valid":
        events = events[: -(len(events) // 10)]
    header(
        "Messages",
        "Ours",
        "Without the times",
        "Recent degree",
        "At its best on the test",
    )
    for label in "Undirected", "Directed":
        row(label, *future_recalls(events, size, label == "Directed", seeds))


if __name__ == "__main__":
    main()
