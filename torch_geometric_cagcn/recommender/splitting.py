"""From what the user gave to the graphs of a job."""

from dataclasses import replace

import numpy as np
import torch
from torch_geometric.data import HeteroData
from torch_geometric.transforms import BaseTransform

from torch_geometric_cagcn.data import (
    GivenSplit,
    Interactions,
    LeaveLastOutSplit,
    RandomUserSplit,
    TemporalSplit,
    align,
)
from torch_geometric_cagcn.data.pairs import is_among, pair_keys
from torch_geometric_cagcn.errors import InputError, check_choice, check_number
from torch_geometric_cagcn.relations import USER_TO_ITEM
from torch_geometric_cagcn.training import Settings
from torch_geometric_cagcn.training.job import Splits

SPLITS = ("random", "time", "last", "order")


def make_splits(
    train: Interactions,
    val: Interactions | None,
    test: Interactions | None,
    split: str,
    test_size: float,
    settings: Settings,
) -> tuple[Splits, Interactions, Interactions]:
    """The graphs, the ids that the model knows, and those of the test graph."""
    check_choice("split", split, SPLITS)
    check_number("test_size", test_size)
    if test is None and (val is not None and test_size):
        raise InputError("With a validation file, pass --test too, or --test-size 0")
    if settings.protocol == "published":
        if test is None:
            raise InputError("The published protocol needs a test file; pass --test")
        train, test = align(train, test)
        graph = labelled(train, test)
        return Splits(graph, graph, graph), train, train

    if val is None:
        transform = _transform(split, settings, test_size if test is None else 0)
    else:
        train, val = align(train, val)
        transform = GivenSplit(np.empty((2, 0), np.int64), val.edge_index)
    everything = train.to_data()
    _, held_out, known = transform(everything)
    if test is not None:
        merged = replace(
            train, edge_index=known[USER_TO_ITEM].edge_index.numpy(), time=None
        )
        named, test = align(merged, test)
        return Splits(held_out, known, labelled(named, test)), train, named
    if not test_size:
        return Splits(held_out, known), train, train
    if not known[USER_TO_ITEM].edge_label_index.numel():
        raise InputError(
            f"The interactions ({train.num_edges:,}) are too few to hold out a test "
            "slice, since each user keeps one to train on; add data, or pass "
            "--test-size 0"
        )
    return Splits(held_out, known, known, everything), train, train


def labelled(seen: Interactions, held_out: Interactions) -> HeteroData:
    """The graph of ``seen``, with the aligned ``held_out`` as its labels."""
    tested, known = (
        pair_keys(each.edge_index[0], each.edge_index[1], seen.num_items)
        for each in (held_out, seen)
    )
    if is_among(tested, known).all():
        raise InputError(
            "Every test pair is in the training data too; test on interactions that "
            "the model has not seen"
        )
    data = seen.to_data()
    data[USER_TO_ITEM].edge_label_index = torch.tensor(held_out.edge_index)
    return data


def _transform(split: str, settings: Settings, test_size: float) -> BaseTransform:
    if split == "random":
        return RandomUserSplit(settings.num_val, test_size, settings.seed)
    if split == "time":
        return TemporalSplit(settings.num_val, test_size)
    if split == "order":
        return LeaveLastOutSplit(float(settings.num_val), test_size, settings.seed)
    return LeaveLastOutSplit(
        int(settings.num_val > 0), int(test_size > 0), settings.seed
    )
