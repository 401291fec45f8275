"""What a training step minimises: its batches, their loss, and its gradient.

:meth:`Objective.loss` is the definition, in plain autograd. ``gradient`` computes the
same analytically, in reused buffers, for a model that passes :func:`is_plain_cagcn`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Generator, Tensor
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.cluster import Cluster
from torch_geometric_cagcn.config.training import TrainSettings
from torch_geometric_cagcn.errors import InputError, warn
from torch_geometric_cagcn.nn import CAGCN, CAGCNConv
from torch_geometric_cagcn.nn.joint_graph import sampled_rows
from torch_geometric_cagcn.ops.backend import empty, without_autocast
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.layer_sum import LayerSum
from torch_geometric_cagcn.ops.spmm import Matrix
from torch_geometric_cagcn.utils.fast_path import (
    has_gradient_hooks,
    has_hooks,
    overrides,
)
from torch_geometric_cagcn.utils.relations import interaction_type
from torch_geometric_cagcn.utils.stores import edges_of, size_of

# Takes the model, the graph, a batch's observed pairs and its sampled items.
Loss = Callable[[Any, HeteroData, Tensor, Tensor], Tensor]

_LOSS_METHODS = ("forward", "get_embedding", "recommendation_loss")


class FusedGraph(NamedTuple):
    """A compact weighted graph, which suffices for a plain :class:`CAGCN`."""

    seen: Csr  # Users by items.
    matrix: Matrix  # As `CAGCN.fused_matrix` gives it.


class Objective(ABC):
    # The methods of a `CAGCN` that `built_in_loss` calls.
    used_methods: tuple[str, ...]

    def __init__(
        self,
        model: Any,
        data: HeteroData | FusedGraph,
        settings: TrainSettings,
        custom_loss: Loss | None,
        cluster: Cluster,
    ) -> None:
        self.model, self.data, self.settings = model, data, settings
        self.custom_loss, self.cluster = custom_loss, cluster
        self.seen = data.seen if isinstance(data, FusedGraph) else _pairs(model, data)
        self.size = self.seen.num_rows, self.seen.num_cols
        self.dtype = next(model.parameters()).dtype
        self.choose_gradient()
        if custom_loss is None:
            self._warn_of_unused_methods()

    @abstractmethod
    def batches(self, generator: Generator) -> Sequence[Any]:
        """The batches of one epoch."""

    @abstractmethod
    def samples(self, batch: Any) -> tuple[Tensor, Tensor]:
        """The observed pairs and the sampled items, each side numbered from 0."""

    @abstractmethod
    def built_in_loss(self, batch: Any) -> Tensor: ...

    @abstractmethod
    def gradient(self, batch: Any) -> tuple[Tensor, Tensor]:
        """The loss, and its gradient for the table, valid until the next call."""

    def loss(self, batch: Any) -> Tensor:
        if self.custom_loss is None:
            return self.built_in_loss(batch)
        loss = self.custom_loss(self.model, self.data, *self.samples(batch))
        if not (isinstance(loss, Tensor) and loss.numel() == 1 and loss.requires_grad):
            raise InputError(
                "'loss' must return a tensor of one number, computed from the model's "
                f"parameters (got {loss!r:.80})"
            )
        return loss.reshape(())

    def backward(self, batch: Any) -> Tensor:
        """Sets the ``grad`` of the model's parameters, and returns the loss."""
        if self.is_analytic:
            with torch.no_grad(), without_autocast(self.table.device):
                loss, self.model.embedding.weight.grad = self.gradient(batch)
            return loss
        with torch.enable_grad():
            loss = self.loss(batch)
            with without_autocast(loss.device):  # As torch recommends for backward.
                loss.backward()
        return loss.detach()

    def choose_gradient(self) -> None:
        """Chooses how gradients are computed; call it again if the model changes."""
        self.is_analytic = self.custom_loss is None and is_plain_cagcn(self.model)
        vars(self).pop("layers", None)  # Drops the cached property.
        check_fits_cluster(self.cluster.size, self.is_analytic)

    def embeddings(self) -> tuple[Tensor, Tensor]:
        result = self.model.get_embedding(self.data)
        parts = result if isinstance(result, tuple | list) else [result]
        shapes = [tuple(getattr(part, "shape", ())) for part in parts]
        if shapes != [(count, *shapes[0][-1:]) for count in self.size]:
            raise InputError(
                f"'get_embedding' must return two matrices of one width, for "
                f"{self.size[0]} users and {self.size[1]} items (got shapes {shapes})"
            )
        return result

    @property
    def table(self) -> Tensor:
        return self.model.embedding.weight.detach()

    @cached_property
    def layers(self) -> LayerSum:
        data = self.data
        is_fused = isinstance(data, FusedGraph)
        matrix = data.matrix if is_fused else self.model.fused_matrix(data)
        return LayerSum(matrix, self.model.alpha, self.table)

    @cached_property
    def scratch(self) -> Tensor:
        return empty(self.table, *self.table.shape)

    def _warn_of_unused_methods(self) -> None:
        model = self.model
        if isinstance(model, CAGCN):
            unused = [name for name in _LOSS_METHODS if name not in self.used_methods]
            unused = [name for name in unused if overrides(model, CAGCN, name)]
        elif hasattr(model, "recommendation_loss"):
            unused = ["recommendation_loss"]
        else:
            unused = []
        for name in unused:
            warn(
                f"The {self.settings.loss!r} loss does not call this model's {name!r}; "
                "to train with it, give 'Trainer' a 'loss' that does"
            )


