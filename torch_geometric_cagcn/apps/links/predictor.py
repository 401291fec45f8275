import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor
from torch_geometric.data import Data

from torch_geometric_cagcn.apps.links import model_file
from torch_geometric_cagcn.apps.links.features import LinkFeatures, checked_groups
from torch_geometric_cagcn.apps.links.fitting import fit_model
from torch_geometric_cagcn.apps.links.model import LinkModel
from torch_geometric_cagcn.errors import InputError, check_integer
from torch_geometric_cagcn.ops.backend import without_autocast
from torch_geometric_cagcn.ops.csr import check_index
from torch_geometric_cagcn.ops.dispatch import use_backend
from torch_geometric_cagcn.ops.keys import find_keys
from torch_geometric_cagcn.progress import on_terminal
from torch_geometric_cagcn.utils.undirected import checked_pairs, edge_keys, pair_keys


class LinkPredictor:
    r"""Predicts the links of an undirected graph, by a small network over the columns
    of :class:`AddLinkFeatures`. One recipe serves every graph, and one seed gives one
    result. It computes on the CPU, and answers on the device that it is asked on.

    Args:
        seed (int, optional): Decides the examples and the first weights.
            (default: :obj:`0`)
        groups (list[str], optional): As in :class:`AddLinkFeatures`. (default: all
            that the graph allows)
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
        self.seed, self.groups = int(seed), checked_groups(groups)
        self.embeddings = bool(embeddings)
        self.progress = on_terminal() if progress is None else progress
        self.embedding_check: dict[str, Any] = {}
        self._model: LinkModel | None = None

    def fit(self, data: Data) -> Self:
        """Learns from the edges of :obj:`data`, and from its :obj:`x` if it has one.

        It reads neither :obj:`edge_label_index` nor edge weights, and drops self-loops.
        """
        with _computing():
            features = LinkFeatures.of(data, self.groups)
            self._model, self.embedding_check = fit_model(
                features, self.embeddings, self.seed, self.progress
            )
        return self

    def predict(self, edge_label_index: Tensor) -> Tensor:
        """A score for each column of :obj:`edge_label_index`, which is the same for its
        reverse. Higher is likelier; a score is no probability.
        """
        model = self._fitted()
        pairs = checked_pairs("edge_label_index", edge_label_index, model.num_nodes)
        if model.embeddings is not None:
            _warn_of_edges(model, pairs)
        with _computing():
            scores = model.scores(pairs, self.progress)
        return scores.to(getattr(edge_label_index, "device", "cpu"))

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
        with _computing():
            nodes, scores = model.top_k(
                index.cpu().long().flatten(), int(k), self.progress
            )
        return nodes.to(index.device), scores.to(index.device)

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
        model_file.save(_locate(path), self._fitted(), facts)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], *, progress: bool | None = None
    ) -> Self:
        """Opens what :meth:`save` wrote. That runs no code from the file."""
        model, facts = model_file.load(_locate(path))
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
def _computing() -> Iterator[None]:
    with (
        torch.inference_mode(False),
        torch.no_grad(),
        use_backend("compiled"),
        without_autocast(torch.device("cpu")),
    ):
        yield


def _locate(path: str | os.PathLike[str]) -> Path:
    if os.path.isdir(path) or os.fspath(path).endswith(("/", os.sep)):
        return Path(path) / model_file.FILE_NAME
    return Path(path)


def _warn_of_edges(model: LinkModel, pairs: Tensor) -> None:
    keys = pair_keys(pairs, model.num_nodes)
    if count := int(find_keys(edge_keys(model.features.graph), keys)[1].sum()):
        warnings.warn(
            f"{count:,} of the pairs are edges that the embeddings may have seen, "
            "which raises their scores. To test on them, hold out both directions, as "
            "'RandomLinkSplit(is_undirected=True)' does",
            stacklevel=3,
        )
