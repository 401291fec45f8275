import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor
from torch_geometric.data import Data

from torch_geometric_cagcn import __version__
from torch_geometric_cagcn.apps.links import embeddings
from torch_geometric_cagcn.apps.links.content import Content
from torch_geometric_cagcn.apps.links.embeddings import Embeddings
from torch_geometric_cagcn.apps.links.features import (
    LinkFeatures,
    column_names,
    validate_groups,
)
from torch_geometric_cagcn.apps.links.fitting import fit_model
from torch_geometric_cagcn.apps.links.model import LinkModel
from torch_geometric_cagcn.apps.links.network import PairNetwork
from torch_geometric_cagcn.apps.ranker.network import saved_ranker
from torch_geometric_cagcn.data.saved_state import SavedState, matrix_state
from torch_geometric_cagcn.errors import InputError, check_integer, warn
from torch_geometric_cagcn.ops.backend import on_host, without_autocast
from torch_geometric_cagcn.ops.csr import check_index
from torch_geometric_cagcn.ops.dispatch import use_backend
from torch_geometric_cagcn.ops.keys import find_keys
from torch_geometric_cagcn.progress import is_shown
from torch_geometric_cagcn.storage import container
from torch_geometric_cagcn.utils.undirected import (
    checked_pairs,
    edge_keys,
    is_symmetric,
    pair_keys,
)

# docs/reference/model-file.md describes the file.
_FILE_NAME, _KIND, _VERSION = "link_predictor.safetensors", "link-predictor", 1
_CURE = "use a whole file that 'LinkPredictor.save' wrote"


class LinkPredictor:
    r"""Predicts the links of an undirected graph, by a small network over the columns
    of :class:`AddLinkFeatures`. It needs no tuning, and is deterministic for a given
    seed. It computes on the CPU, and returns results on the device of the input.

    Args:
        seed (int, optional): Seeds the examples and the initial weights.
            (default: :obj:`0`)
        groups (list[str], optional): As in :class:`AddLinkFeatures`. (default: all
            that the graph supports)
        embeddings (bool, optional): Whether to try node embeddings on a dense graph.
            They are kept if they help on validation pairs. (default: :obj:`True`)
        progress (bool, optional): Whether long runs show a progress bar.
            (default: on a terminal)

    Attributes:
        embedding_check (dict): Whether embeddings were :obj:`"tried"` and
            :obj:`"kept"`, and the validation loss with and without them.
    """

    def __init__(
        self,
        seed: int = 0,
        groups: Sequence[str] | None = None,
        embeddings: bool = True,
        *,
        progress: bool | None = None,
    ) -> None:
        check_integer("seed", seed, minimum=0)
        self.seed, self.groups = int(seed), validate_groups(groups)
        self.embeddings = bool(embeddings)
        self.progress = is_shown(progress)
        self.embedding_check: dict[str, Any] = {}
        self._model: LinkModel | None = None

    @on_host()
    def fit(self, data: Data) -> Self:
        """Learns from the edges of :obj:`data`, and from its :obj:`x` if it has one.

        It reads neither :obj:`edge_label_index` nor edge weights, and drops self-loops.
        """
        with _cpu_context():
            features = LinkFeatures.of(data, self.groups)
            self._model, self.embedding_check = fit_model(
                features, self.embeddings, self.seed, self.progress
            )
        return self

    @on_host()
    def predict(self, edge_label_index: Tensor) -> Tensor:
        """A score for each column of :obj:`edge_label_index`, which is the same for its
        reverse. Higher is likelier; a score is no probability.
        """
        model = self._fitted()
        pairs = checked_pairs("edge_label_index", edge_label_index, model.num_nodes)
        if model.embeddings is not None:
            _warn_of_edges(model, pairs)
        with _cpu_context():
            scores = model.scores(pairs, self.progress)
        return scores.to(getattr(edge_label_index, "device", "cpu"))

    @on_host()
    def top_k(self, index: Tensor | None = None, k: int = 20) -> tuple[Tensor, Tensor]:
        r"""Each node's likeliest new links and their scores, both of shape
        :obj:`[nodes, k]`. A list never holds the node itself or a neighbour, and places
        that no node can fill hold :obj:`-1` and :obj:`-inf`.

        Only a shortlist is scored: the 100 or more nodes that a random walk visits
        most, and those that are nearest by content and by embeddings.

        Args:
            index (torch.Tensor, optional): The nodes. (default: all)
            k (int, optional): The length of the lists. (default: :obj:`20`)
        """
        model = self._fitted()
        check_integer("k", k)
        index = (
            torch.arange(model.num_nodes) if index is None else torch.as_tensor(index)
        )
        if index.dim() > 1:
            raise InputError(
                f"'index' must be a vector of nodes (got {list(index.shape)})"
            )
        check_index("index", index, model.num_nodes)
        with _cpu_context():
            nodes, scores = model.top_k(
                index.cpu().long().flatten(), int(k), self.progress
            )
        return nodes.to(index.device), scores.to(index.device)

    @on_host()
    def save(self, path: str | os.PathLike[str]) -> None:
        r"""Writes one file, which holds the graph too: :obj:`path`, or
        :obj:`link_predictor.safetensors` in that folder.
        """
        arguments = {
            "seed": self.seed,
            "groups": self.groups,
            "embeddings": self.embeddings,
        }
        facts = {"arguments": arguments, "embedding_check": self.embedding_check}
        header, tensors = _to_state(self._fitted())
        file = _locate(path)
        file.parent.mkdir(parents=True, exist_ok=True)
        container.write(file, _KIND, _VERSION, header | {"facts": facts}, tensors)

    @classmethod
    @on_host()
    def load(
        cls, path: str | os.PathLike[str], *, progress: bool | None = None
    ) -> Self:
        """Opens what :meth:`save` wrote. That runs no code from the file."""
        file = _locate(path)
        header, tensors = container.read(file, _KIND, _VERSION, _CURE)
        try:
            model = _from_state(header, SavedState(tensors, torch.device("cpu")))
            facts = dict(header["facts"])
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(f"'{file}' is damaged: {cause}; {_CURE}") from error
        predictor = cls(**facts["arguments"], progress=progress)
        predictor._model, predictor.embedding_check = model, facts["embedding_check"]
        return predictor

    def _fitted(self) -> LinkModel:
        if self._model is None:
            raise InputError("The predictor is not fitted; call 'fit' or 'load'")
        return self._model

    def __repr__(self) -> str:
        return f"{self.__class__.__name__}(seed={self.seed}, groups={self.groups})"


