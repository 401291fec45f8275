"""The training pairs and the held-out pairs of a split."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.ops.csr import check_edge_index
from torch_geometric_cagcn.ops.keys import find_keys
from torch_geometric_cagcn.utils.labels import positive_pairs
from torch_geometric_cagcn.utils.relations import EdgeType, interaction_type
from torch_geometric_cagcn.utils.stores import edges_of, has_matrix
from torch_geometric_cagcn.utils.undirected import checked_pairs, undirected_graph


class GroundTruth:
    """The distinct held-out pairs of a split; with ``exclude_seen``, the unseen ones.

    A pair is stored as the key ``user * num_items + item``. ``keys`` is sorted, and
    ``user`` and ``item`` follow its order. In a ``Data``, which must be undirected,
    each node is both a user and an item, and an edge is a pair for each of its ends.
    """

    def __init__(
        self,
        data: Data | HeteroData,
        edge_type: EdgeType | None = None,
        exclude_seen: bool = True,
    ) -> None:
        self.exclude_seen = exclude_seen
        self.is_homogeneous = isinstance(data, Data)
        self.device = torch.device("cpu")  # Where a link predictor gets its pairs.
        if self.is_homogeneous:
            self.device = edges_of(data).device
            seen, held_out, size = _undirected_pairs(data)
        else:
            seen, held_out, size = _bipartite_pairs(data, edge_type)
        self.num_users, self.num_items = size
        self._seen, self._seen_keys = seen, self.key(*seen)

        keys = _sorted_set(self.key(*held_out))
        is_target = torch.ones_like(keys, dtype=torch.bool)
        if exclude_seen:
            position, is_held_out = find_keys(keys, self._seen_keys)
            is_target[position[is_held_out]] = False
        self.keys = keys[is_target]
        self.num_also_seen = len(keys) - len(self.keys)
        if len(self.keys) == 0:
            raise InputError(
                "The test data holds no pair that is not also in the training data; "
                "score on interactions that the model has not seen"
                if len(keys)
                else "The test data holds no pair to score against; hold some out"
            )
        self.user = self.keys // self.num_items
        self.item = self.keys - self.user * self.num_items
        self.test_degree = self.user.bincount(minlength=self.num_users)

    def key(self, user: Tensor, item: Tensor) -> Tensor:
        return user * self.num_items + item

    @cached_property
    def seen_keys(self) -> Tensor:
        return _sorted_set(self._seen_keys)

    @cached_property
    def train_degree(self) -> Tensor:
        return (self.seen_keys // self.num_items).bincount(minlength=self.num_users)

    @cached_property
    def num_candidates(self) -> Tensor:
        """How many items each user's list is chosen from."""
        count = self.num_items - 1 if self.is_homogeneous else self.num_items
        if self.exclude_seen:
            return count - self.train_degree
        return torch.full((self.num_users,), count)

    @cached_property
    def hidden_keys(self) -> Tensor:
        """The sorted keys of the pairs that are not candidates."""
        keys = self.seen_keys if self.exclude_seen else self.seen_keys[:0]
        if not self.is_homogeneous:
            return keys
        nodes = torch.arange(self.num_users)
        return torch.cat([keys, self.key(nodes, nodes)]).sort().values

    @cached_property
    def popularity(self) -> Tensor:
        return (self.seen_keys % self.num_items).bincount(minlength=self.num_items)

    def counts(self) -> dict[str, int]:
        """Counts the nodes that only test pairs have, and the pairs in both parts."""
        users, items = self._seen
        is_new_user = users.bincount(minlength=self.num_users) == 0
        is_new_item = items.bincount(minlength=self.num_items) == 0
        is_tested_item = self.item.bincount(minlength=self.num_items) > 0
        return {
            "test_only_users": int((is_new_user & (self.test_degree > 0)).sum()),
            "test_only_items": int((is_new_item & is_tested_item).sum()),
            "pairs_in_train_and_test": self.num_also_seen,
        }


def _bipartite_pairs(
    data: HeteroData, edge_type: EdgeType | None
) -> tuple[Tensor, Tensor, tuple[int, int]]:
    """The seen and the held-out pairs, on the CPU, and the size of the graph."""
    edge_type = interaction_type(data, edge_type)
    store = data[edge_type]
    held_out = _held_out_pairs(store, str(edge_type))
    has_edges = "edge_index" in store or has_matrix(store)
    seen = edges_of(store) if has_edges else held_out[:, :0]
    size = _num_nodes(data, edge_type[0]), _num_nodes(data, edge_type[2])
    seen, held_out = (torch.as_tensor(pairs).cpu().long() for pairs in (seen, held_out))
    check_edge_index(seen, size)
    check_edge_index(held_out, size, "edge_label_index")
    return seen, held_out, size


def _undirected_pairs(data: Data) -> tuple[Tensor, Tensor, tuple[int, int]]:
    """The same, with each edge in both directions and without self-loops."""
    graph, held_out = undirected_graph(data), _held_out_pairs(data, "The graph")
    held_out = checked_pairs("edge_label_index", held_out, graph.num_rows)
    held_out = held_out[:, held_out[0] != held_out[1]]
    held_out = torch.cat([held_out, held_out.flip(0)], dim=1)
    seen = torch.stack([graph.row, graph.col.long()])
    return seen, held_out, (graph.num_rows, graph.num_rows)


def _held_out_pairs(store: Any, owner: str) -> Tensor:
    pairs = positive_pairs(store)
    if pairs is None:
        raise InputError(
            f"{owner} has no 'edge_label_index' to score against; pass the validation "
            "or test part of a split such as 'RandomLinkSplit'"
        )
    return pairs


def _sorted_set(keys: Tensor) -> Tensor:
    return keys if (keys[1:] > keys[:-1]).all() else keys.unique()


def _num_nodes(data: HeteroData, node_type: str) -> int:
    count = data[node_type].num_nodes if node_type in data.node_types else None
    if count is None:
        raise InputError(f"Set data[{node_type!r}].num_nodes; the graph does not say")
    return int(count)
