"""The file of a link predictor, as ``docs/reference/model-file.md`` describes it."""

from pathlib import Path
from typing import Any

import torch

from torch_geometric_cagcn import __version__
from torch_geometric_cagcn.apps.links import embeddings
from torch_geometric_cagcn.apps.links.content import Content
from torch_geometric_cagcn.apps.links.embeddings import Embeddings
from torch_geometric_cagcn.apps.links.features import LinkFeatures, columns_of
from torch_geometric_cagcn.apps.links.model import LinkModel
from torch_geometric_cagcn.apps.links.network import PairNetwork
from torch_geometric_cagcn.apps.ranker.network import saved_ranker
from torch_geometric_cagcn.data.saved_state import SavedState, matrix_state
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.storage import container
from torch_geometric_cagcn.utils.undirected import is_symmetric

FILE_NAME, FORMAT_VERSION = "link_predictor.safetensors", 1
_KIND, _CURE = "link-predictor", "use a whole file that 'LinkPredictor.save' wrote"


def save(path: Path, model: LinkModel, facts: dict[str, Any]) -> None:
    graph = model.features.graph
    content = model.features.content
    ranker = model.network.ranker
    header = {
        "written_by": __version__,
        "num_nodes": model.num_nodes,
        "groups": model.features.groups,
        "features": ranker.feature_names,
        "hidden": ranker.hidden,
        "facts": facts,
    }
    tensors = {
        "graph_ptr": graph.ptr,
        "graph_items": graph.col,
        "scale": model.network.scale,
    }
    tensors |= {f"ranker/{name}": each for name, each in ranker.state_dict().items()}
    if content is not None:
        tensors["vectors"] = content.vectors
        tensors |= matrix_state("alike", content.alike)
    if content is not None and (words := content.words) is not None:
        header["num_words"] = words.pattern.num_cols
        tensors |= matrix_state("words", words)
    if model.embeddings is not None:
        tensors["embeddings/table"] = model.embeddings.table
        tensors["embeddings/values"] = model.embeddings.values
    path.parent.mkdir(parents=True, exist_ok=True)
    container.write(path, _KIND, FORMAT_VERSION, header, tensors)


def load(path: Path) -> tuple[LinkModel, dict[str, Any]]:
    header, tensors = container.read(path, _KIND, FORMAT_VERSION, _CURE)
    try:
        model = _model(header, SavedState(tensors, torch.device("cpu")))
        return model, dict(header["facts"])
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"'{path}' is damaged: {cause}; {_CURE}") from error


def _model(header: dict[str, Any], state: SavedState) -> LinkModel:
    num_nodes, groups = header["num_nodes"], tuple(header["groups"])
    graph = state.pairs("graph", num_nodes, num_nodes)
    if not is_symmetric(graph) or (graph.row == graph.col).any():
        raise ValueError("its graph is directed, or has self-loops")
    names, content, table = columns_of(groups), None, None
    if "content" in groups:
        words = None
        if "words" in state:
            words = state.matrix("words", num_nodes, header["num_words"])
        alike = state.matrix("alike", num_nodes, num_nodes)
        content = Content(state.floats("vectors", num_nodes, None), alike, words)
    if "embeddings/values" in state:
        values = state.floats("embeddings/values", None)
        table = Embeddings(
            state.floats("embeddings/table", num_nodes, len(values)), values
        )
        names += embeddings.COLUMNS
    if list(names) != header["features"]:
        raise ValueError("its ranker has other features than its groups")

    ranker = saved_ranker(state.part("ranker"), names, (), header["hidden"])
    network = PairNetwork(ranker, state.floats("scale", len(names)))
    return LinkModel(LinkFeatures(graph, groups, content), network, table)
