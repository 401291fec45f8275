import copy
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.transforms import BaseTransform

from torch_geometric_cagcn.errors import InputError, check_choice, check_integer, warn
from torch_geometric_cagcn.gate.inputs import INPUTS, Edges
from torch_geometric_cagcn.gate.network import INTO_ITEMS, INTO_USERS, GateNetwork
from torch_geometric_cagcn.gate.paths import fit_to_paths
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.transforms.fingerprint import describe
from torch_geometric_cagcn.utils.relations import (
    EdgeType,
    checked_relation,
    interaction_type,
)
from torch_geometric_cagcn.utils.stores import check_one_graph, has_weights, set_weights


class Direction(NamedTuple):
    """A relation to weight. ``pair`` maps its edges to the graph's distinct pairs."""

    store: Any
    size: tuple[int, int]
    pair: Tensor
    column: int  # Of the network's output.


class CIRGate(BaseTransform, torch.nn.Module):
    r"""A learned weighting of edges. After :meth:`fit`, it is a transform that writes
    final weights to :obj:`edge_weight`, for :class:`PathScore` with
    :obj:`normalize=False`. The edge :math:`j \to u` gets

    .. math::
        w_{uj} = \frac{g(\mathbf{z}_{uj})}{\sqrt{d_u d_j}},

    where :math:`g > 0` is a small network with an output for each direction.
    :math:`\mathbf{z}` holds the edge's :class:`AddCIRFeatures`, which leave the edge
    itself out, and the degrees of its ends and of their neighbours. No weight belongs
    to a node, so a fitted gate can weight a graph that has grown since.

    .. warning::
        :meth:`fit` learns weights for paths, and they make embeddings worse. To gate
        the embeddings of a :class:`CAGCN`, pass a new gate to :class:`Trainer`.

    Args:
        features (str, optional): :obj:`"cir"`, or :obj:`"degree"` for the control,
            which sees only the degrees. (default: :obj:`"cir"`)
        seed (int, optional): Decides the held-out edges and the first weights.
            (default: :obj:`0`)
        edge_type ((str, str, str), optional): The relation from users to items, if
            the graph has several. (default: :obj:`None`)
        progress (bool, optional): Whether long runs show a progress bar.
            (default: :obj:`False`)
    """

    homogeneous: Tensor  # Whether it was fitted on a graph with one kind of node.

    def __init__(
        self,
        features: str = "cir",
        seed: int = 0,
        edge_type: EdgeType | None = None,
        *,
        progress: bool = False,
    ) -> None:
        check_choice("features", features, tuple(INPUTS))
        check_integer("seed", seed, minimum=0)
        torch.nn.Module.__init__(self)
        self.features, self.seed = features, int(seed)
        self.edge_type, self.progress = edge_type, progress
        self.network = GateNetwork(len(INPUTS[features]))
        self.register_buffer("homogeneous", torch.tensor(False))

    @classmethod
    def from_state_dict(cls, state_dict: dict[str, Tensor]) -> Self:
        """A gate with the features and the weights of :obj:`state_dict`."""
        is_control = len(state_dict["network.mean"]) == len(INPUTS["degree"])
        gate = cls("degree" if is_control else "cir")
        gate.load_state_dict(state_dict)
        return gate

    def fit(self, data: Data | HeteroData) -> Self:
        """Learns weights whose paths find edges that it holds out of :obj:`data`.

        It reads only the edges, and neither labels nor weights. Pass the training
        graph, with each edge in both directions.
        """
        with torch.inference_mode(False), torch.no_grad():
            edges, _ = self.edges_of(data)
            network = GateNetwork(len(INPUTS[self.features]))
            fit_to_paths(network, edges, self.features, self.seed, self.progress)
            self.network = network
            self.homogeneous = network.bound.new_tensor(edges.homogeneous).bool()
        return self

    def forward(self, data: Data | HeteroData) -> Data | HeteroData:
        edges, directions = self.edges_of(data)
        weights = self.factors(edges) * edges.degree_weights()[:, None]
        if any(has_weights(each.store) for each in directions):
            warn(
                "Overwriting 'edge_weight', which the gate does not read; to keep it, "
                "move it to another attribute"
            )
        for store, size, pair, column in directions:
            # The copies of a repeated edge share its weight.
            weight = weights[pair, column] / pair.bincount()[pair]
            weight = weight.to(torch.get_default_dtype())
            set_weights(store, weight, size, add_copies=True)
        return data

    def factors(self, edges: Edges) -> Tensor:
        """For each distinct pair, the factors into its item and into its user.

        :meta private:
        """
        network, device = self.network, edges.pairs.col.device
        if not network.is_fitted:
            raise InputError("The gate is not fitted; call 'fit' on the training graph")
        if edges.homogeneous != bool(self.homogeneous):
            kinds = {True: "one kind of node", False: "users and items"}
            raise InputError(
                f"The gate was fitted on a graph of {kinds[bool(self.homogeneous)]}, "
                f"and this one has {kinds[edges.homogeneous]}; fit another gate on it"
            )
        if network.mean.device != device:
            network = copy.deepcopy(network).to(device)
        return network(edges.inputs(self.features, self.progress))

    def edges_of(self, data: Data | HeteroData) -> tuple[Edges, list[Direction]]:
        """The distinct pairs of ``data``, and the relations that hold them.

        :meta private:
        """
        check_one_graph(data, "gate")
        key = None if isinstance(data, Data) else interaction_type(data, self.edge_type)
        store, edges, size, homogeneous, reverse, mirrored = checked_relation(data, key)
        pairs, pair = Csr.from_edges(edges, size)
        directions = [Direction(store, size, pair, INTO_ITEMS)]
        if not homogeneous:
            if reverse is None:
                raise InputError(
                    f"{key} has no reverse relation, so nothing would reach the users; "
                    "apply 'T.ToUndirected()' before the gate"
                )
            back = Direction(data[reverse], size[::-1], pair[mirrored], INTO_USERS)
            directions.append(back)
        return Edges(pairs, homogeneous), directions

    def __repr__(self) -> str:
        # PyG compares this text to tell whether a processed data set is out of date.
        weights = torch.cat([t.flatten() for t in self.network.state_dict().values()])
        fitted = f", weights={describe(weights)}" if self.network.is_fitted else ""
        return (
            f"{self.__class__.__name__}(features={self.features!r}, seed={self.seed}, "
            f"edge_type={self.edge_type}{fitted})"
        )
