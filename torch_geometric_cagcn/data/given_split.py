"""The split whose held-out pairs come from elsewhere, such as a test file."""

import hashlib

import numpy as np
import torch
from torch import Tensor

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.pairs import distinct, is_among
from torch_geometric_cagcn.data.split_base import (
    TEST,
    TRAIN,
    VAL,
    Pairs,
    Split,
    checked_keys,
)
from torch_geometric_cagcn.data.splits import RandomUserSplit
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.relations import EdgeType


class GivenSplit(Split):
    r"""Holds out the given pairs, and returns :obj:`(train, val, test)`. The graph need
    not contain them; those that it does contain are removed from it. A pair given for
    both validation and test goes to test.

    Args:
        test_edge_index (torch.Tensor): The test pairs.
        val_edge_index (torch.Tensor, optional): The validation pairs.
            (default: :obj:`None`)
        num_val (float, optional): Without :obj:`val_edge_index`, the share of each
            user's other items to draw for validation. (default: :obj:`0.0`)
        seed (int, optional): Decides that draw. (default: :obj:`0`)
        edge_type (tuple, optional): The relation from users to items, if the graph
            has several. (default: :obj:`None`)
    """

    def __init__(
        self,
        test_edge_index: Tensor | np.ndarray,
        val_edge_index: Tensor | np.ndarray | None = None,
        num_val: float = 0.0,
        seed: int = 0,
        edge_type: EdgeType | None = None,
    ) -> None:
        if val_edge_index is not None and num_val:
            raise InputError(
                f"Pass either 'val_edge_index' or {argument('num_val')}, not both"
            )
        if val_edge_index is None:
            val_edge_index = torch.empty(2, 0, dtype=torch.long)
        self.test_edge_index = torch.as_tensor(test_edge_index)
        self.val_edge_index = torch.as_tensor(val_edge_index)
        self.draw = RandomUserSplit(num_val, 0.0, seed)
        self.edge_type = edge_type

    def divide(self, pairs: Pairs) -> tuple[Pairs, np.ndarray]:
        """:meta private:"""
        size = pairs.num_users, pairs.num_items
        test = distinct(checked_keys("test_edge_index", self.test_edge_index, *size))
        val = distinct(checked_keys("val_edge_index", self.val_edge_index, *size))
        pairs = pairs.including(np.concatenate([val, test]))

        part = np.where(is_among(pairs.keys, val), VAL, TRAIN)
        part[is_among(pairs.keys, test)] = TEST
        if self.draw.num_val:
            rest = part == TRAIN
            part[rest] = self.draw.divide(pairs.select(rest))[1]
        return pairs, part

    def __repr__(self) -> str:
        # PyG compares this text to notice that a cached `pre_transform` is stale.
        given = self.test_edge_index, self.val_edge_index
        digest = hashlib.sha256(b"|".join(e.cpu().numpy().tobytes() for e in given))
        relation = "" if self.edge_type is None else f", edge_type={self.edge_type}"
        return (
            f"GivenSplit(pairs={digest.hexdigest()[:8]}, "
            f"num_val={self.draw.num_val}, seed={self.draw.seed}{relation})"
        )
