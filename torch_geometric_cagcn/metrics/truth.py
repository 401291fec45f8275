"""The training pairs and the held-out pairs of a split."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.ops.csr import (
    check_edge_index,
    check_index,
    check_pair_shape,
)
from torch_geometric_cagcn.ops.keys import find_keys
from torch_geometric_cagcn.utils.labels import positive_pairs
from torch_geometric_cagcn.utils.link_graph import LinkRelation, check_reverses
from torch_geometric_cagcn.utils.possible_pairs import PossiblePairs
from torch_geometric_cagcn.utils.relations import EdgeType, is_undirected
from torch_geometric_cagcn.utils.stores import edges_of, has_matrix


class GroundTruth:
    """The distinct held-out pairs of a split; with ``exclude_seen``, the unseen ones.

    A pair is stored as the key ``user * num_items + item``. ``keys`` is sorted, and
    ``user`` and ``item`` follow its order. Within one type of node, each is both a
    user and an item, and an undirected edge is a pair for each of its ends.

    With ``users``, only their pairs are kept, so that a batch needs no sort of all.
    """

    def __init__(
        self,
        data: Data | HeteroData,
        edge_type: EdgeType | None = None,
        exclude_seen: bool = True,
        directed: bool = False,
        users: Tensor | None = None,
    ) -> None:
        self.exclude_seen, self._data = exclude_seen, data
        self.relation = relation = LinkRelation.of(data, edge_type)
        self.is_homogeneous = not relation.has_two_types
        self.num_users, self.num_items = relation.size
        seen, held_out = _seen_and_held_out(data, relation)
        self.device = seen.device  # Where a link predictor gets its pairs.
        seen, held_out = seen.cpu().long(), held_out.cpu().long()
        self.directed = directed or (
            self.is_homogeneous
            and isinstance(data, HeteroData)
            and not is_undirected(edges_of(relation.store(data)), relation.size)
        )
        self._seen, self._held_out = seen, held_out
        self.is_undirected = self.is_homogeneous and not self.directed
        if users is not None:
            check_index("src_index", users, self.num_users)
            is_kept = np.zeros(self.num_users, bool)
            is_kept[users.numpy()] = True
            seen, held_out = (
                _at(is_kept, each, self.is_undirected) for each in (seen, held_out)
            )
        check_edge_index(seen, relation.size)
        check_edge_index(held_out, relation.size, "edge_label_index")
        if self.is_undirected:
            check_reverses(seen, relation.size)
            held_out = torch.cat([held_out, held_out.flip(0)], dim=1)
        if self.is_homogeneous:
            seen, held_out = (each[:, each[0] != each[1]] for each in (seen, held_out))
        self._seen_keys = self.key(*seen)

        keys = _sorted_set(self.key(*held_out))
        is_target = torch.ones_like(keys, dtype=torch.bool)
        if exclude_seen:
            position, is_held_out = find_keys(keys, self._seen_keys)
            is_target[position[is_held_out]] = False
        self.keys = keys[is_target]
        self.num_also_seen = len(keys) - len(self.keys)
        if len(self.keys) == 0 and (users is None or not self._held_out.numel()):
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
        count = self._possible.num_partners()[: self.num_users]
        return count - self.train_degree if self.exclude_seen else count

    def by_group(self, users: Tensor) -> Iterator[tuple[Tensor, Tensor | None]]:
        """The positions of those ``users`` who share their possible items, and those
        items, with ``None`` for all.
        """
        for positions, nodes in self._possible.by_group(users):
            if nodes is None or len(nodes) == self.num_items:
                yield positions, None
            else:
                yield positions, nodes - self.relation.offset

    @cached_property
    def _possible(self) -> PossiblePairs:
        known = torch.cat([self._seen, self._held_out], dim=1)
        check_edge_index(known, self.relation.size)
        known[1] += self.relation.offset
        return self.relation.possible_pairs(self._data, known, self.directed)

    @cached_property
    def hidden_keys(self) -> Tensor:
        """The sorted keys of the possible pairs that are not candidates."""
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
        users = self._seen_keys // self.num_items
        items = self._seen_keys % self.num_items
        is_new_user = users.bincount(minlength=self.num_users) == 0
        is_new_item = items.bincount(minlength=self.num_items) == 0
        is_tested_item = self.item.bincount(minlength=self.num_items) > 0
        return {
            "test_only_users": int((is_new_user & (self.test_degree > 0)).sum()),
            "test_only_items": int((is_new_item & is_tested_item).sum()),
            "pairs_in_train_and_test": self.num_also_seen,
        }


def _seen_and_held_out(
    data: Data | HeteroData, relation: LinkRelation
) -> tuple[Tensor, Tensor]:
    store = relation.store(data)
    held_out = positive_pairs(store)
    if held_out is None:
        raise InputError(
            f"{relation.edge_type or 'The graph'} has no 'edge_label_index' to score "
            "against; pass the validation or test part of a split such as "
            "'RandomLinkSplit'"
        )
    for kind in (relation.edge_type or ())[::2]:
        if kind not in data.node_types or data[kind].num_nodes is None:
            raise InputError(f"Set data[{kind!r}].num_nodes; the graph does not say")
    has_edges = "edge_index" in store or has_matrix(store)
    seen = torch.as_tensor(edges_of(store) if has_edges else held_out[:, :0])
    check_pair_shape("edge_index", seen)
    check_pair_shape("edge_label_index", held_out)
    return seen, held_out


def _at(is_kept: np.ndarray, pairs: Tensor, at_either_end: bool) -> Tensor:
    """The pairs whose source is kept. One out of range goes with the nearest node."""
    kept, ends = np.flatnonzero(is_kept), pairs.numpy()[: 1 + at_either_end]
    is_run = len(kept) and kept[-1] - kept[0] == len(kept) - 1
    if is_run and not (
        is_kept[0] or is_kept[-1]
    ):  # Comparing is faster than a look-up.
        is_own = (ends >= kept[0]) & (ends <= kept[-1])
    else:
        is_own = is_kept.take(ends, mode="clip")
    is_own = is_own[0] | is_own[1] if at_either_end else is_own[0]
    return torch.from_numpy(pairs.numpy().take(is_own.nonzero()[0], axis=1))


def _sorted_set(keys: Tensor) -> Tensor:
    return keys if (keys[1:] > keys[:-1]).all() else keys.unique()
