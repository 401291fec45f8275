import json
from collections.abc import Mapping
from typing import Any, Self

import torch
from torch import Tensor
from torch.func import functional_call
from torch_geometric.data import Data, HeteroData
from torch_geometric.transforms import BaseTransform

from torch_geometric_cagcn.errors import InputError, check_choice, check_integer, warn
from torch_geometric_cagcn.gate.graph import GateGraph, labelled_node_types
from torch_geometric_cagcn.gate.inputs import INPUTS, Edges
from torch_geometric_cagcn.gate.model import FrozenModel, Model, fit_to_model
from torch_geometric_cagcn.gate.network import GateNetwork
from torch_geometric_cagcn.gate.paths import fit_to_paths
from torch_geometric_cagcn.progress import is_shown
from torch_geometric_cagcn.transforms.fingerprint import describe
from torch_geometric_cagcn.utils.modules import sub_state_dict
from torch_geometric_cagcn.utils.relations import (
    EdgeType,
)


class CIRGate(BaseTransform, torch.nn.Module):
    r"""A learned factor :math:`g(\mathbf{z}_{uj}) > 0` for each edge :math:`j \to u`.
    After :meth:`fit`, it is a transform that writes :obj:`edge_weight`.

    .. code-block:: python

        gate = CIRGate().fit(val, model=lambda g: encoder(g.edge_index, g.edge_weight))
        test = gate(test)

    :math:`g` is a small network with an output for each direction. :math:`\mathbf{z}`
    holds the edge's :class:`AddCIRFeatures`, which leave the edge itself out, and the
    degrees of its ends and of their neighbours. No parameter belongs to a node, so a
    fitted gate can weight a graph that has grown since.

    A gate that was fitted through a model multiplies the weights that the graph has, or
    1 if it has none, and gradients reach its parameters. One that was fitted without a
    model writes :math:`g(\mathbf{z}_{uj}) / \sqrt{d_u d_j}`, for :class:`PathScore`
    with :obj:`normalize=False`.

    Args:
        features (str, optional): :obj:`"cir"`, or :obj:`"degree"` for the control,
            which sees only the degrees. (default: :obj:`"cir"`)
        seed (int, optional): Decides the held-out edges and the first weights.
            (default: :obj:`0`)
        edge_type ((str, str, str), optional): The relation from users to items, if
            the graph has several and none or several have labels. Only it and its
            reverse are gated. (default: :obj:`None`)
        progress (bool, optional): Whether long runs show a progress bar.
            (default: on a terminal)

    Attributes:
        check (dict): After a fit through a model, whether the gate was :obj:`"kept"`,
            the number of :obj:`"users"` that decided it, and their scores :obj:`"with"`
            and :obj:`"without"` it.
    """

    homogeneous: Tensor  # Whether it was fitted on a graph with one kind of node.
    # After a fit through a model, `GateGraph.relation` as the bytes of its JSON.
    relation: Tensor | None

    def __init__(
        self,
        features: str = "cir",
        seed: int = 0,
        edge_type: EdgeType | None = None,
        *,
        progress: bool | None = None,
    ) -> None:
        check_choice("features", features, tuple(INPUTS))
        check_integer("seed", seed, minimum=0)
        torch.nn.Module.__init__(self)
        self.features, self.seed = features, int(seed)
        self.edge_type, self.progress = edge_type, progress
        self.network = GateNetwork(len(INPUTS[features]))
        self.register_buffer("homogeneous", torch.tensor(False))
        self.register_buffer("relation", None)
        self.check: dict[str, Any] = {}

    @classmethod
    def from_state_dict(cls, state_dict: Mapping[str, Tensor]) -> Self:
        """A gate with the features and the weights of :obj:`state_dict`."""
        is_control = len(state_dict.get("network.mean", ())) == len(INPUTS["degree"])
        gate = cls("degree" if is_control else "cir")
        gate.load_state_dict(state_dict)
        return gate.requires_grad_(gate.relation is not None)

    def fit(
        self, data: Data | HeteroData, model: Model | None = None, k: int = 20
    ) -> Self:
        """Learns the factors that lead a model, or else paths, to held-out edges.

        With a model, it learns from three quarters of the users. Unless it raises the
        others' Recall plus NDCG, all factors are 1. The model does not change.

        Args:
            data (Data or HeteroData): A graph with each edge in both directions. For a
                model, it has the edges and weights that the model was trained on, and
                held-out pairs in :obj:`edge_label_index`. Without one, only the edges
                are read, and the gate holds out some by itself.
            model (callable, optional): Maps a graph to embeddings, by its
                :obj:`edge_weight`. It returns one table for a :obj:`Data`. For a
                :obj:`HeteroData` it returns the users' and the items' tables, or a
                dictionary by type. Scores are inner products, so for cosines return
                rows of length 1. (default: :obj:`None`)
            k (int, optional): The cut-off of that check. (default: :obj:`20`)
        """
        check_integer("k", k)
        with torch.inference_mode(False), torch.no_grad():
            network = GateNetwork(len(INPUTS[self.features]))
            progress = is_shown(self.progress)
            if model is None:
                graph = GateGraph.of(data, self.edge_type)
                fit_to_paths(network, graph.edges, self.features, self.seed, progress)
                self.check, self.relation = {}, None
            else:
                frozen = self.frozen(data, model)
                options = self.features, k, self.seed, progress
                self.check, graph = (
                    fit_to_model(network, frozen, *options),
                    frozen.graph,
                )
                text = json.dumps(graph.relation).encode()
                self.relation = network.bound.new_tensor(list(text), dtype=torch.uint8)
            self.network = network.requires_grad_(model is not None)
            self.homogeneous = network.bound.new_tensor(graph.edges.homogeneous).bool()
        return self

    def forward(self, data: Data | HeteroData) -> Data | HeteroData:
        graph = self.graph_of(data)
        factors = self.factors(graph.edges)
        if self.relation is not None:
            return graph.multiplied(factors)
        if graph.has_weights():
            warn(
                "Overwriting 'edge_weight' with weights for paths. To gate a model's "
                "own weights, pass it to 'fit' as 'model'"
            )
        return graph.replaced(factors * graph.edges.degree_weights()[:, None])

    def frozen(self, data: Data | HeteroData, model: Model) -> FrozenModel:
        """Raises an error unless the gate can be fitted through ``model``.

        :meta private:
        """
        node_types = labelled_node_types(data, self.edge_type)
        return FrozenModel(
            model, GateGraph.of(data, self.edge_type, node_types, self_loops=False)
        )

    def graph_of(self, data: Data | HeteroData) -> GateGraph:
        """The graph as the fitted gate sees it.

        :meta private:
        """
        if self.relation is None:
            return GateGraph.of(data, self.edge_type)
        fitted: Any = tuple(json.loads(bytes(self.relation.tolist())))
        edge_type = self.edge_type or (fitted if len(fitted) == 3 else None)
        node_types = fitted if len(fitted) == 2 else None
        return GateGraph.of(data, edge_type, node_types, self_loops=False)

    def factors(self, edges: Edges) -> Tensor:
        """For each distinct pair, the factors into its item and into its user.

        :meta private:
        """
        if not self.network.is_fitted:
            raise InputError("The gate is not fitted; call 'fit' on the training graph")
        if edges.homogeneous != bool(self.homogeneous):
            kinds = {True: "one kind of node", False: "users and items"}
            raise InputError(
                f"The gate was fitted on a graph of {kinds[bool(self.homogeneous)]}, "
                f"and this one has {kinds[edges.homogeneous]}; fit another gate on it"
            )
        inputs = edges.inputs(self.features, is_shown(self.progress))
        state = self.network.state_dict(keep_vars=True)
        moved = {name: value.to(inputs.device) for name, value in state.items()}
        return functional_call(self.network, moved, inputs)

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, *args: Any
    ) -> None:
        saved = sub_state_dict(prefix, state_dict)
        # Without any of its keys, a model around it decides by `strict`.
        if saved or not prefix:
            self._check_state(saved)
            relation, device = saved.get("relation"), self.homogeneous.device
            self.relation = None if relation is None else relation.to(device, copy=True)
        super()._load_from_state_dict(state_dict, prefix, *args)

    def _check_state(self, saved: dict[str, Tensor]) -> None:
        for name, own in self.network.state_dict(prefix="network.").items():
            if name not in saved or saved[name].shape != own.shape:
                raise InputError(
                    f"The 'state_dict' has no {name!r} of shape {list(own.shape)}; "
                    f"pass that of a 'CIRGate' to 'CIRGate.from_state_dict'"
                )
        is_finite = all(value.isfinite().all() for value in saved.values())
        has_no_spread = (
            saved["network.bound"] > 0 and saved["network.spread"].min() <= 0
        )
        if not is_finite or has_no_spread:
            raise InputError(
                "The gate's 'state_dict' is damaged, and would give weights of NaN or "
                "inf; fit the gate again"
            )

    def __repr__(self) -> str:
        # PyG compares this text to tell whether a processed data set is out of date.
        weights = torch.cat([t.flatten() for t in self.network.state_dict().values()])
        fitted = f", weights={describe(weights)}" if self.network.is_fitted else ""
        return (
            f"{self.__class__.__name__}(features={self.features!r}, seed={self.seed}, "
            f"edge_type={self.edge_type}{fitted})"
        )
