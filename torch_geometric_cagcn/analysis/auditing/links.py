"""The audit of a link predictor."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from torch_geometric_cagcn.analysis.auditing.audit import audit_split
from torch_geometric_cagcn.analysis.auditing.result import Audit, LinkScores
from torch_geometric_cagcn.analysis.auditing.sources import PairScorer, pair_scorer
from torch_geometric_cagcn.analysis.auditing.statistics import Grouping
from torch_geometric_cagcn.data import sample_non_edges
from torch_geometric_cagcn.errors import InputError, warn
from torch_geometric_cagcn.metrics import link_metrics
from torch_geometric_cagcn.metrics.truth import GroundTruth
from torch_geometric_cagcn.ops.backend import on_host
from torch_geometric_cagcn.utils.relations import EdgeType

_DEGREE_ALONE = "degree alone"


@on_host()
def audit_links(
    data: Data | HeteroData,
    models: Any,
    k: int = 20,
    *,
    edge_type: EdgeType | None = None,
    directed: bool = False,
    avoid: Tensor | None = None,
    seed: int = 0,
    margin: float = 0.05,
    groups: Grouping = "log",
    num_groups: int = 8,
    note: str = "",
    progress: bool = False,
) -> Audit:
    """Audits link predictors for degree bias. It is :func:`audit_split`, and it adds
    ``links``: each model's scores, and those of degree alone, against as many negatives
    as there are test edges, drawn uniformly and by degree.

    Negatives and lists hold only :doc:`possible pairs </links>`. Other arguments are as
    in :func:`audit_split`.

    Args:
        data (Data or HeteroData): The test part of a split.
        models (dict[str, Any]): For each model's name, a :class:`LinkPredictor`,
            which is applied to the edges of ``data``; a function from ``[2, pairs]`` to
            their scores; a matrix of scores; or embeddings whose inner products are the
            scores, as one table or as a pair for the sources and the targets. One model
            needs no name.
        avoid (torch.Tensor, optional): Further true edges that must not be drawn as
            negatives, such as the validation edges.
        seed (int): The seed of the negatives. (default: ``0``)
    """
    models = dict(models) if isinstance(models, Mapping) else {"model": models}
    if _DEGREE_ALONE in models:
        raise InputError(f"The audit adds {_DEGREE_ALONE!r} itself; use another name")
    truth = GroundTruth(data, edge_type, directed=directed)
    if truth.num_also_seen:
        count = truth.num_also_seen // (2 if truth.is_undirected else 1)
        warn(
            f"{count:,} test edges are in the graph too, and are not scored. Apply "
            "'T.ToUndirected()' before the split, and give 'RandomLinkSplit' the "
            "argument 'is_undirected=True'"
        )
    for name, model in models.items():
        if hasattr(model, "on") and hasattr(model, "top_k"):  # A `LinkPredictor`.
            models[name] = model.on(data)
    scorers = {name: _scorer_of(name, each, truth) for name, each in models.items()}
    scorers[_DEGREE_ALONE] = lambda pairs: (
        truth.train_degree[pairs[0]] * truth.popularity[pairs[1]]
    )
    edges = torch.stack([truth.user, truth.item])
    if truth.is_undirected:
        edges = edges[:, truth.user < truth.item]
    options: dict[str, Any] = {"edge_type": edge_type, "directed": truth.directed}
    negatives = {
        kind: sample_non_edges(data, edges.size(1), kind, avoid, seed, **options).cpu()
        for kind in ("uniform", "degree")
    }
    rows = []
    for name, score in scorers.items():
        positive = score(edges)
        for kind, pairs in negatives.items():
            metrics = link_metrics(positive, score(pairs), k)
            rows.append({"model": name, "negatives": kind, **metrics})
    degrees = truth.train_degree, truth.popularity
    if truth.is_homogeneous:
        degrees = (truth.train_degree + truth.popularity,) * 2
    is_isolated = (degrees[0][edges[0]] == 0) | (degrees[1][edges[1]] == 0)
    known = torch.cat([truth.keys, truth.seen_keys])
    known = torch.stack(
        [known // truth.num_items, known % truth.num_items + truth.relation.offset]
    )
    num_unused = int((~truth.relation.is_used(data, known)).sum())

    for name, model in models.items():
        if isinstance(model, Tensor) and model.size(1) != truth.num_items:
            models[name] = model, model  # The embeddings of "users" and of "items".
    result = audit_split(
        data,
        models,
        k,
        margin=margin,
        groups=groups,
        num_groups=num_groups,
        note=note,
        progress=progress,
        **options,
    )
    result.links = LinkScores(
        pd.DataFrame(rows),
        edges.size(1),
        float(is_isolated.double().mean()),
        num_unused,
    )
    return result


def _scorer_of(name: str, model: Any, truth: GroundTruth) -> PairScorer:
    size = truth.num_users, truth.num_items
    if isinstance(model, Tensor) and model.dim() == 2 and model.is_floating_point():
        table = model.detach().cpu()
        if table.shape == size:
            return lambda pairs: table[pairs[0], pairs[1]]
        model = table, table
    is_pair = isinstance(model, tuple) and all(isinstance(x, Tensor) for x in model)
    if is_pair and tuple(map(len, model)) == size:
        sources, targets = (each.detach().cpu() for each in model)
        return lambda pairs: (sources[pairs[0]] * targets[pairs[1]]).sum(1)
    if (score := pair_scorer(model, truth.device)) is None:
        raise InputError(
            f"The audit draws its own pairs, so {name!r} must be able to score any: "
            "pass a function of 'edge_label_index', a 'LinkPredictor', embeddings or a "
            f"matrix of scores (got {type(model).__name__!r})"
        )
    return score
