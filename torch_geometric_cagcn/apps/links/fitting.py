"""Fits a link predictor, and decides which evidence it keeps."""

from dataclasses import replace
from typing import Any

import torch
from torch import Generator, Tensor

from torch_geometric_cagcn.apps.links.embeddings import Embeddings
from torch_geometric_cagcn.apps.links.examples import (
    MAX_EDGES,
    missing_links,
    next_links,
    time_cuts,
)
from torch_geometric_cagcn.apps.links.features import LinkFeatures
from torch_geometric_cagcn.apps.links.leaks import guarded
from torch_geometric_cagcn.apps.links.model import LinkModel
from torch_geometric_cagcn.apps.links.network import Examples, PairNetwork
from torch_geometric_cagcn.apps.links.whole_graph import WholeGraphModel, worth_trying
from torch_geometric_cagcn.errors import InputError, warn
from torch_geometric_cagcn.utils.link_graph import LinkGraph

_HELD_OUT_SHARE, _VAL_SHARE = 0.1, 0.2
_MIN_NEW_LINKS = 20


def fit_model(
    features: LinkFeatures,
    is_used: Tensor,
    seed: int,
    *,
    try_graph_models: bool,
    check_content: bool,
    progress: bool,
) -> tuple[LinkModel, dict[str, Any]]:
    """Returns the model, and the validation that decided on its ``graph_model``."""
    generator = Generator().manual_seed(seed)
    features = _without_useless_times(features)
    kinds, graph_model = worth_trying(features.edges) if try_graph_models else [], None
    if features.edges.time is not None:
        pairs, examples = next_links(features, is_used, generator, progress)
    else:
        keys = features.edges.keys
        count = min(MAX_EDGES, int(_HELD_OUT_SHARE * len(keys)) if kinds else len(keys))
        chosen = keys[torch.randperm(len(keys), generator=generator)[:count]]
        pairs, examples = missing_links(features, chosen, is_used, generator, progress)
    check: dict[str, Any] = {"tried": False, "kept": False}
    if kinds:
        graph_model, examples, check = _best_of(
            kinds, features, pairs, examples, generator, progress
        )
    names = features.names + (graph_model.COLUMNS if graph_model else ())
    model = LinkModel(
        features, PairNetwork.fit(names, examples, generator, progress), graph_model
    )

    def fit_without_content() -> PairNetwork:
        others = [name for name in names if name not in features.names_of("content")]
        columns = list(map(names.index, others))
        return PairNetwork.fit(
            others, Examples(*(x[..., columns] for x in examples)), generator, progress
        )

    if check_content and features.content is not None:
        model = guarded(model, pairs, fit_without_content)
    # Embeddings would take long to find again, and gain little from all the edges.
    if graph_model is not None and not isinstance(graph_model, Embeddings):
        model = replace(model, graph_model=graph_model.on(features.edges))
    return model, check


def _best_of(
    kinds: list[type[WholeGraphModel]],
    features: LinkFeatures,
    pairs: Examples,
    examples: Examples,
    generator: Generator,
    progress: bool,
) -> tuple[WholeGraphModel | None, Examples, dict[str, Any]]:
    """The model that lowers the validation loss most, if any does, and the examples
    with its columns. It sees none of the examples' edges.
    """
    rest = features.edges.without(features.possible.keys(pairs.edges))
    loss_without = _validation_loss(features.names, examples, generator, progress)
    tried = []
    for kind in kinds:
        graph_model = kind.of(rest, generator, progress)
        parts = zip(examples, map(graph_model.features, pairs), strict=True)
        extended = Examples(*(torch.cat(each, dim=-1) for each in parts))
        loss = _validation_loss(
            features.names + kind.COLUMNS, extended, generator, progress
        )
        tried.append((loss, graph_model, extended))
    loss, graph_model, extended = min(tried, key=lambda each: each[0])
    check = {
        "tried": True,
        "kept": loss < loss_without,
        "kind": graph_model.NAME,
        "loss_without": loss_without,
        "loss_with": loss,
    }
    return (graph_model, extended, check) if check["kept"] else (None, examples, check)


def _without_useless_times(features: LinkFeatures) -> LinkFeatures:
    edges = features.edges
    if edges.time is None:
        return features
    if (count := sum(len(cut.new) for cut in time_cuts(edges))) < _MIN_NEW_LINKS:
        cause = f"the later events bring only {count} new links, too few to learn from"
    elif edges.time.min() == edges.time.max():
        cause = "they are all the same"
    else:
        return features
    features = features.without_groups("time", "replies")
    if not features.groups:
        raise InputError(
            f"The times cannot be used, since {cause}; choose other groups"
        )
    warn(f"The edges' times are not used, since {cause}")
    return replace(features, edges=LinkGraph(edges.possible, edges.keys))


def _validation_loss(
    names: tuple[str, ...], examples: Examples, generator: Generator, progress: bool
) -> float:
    parts = [x.tensor_split([int(_VAL_SHARE * len(x))]) for x in examples]
    val, train = (Examples(*each) for each in zip(*parts, strict=True))
    return PairNetwork.fit(names, train, generator, progress).loss(val)