@contextmanager
def _cpu_context() -> Iterator[None]:
    """Overrides the caller's autograd mode, back end and autocast."""
    with (
        torch.inference_mode(False),
        torch.no_grad(),
        use_backend("compiled"),
        without_autocast(torch.device("cpu")),
    ):
        yield


def _locate(path: str | os.PathLike[str]) -> Path:
    if os.path.isdir(path) or os.fspath(path).endswith(("/", os.sep)):
        return Path(path) / _FILE_NAME
    return Path(path)


def _warn_of_edges(model: LinkModel, pairs: Tensor) -> None:
    keys = pair_keys(pairs, model.num_nodes)
    if count := int(find_keys(edge_keys(model.features.graph), keys)[1].sum()):
        warn(
            f"{count:,} of the pairs are edges that the embeddings may have seen, "
            "which raises their scores. To test on them, hold out both directions, as "
            "'RandomLinkSplit(is_undirected=True)' does"
        )


def _to_state(model: LinkModel) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The header and the tensors of the model's file."""
    graph = model.features.graph
    content = model.features.content
    ranker = model.network.ranker
    header = {
        "written_by": __version__,
        "num_nodes": model.num_nodes,
        "groups": model.features.groups,
        "features": ranker.feature_names,
        "hidden": ranker.hidden,
    }
    tensors = {
        "graph_ptr": graph.ptr,
        "graph_items": graph.col,
        "scale": model.network.scale,
    }
    tensors |= {f"ranker/{name}": each for name, each in ranker.state_dict().items()}
    if content is not None:
        tensors["vectors"] = content.vectors
        tensors |= matrix_state("alike", content.similar)
    if content is not None and (words := content.words) is not None:
        header["num_words"] = words.pattern.num_cols
        tensors |= matrix_state("words", words)
    if model.embeddings is not None:
        tensors["embeddings/table"] = model.embeddings.table
        tensors["embeddings/values"] = model.embeddings.values
    return header, tensors


def _from_state(header: dict[str, Any], state: SavedState) -> LinkModel:
    num_nodes, groups = header["num_nodes"], tuple(header["groups"])
    graph = state.pairs("graph", num_nodes, num_nodes)
    if not is_symmetric(graph) or (graph.row == graph.col).any():
        raise ValueError("its graph is directed, or has self-loops")
    names, content, table = column_names(groups), None, None
    if "content" in groups:
        words = None
        if "words" in state:
            words = state.matrix("words", num_nodes, header["num_words"])
        similar = state.matrix("alike", num_nodes, num_nodes)
        content = Content(state.floats("vectors", num_nodes, None), similar, words)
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