def _pairs(model: Any, data: HeteroData) -> Csr:
    edge_type = interaction_type(data, getattr(model, "edge_type", None))
    if isinstance(model, CAGCN):
        size = model.num_users, model.num_items
    else:
        size = size_of(data, edge_type)
    rows = sampled_rows(data, edge_type, size)[0]
    if rows is not None and not rows.equal(torch.arange(sum(size), device=rows.device)):
        raise InputError(
            "'Trainer' takes a whole graph, but this one has the 'n_id' of a "
            "sampled batch; delete that, or train on batches in your own loop"
        )
    return Csr.from_edges(edges_of(data[edge_type]), size)[0]


def is_plain_cagcn(model: Any) -> bool:
    """Whether the model is a fixed linear map of its embedding table, has no other
    trainable parameter, and has no override or hook that affects its loss.
    """
    if not isinstance(model, CAGCN) or type(model.embedding) is not torch.nn.Embedding:
        return False
    embedding, table = model.embedding, model.embedding.weight
    learned = [parameter for parameter in model.parameters() if parameter.requires_grad]
    lookup_options = (
        embedding.padding_idx is not None,
        embedding.max_norm is not None,
        embedding.scale_grad_by_freq,
        embedding.sparse,
    )
    return (
        len(learned) == 1
        and learned[0] is table
        and table.is_contiguous()
        and not getattr(model.gamma, "requires_grad", False)
        and isinstance(model.fusion, str)
        and len(model.convs) == len(model.alpha) - 1
        and all(map(_is_plain_layer, model.convs))
        and not any(lookup_options)
        and not any(overrides(model, CAGCN, n) for n in ("__call__", *_LOSS_METHODS))
        and not any(map(has_hooks, model.modules()))
        and not has_gradient_hooks(table)
    )


def _is_plain_layer(conv: torch.nn.Module) -> bool:
    return (
        isinstance(conv, CAGCNConv)
        and conv.is_plain()
        and not (conv.normalize or conv.cached)
        and conv.flow == "source_to_target"
    )


def check_fits_cluster(num_processes: int, is_plain: bool) -> None:
    if num_processes > 1 and not is_plain:
        raise InputError(
            "Several processes can train only a plain 'CAGCN' with a built-in loss; "
            "train this model in one process"
        )
