"""The audit of a link predictor on an undirected graph."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data

from torch_geometric_cagcn.analysis.auditing.audit import audit_split
from torch_geometric_cagcn.analysis.auditing.groups import Grouping
from torch_geometric_cagcn.analysis.auditing.link_check import (
    DEGREE_ALONE,
    NEGATIVES,
    LinkCheck,
)
from torch_geometric_cagcn.analysis.auditing.result import Audit
from torch_geometric_cagcn.analysis.auditing.sources import pair_scorer
from torch_geometric_cagcn.data import sample_non_edges
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.metrics import link_metrics
from torch_geometric_cagcn.metrics.truth import GroundTruth
from torch_geometric_cagcn.utils.undirected import check_homogeneous

Score = Callable[[Tensor], Tensor]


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
        seed (int): Decides the negatives. (default: ``0``)
    """
    check_homogeneous(data)
    models = dict(models) if isinstance(models, Mapping) else {"model": models}
    if DEGREE_ALONE in models:
        raise InputError(f"The audit adds {DEGREE_ALONE!r} itself; use another name")
    truth = GroundTruth(data)
    if truth.num_also_seen:
        warnings.warn(
            f"{truth.num_also_seen // 2:,} test edges are in the graph too, and are "
            "not scored. Apply 'T.ToUndirected()' before the split, and give "
            "'RandomLinkSplit' the argument 'is_undirected=True'",
            stacklevel=2,
        )
    scores = {name: _score_of(name, each, truth) for name, each in models.items()}
    check = _check(data, truth, scores, k, avoid, seed)
    for name, model in models.items():
        if isinstance(model, Tensor) and model.size(1) != truth.num_items:
            models[name] = model, model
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
    result.links = check
    return result


def _check(
    data: Data,
    truth: GroundTruth,
    scores: dict[str, Score],
    k: int,
    avoid: Tensor | None,
    seed: int,
) -> LinkCheck:
    degree = truth.train_degree
    edges = torch.stack([truth.user, truth.item])[:, truth.user < truth.item]
    negatives = {
        by: sample_non_edges(data, edges.size(1), by, avoid, seed).cpu()
        for by in NEGATIVES
    }
    rows = []
    for name, score in (scores | {DEGREE_ALONE: lambda p: degree[p].prod(0)}).items():
        of_edges = score(edges)
        for by, pairs in negatives.items():
            found = link_metrics(of_edges, score(pairs), k)
            rows.append({"model": name, "negatives": by, **found})
    is_isolated = (degree[edges] == 0).any(0)
    return LinkCheck(
        pd.DataFrame(rows), edges.size(1), float(is_isolated.double().mean())
    )


def _score_of(name: str, model: Any, truth: GroundTruth) -> Score:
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
