"""A link predictor's file, which docs/reference/model-file.md describes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from torch_geometric_cagcn import __version__
from torch_geometric_cagcn.apps.links.content import Content
from torch_geometric_cagcn.apps.links.embeddings import Embeddings
from torch_geometric_cagcn.apps.links.features import LinkFeatures
from torch_geometric_cagcn.apps.links.gated_paths import GatedPaths
from torch_geometric_cagcn.apps.links.model import LinkModel
from torch_geometric_cagcn.apps.links.network import PairNetwork
from torch_geometric_cagcn.apps.links.ridge import Ridge
from torch_geometric_cagcn.apps.links.whole_graph import WholeGraphModel
from torch_geometric_cagcn.apps.ranker.network import saved_ranker
from torch_geometric_cagcn.data.saved_state import SavedState, matrix_state
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.gate.inputs import INPUTS
from torch_geometric_cagcn.gate.network import GateNetwork
from torch_geometric_cagcn.ops.csr import check_index
from torch_geometric_cagcn.storage import container
from torch_geometric_cagcn.utils.link_graph import LinkGraph, LinkRelation
from torch_geometric_cagcn.utils.possible_pairs import PossiblePairs

_KIND, _VERSION = "link-predictor", 2
_CURE = "use a whole file that 'LinkPredictor.save' wrote"


def write(
    file: Path, model: LinkModel, relation: LinkRelation, facts: dict[str, Any]
) -> None:
    features, ranker = model.features, model.network.ranker
    possible, content = features.possible, features.content
    header: dict[str, Any] = {
        "written_by": __version__,
        "edge_type": relation.edge_type,
        "size": relation.size,
        "directed": possible.directed,
        "groups": features.groups,
        "relations": list(features.other_edges),
        "features": ranker.feature_names,
        "hidden": ranker.hidden,
        "facts": facts,
    }
    tensors = {
        "edges": features.edges.events,
        "node_type": possible.node_type.int(),
        "batch": possible.batch.int(),
        "joined": possible.joined,
    }
    if features.edges.time is not None:
        tensors["time"] = features.edges.time
    for name, edges in features.other_edges.items():
        tensors[f"relations/{name}"] = edges.keys
    for prefix, network in ("", model.network), ("floor/", model.floor):
        if network is not None:
            tensors[f"{prefix}scale"] = network.scale
            for name, each in network.ranker.state_dict().items():
                tensors[f"{prefix}ranker/{name}"] = each
    if content is not None:
        tensors["vectors"] = content.vectors
        tensors |= matrix_state("alike", content.similar)
    if content is not None and (words := content.words) is not None:
        header["num_words"] = words.pattern.num_cols
        tensors |= matrix_state("words", words)
    if isinstance(model.graph_model, Embeddings):
        tensors["embeddings/table"] = model.graph_model.table
        tensors["embeddings/values"] = model.graph_model.values
    if isinstance(model.graph_model, GatedPaths):
        tensors |= {
            f"gate/{name}": each
            for name, each in model.graph_model.gate.state_dict().items()
        }
    container.write(file, _KIND, _VERSION, header, tensors)


def read(file: Path) -> tuple[LinkModel, LinkRelation, dict[str, Any]]:
    header, tensors = container.read(file, _KIND, _VERSION, _CURE)
    try:
        if header["format_version"] == 1:
            _migrate_from_1(header, tensors)
        key = header["edge_type"]
        relation = LinkRelation(key and tuple(key), tuple(header["size"]))
        state = SavedState(tensors, torch.device("cpu"))
        return (
            _model(header, state, relation.num_nodes),
            relation,
            dict(header["facts"]),
        )
    except (KeyError, IndexError, TypeError, ValueError, OverflowError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"'{file}' is damaged: {cause}; {_CURE}") from error


def _migrate_from_1(header: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """Format 1 has an undirected graph in CSR form, on which every pair is possible."""
    size = header["num_nodes"]
    graph = SavedState(tensors, torch.device("cpu")).pairs("graph", size, size)
    possible = PossiblePairs.all(size)
    header |= {
        "edge_type": None,
        "size": [size, size],
        "directed": False,
        "relations": [],
    }
    tensors |= {
        "edges": LinkGraph.of(possible, graph.edge_index).keys,
        "node_type": possible.node_type.int(),
        "batch": possible.batch.int(),
        "joined": possible.joined,
    }


def _model(header: dict[str, Any], state: SavedState, size: int) -> LinkModel:
    num_types = len(state.take("joined", torch.bool, None, None))
    possible = PossiblePairs(
        state.indices("node_type", num_types, size).long(),
        state.take("joined", torch.bool, num_types, num_types),
        state.indices("batch", size, size).long(),
        bool(header["directed"]),
    )
    edges = _edges(state, "edges", possible, has_time="time" in state)
    others = {
        name: _edges(state, f"relations/{name}", PossiblePairs.all(size))
        for name in header["relations"]
    }
    groups, content = tuple(header["groups"]), None
    if "content" in groups:
        words = None
        if "words" in state:
            words = state.matrix("words", size, header["num_words"])
        similar = state.matrix("alike", size, size)
        content = Content(state.floats("vectors", size, None), similar, words)
    features = LinkFeatures(edges, groups, content, others)
    graph_model: WholeGraphModel | None = None
    if "embeddings/values" in state:
        values = state.floats("embeddings/values", None)
        graph_model = Embeddings(
            state.floats("embeddings/table", size, len(values)), values
        )
    elif "gate/bound" in state:
        graph_model = GatedPaths(edges, GateNetwork(len(INPUTS["cir"])))
        state.part("gate").load_into(graph_model.gate)
    elif Ridge.COLUMNS[0] in header["features"]:
        graph_model = Ridge(features.graph)
    names = features.names + (graph_model.COLUMNS if graph_model else ())
    if list(names) != header["features"]:
        raise ValueError("its ranker has other features than its groups")

    def network(part: SavedState, names: Sequence[str]) -> PairNetwork:
        ranker = saved_ranker(part.part("ranker"), names, (), header["hidden"])
        return PairNetwork(ranker, part.floats("scale", len(names)))

    floor = None
    if "floor/scale" in state:
        plain = [name for name in names if name not in features.names_of("content")]
        floor = network(state.part("floor"), plain)
    return LinkModel(features, network(state, names), graph_model, floor)


def _edges(
    state: SavedState, name: str, possible: PossiblePairs, has_time: bool = False
) -> LinkGraph:
    keys = state.take(name, torch.int64, None)
    check_index(name, keys, possible.num_nodes**2)
    time = state.take("time", torch.float64, len(keys)) if has_time else None
    return LinkGraph.of(possible, possible.pairs(keys), time)
