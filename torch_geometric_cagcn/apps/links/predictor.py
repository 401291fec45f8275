import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from torch_geometric_cagcn.apps.links import file
from torch_geometric_cagcn.apps.links.features import LinkFeatures, validate_groups
from torch_geometric_cagcn.apps.links.fitting import fit_model
from torch_geometric_cagcn.apps.links.model import LinkModel
from torch_geometric_cagcn.errors import InputError, check_integer, warn
from torch_geometric_cagcn.ops.backend import on_host, without_autocast
from torch_geometric_cagcn.ops.csr import check_index
from torch_geometric_cagcn.ops.dispatch import use_backend
from torch_geometric_cagcn.progress import is_shown
from torch_geometric_cagcn.utils.link_graph import LinkRelation
from torch_geometric_cagcn.utils.relations import EdgeType

_FILE_NAME = "link_predictor.safetensors"
_IMPOSSIBLE = -1e4  # Finite, so that losses and metrics can take it.


class LinkPredictor:
    r"""Predicts links, by a small network over the columns of :class:`AddLinkFeatures`.
    It takes :doc:`types, batches, direction and times </links>` into account, needs no
    tuning, and is deterministic for a given seed. It computes on the CPU, and returns
    results on the device of the input.

    Args:
        seed (int, optional): Seeds the examples and the initial weights.
            (default: :obj:`0`)
        groups (list[str], optional): As in :class:`AddLinkFeatures`. (default: all
            that the graph supports)
        embeddings (bool, optional): Whether to try models of the whole graph, such as
            its eigenvectors. The best is kept if it helps on validation pairs.
            (default: :obj:`True`)
        directed (bool, optional): Whether the edges have a direction. Otherwise an
            edge without its reverse is an error. (default: :obj:`False`)
        progress (bool, optional): Whether long runs show a progress bar.
            (default: on a terminal)

    Attributes:
        embedding_check (dict): Whether such a model was :obj:`"tried"` and
            :obj:`"kept"`, its :obj:`"kind"`, and the validation loss with and without
            it.
    """

    def __init__(
        self,
        seed: int = 0,
        groups: Sequence[str] | None = None,
        embeddings: bool = True,
        *,
        directed: bool = False,
        progress: bool | None = None,
    ) -> None:
        check_integer("seed", seed, minimum=0)
        self.seed, self.groups = int(seed), validate_groups(groups)
        self.embeddings, self.directed = bool(embeddings), bool(directed)
        self.progress = is_shown(progress)
        self.embedding_check: dict[str, Any] = {}
        self._fitted: tuple[LinkModel, LinkRelation] | None = None

    @on_host()
    def fit(self, data: Data | HeteroData, edge_type: EdgeType | None = None) -> Self:
        """Learns which links are missing or, if the edges have a :obj:`time`, which
        come next. It does not read :obj:`edge_label_index`, and drops self-loops.

        Args:
            data (Data or HeteroData): The graph. Its :obj:`x` and its other relations
                are evidence.
            edge_type ((str, str, str), optional): The relation to predict, if the graph
                has several. (default: :obj:`None`)
        """
        with _cpu_context():
            relation = LinkRelation.of(data, edge_type)
            features = LinkFeatures.of(data, relation, self.groups, self.directed)
            is_used = relation.is_used(
                data, features.possible.pairs(features.edges.keys)
            )
            model, self.embedding_check = fit_model(
                features,
                is_used,
                self.seed,
                try_graph_models=self.embeddings,
                check_content=self.groups is None,
                progress=self.progress,
            )
        self._fitted = model, relation
        return self

    @on_host()
    def predict(
        self, edge_label_index: Tensor, data: Data | HeteroData | None = None
    ) -> Tensor:
        """A score for each pair. Higher is likelier; a score is no probability.

        Args:
            edge_label_index (torch.Tensor): The pairs. Unless the graph is directed or
                they are of two types, their reverses get the same scores.
            data (Data or HeteroData, optional): A later form of the graph, which may
                have more edges and nodes. (default: the graph of the fit)
        """
        model, relation = self._model_for(data)
        pairs = relation.numbered("edge_label_index", edge_label_index)
        if model.graph_model is not None:
            _warn_of_edges(model, pairs)
        is_possible = model.features.possible.allows(pairs)
        if count := int((~is_possible).sum()):
            warn(
                f"{count:,} of the pairs cannot be edges, by their types, sides or "
                "graphs, and get the lowest score. As negatives they flatter any "
                "model; draw those with 'sample_non_edges'"
            )
        with _cpu_context():
            scores = torch.full(is_possible.shape, _IMPOSSIBLE, dtype=torch.float32)
            scores[is_possible] = model.scores(pairs[:, is_possible], self.progress)
        return scores.to(getattr(edge_label_index, "device", "cpu"))

    @on_host()
    def top_k(
        self,
        index: Tensor | None = None,
        k: int = 20,
        data: Data | HeteroData | None = None,
    ) -> tuple[Tensor, Tensor]:
        r"""Each node's likeliest new links and their scores, both of shape
        :obj:`[nodes, k]`. A list holds only possible partners that the node does not
        link to yet, and places that none can fill hold :obj:`-1` and :obj:`-inf`.

        Only a :doc:`shortlist </links>` of 100 or more nodes is scored.

        Args:
            index (torch.Tensor, optional): The source nodes. (default: all)
            k (int, optional): The length of the lists. (default: :obj:`20`)
            data (Data or HeteroData, optional): As in :meth:`predict`.
        """
        check_integer("k", k)
        model, relation = self._model_for(data)
        index = torch.as_tensor(
            torch.arange(relation.size[0]) if index is None else index
        )
        if index.dim() > 1:
            raise InputError(
                f"'index' must be a vector of nodes (got {list(index.shape)})"
            )
        check_index("index", index, relation.size[0])
        with _cpu_context():
            nodes, scores = model.top_k(
                index.cpu().long().flatten(), int(k), self.progress
            )
        nodes = (nodes - relation.offset).clamp(min=-1)
        return nodes.to(index.device), scores.to(index.device)

    @on_host()
    def on(self, data: Data | HeteroData) -> Self:
        """A copy that serves a later form of the graph. It saves the work that
        :obj:`data=` repeats in each call.
        """
        later = copy(self)
        later._fitted = self._model_for(data)
        return later

    @on_host()
    def save(self, path: str | os.PathLike[str]) -> None:
        r"""Writes one file, which holds the graph too: :obj:`path`, or
        :obj:`link_predictor.safetensors` in that folder.
        """
        arguments = {
            "seed": self.seed,
            "groups": self.groups,
            "embeddings": self.embeddings,
            "directed": self.directed,
        }
        facts = {"arguments": arguments, "embedding_check": self.embedding_check}
        fitted, path = self._model_for(None), _locate(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        file.write(path, *fitted, facts)

    @classmethod
    @on_host()
    def load(
        cls, path: str | os.PathLike[str], *, progress: bool | None = None
    ) -> Self:
        """Opens what :meth:`save` wrote. That runs no code from the file."""
        model, relation, facts = file.read(_locate(path))
        predictor = cls(**facts["arguments"], progress=progress)
        predictor._fitted = model, relation
        predictor.embedding_check = facts["embedding_check"]
        return predictor

    def _model_for(
        self, data: Data | HeteroData | None
    ) -> tuple[LinkModel, LinkRelation]:
        if self._fitted is None:
            raise InputError("The predictor is not fitted; call 'fit' or 'load'")
        model, relation = self._fitted
        if data is None:
            return model, relation
        if isinstance(data, HeteroData) and relation.edge_type is None:
            raise InputError(
                "The predictor was fitted on a 'Data'; pass one, or fit it again"
            )
        fitted, relation = model.features, LinkRelation.of(data, relation.edge_type)
        with _cpu_context():
            features = LinkFeatures.of(
                data, relation, fitted.groups, self.directed, fitted.possible.is_typed
            )
            if features.names != fitted.names or _lost_content(fitted, features):
                raise InputError(
                    "'data' has other types, sides, relations or features than the "
                    "graph of the fit; fit the predictor on it"
                )
            graph_model = model.graph_model and model.graph_model.on(features.edges)
        return replace(model, features=features, graph_model=graph_model), relation

    def __repr__(self) -> str:
        directed = ", directed=True" if self.directed else ""
        options = f"seed={self.seed}, groups={self.groups}{directed}"
        return f"{self.__class__.__name__}({options})"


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
    if count := int(model.features.edges.contains(pairs).sum()):
        warn(
            f"{count:,} of the pairs are edges that the predictor may have seen, "
            "which raises their scores. To test on them, hold out both directions, as "
            "'RandomLinkSplit(is_undirected=True)' does"
        )


def _lost_content(fitted: LinkFeatures, later: LinkFeatures) -> bool:
    """Whether fewer types of node have content. Sides may have changed their names."""
    return len(later.types_with_content()) < min(len(fitted.types_with_content()), 2)
