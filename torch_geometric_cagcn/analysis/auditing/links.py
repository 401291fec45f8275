"""The audit of a link predictor on an undirected graph."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data

from torch_geometric_cagcn.analysis.auditing.audit import audit_split
from torch_geometric_cagcn.analysis.auditing.result import Audit, LinkScores
from torch_geometric_cagcn.analysis.auditing.sources import PairScorer, pair_scorer
from torch_geometric_cagcn.analysis.auditing.statistics import Grouping
from torch_geometric_cagcn.data import sample_non_edges
from torch_geometric_cagcn.errors import InputError, warn
from torch_geometric_cagcn.metrics import link_metrics
from torch_geometric_cagcn.metrics.truth import GroundTruth
from torch_geometric_cagcn.ops.backend import on_host
from torch_geometric_cagcn.utils.undirected import check_homogeneous

_DEGREE_ALONE = "degree alone"


@on_host()
def audit_links(
    data: Data,
    models: Any,
    k: int = 20,
    *,
    avoid: Tensor | None = None,
    seed: int = 0,
    margin: float = 0.05,
    groups: Grouping = "log",
    num_groups: int = 8,
    note: str = "",
    progress: bool = False,
) -> Audit:
    """Audits link predictors for degree bias. It is :func:`audit_split`, with each node
    as a user, and it adds ``links``: each model's scores, and those of degree alone,
    against as many negatives as there are test edges, drawn uniformly and by degree.

    Other arguments are as in :func:`audit`.

    Args:
        data (Data): The test part of a split of an undirected graph.
        models (dict[str, Any]): For each model's name, a :class:`LinkPredictor`, a
            function from ``[2, pairs]`` to their scores, a table of node embeddings
            whose inner products are the scores, or a square matrix of scores. One
            model needs no name.
        avoid (torch.Tensor, optional): Further true edges that must not be drawn as
            negatives, such as the validation edges.
        seed (int): The seed of the negatives. (default: ``0``)
    """
    check_homogeneous(data)
    models = dict(models) if isinstance(models, Mapping) else {"model": models}
    if _DEGREE_ALONE in models:
        raise InputError(f"The audit adds {_DEGREE_ALONE!r} itself; use another name")
    truth = GroundTruth(data)
    if truth.num_also_seen:
        warn(
            f"{truth.num_also_seen // 2:,} test edges are in the graph too, and are "
            "not scored. Apply 'T.ToUndirected()' before the split, and give "
            "'RandomLinkSplit' the argument 'is_undirected=True'"
        )
    degree = truth.train_degree
    scorers = {name: _scorer_of(name, each, truth) for name, each in models.items()}
    scorers[_DEGREE_ALONE] = lambda pairs: degree[pairs].prod(0)
    edges = torch.stack([truth.user, truth.item])[:, truth.user < truth.item]
    negatives = {
        kind: sample_non_edges(data, edges.size(1), kind, avoid, seed).cpu()
        for kind in ("uniform", "degree")
    }
    rows = []
    for name, score in scorers.items():
        positive = score(edges)
        for kind, pairs in negatives.items():
            metrics = link_metrics(positive, score(pairs), k)
            rows.append({"model": name, "negatives": kind, **metrics})
    isolated_share = float((degree[edges] == 0).any(0).double().mean())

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
    )
    result.links = LinkScores(pd.DataFrame(rows), edges.size(1), isolated_share)
    return result


def _scorer_of(name: str, model: Any, truth: GroundTruth) -> PairScorer:
    num_nodes = truth.num_items
    if isinstance(model, Tensor) and model.dim() == 2 and len(model) == num_nodes:
        table = model.detach().cpu()
        if table.is_floating_point() and table.size(1) == num_nodes:
            return lambda pairs: table[pairs[0], pairs[1]]
        if table.is_floating_point():
            return lambda pairs: (table[pairs[0]] * table[pairs[1]]).sum(1)
    if (score := pair_scorer(model, truth.device)) is None:
        raise InputError(
            f"The audit draws its own pairs, so {name!r} must be able to score any: "
            "pass a function of 'edge_label_index', a 'LinkPredictor', embeddings or a "
            f"square matrix of scores (got {type(model).__name__!r})"
        )
    return score
