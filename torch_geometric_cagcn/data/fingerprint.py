"""Telling whether two inputs hold the same, wherever they came from."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from torch_geometric_cagcn.data.fold import Fold
from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.signals import Signals


def fingerprint(*data: Any) -> str:
    """A hash of interactions, logs, folds, titles, tensors, arrays or texts."""
    digest = hashlib.sha256()
    for array in _arrays_in(*data):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]


def _arrays_in(*data: Any) -> Iterator[Any]:
    for each in data:
        if isinstance(each, Interactions):
            yield from _arrays_in(each.user_ids, each.item_ids, each.edge_index)
            yield from _arrays_in(each.time, each.last_time, each.count, each.signals)
        elif isinstance(each, Fold):
            yield from _arrays_in(each.past, each.future)
        elif isinstance(each, Log):
            yield np.array(each.size)
            yield from _arrays_in(each.pairs.ptr, each.pairs.col)
            yield from _arrays_in(each.row_ptr, each.time, each.signals)
        elif isinstance(each, Signals):
            yield from _arrays_in(repr(each.meaning), each.value, each.event)
        elif isinstance(each, pd.Series | pd.Index | pd.DataFrame):
            yield pd.util.hash_pandas_object(each)
        elif isinstance(each, Tensor):
            yield each.cpu().numpy()
        elif isinstance(each, str):
            yield np.frombuffer(each.encode(), np.uint8)
        elif each is not None:
            yield each
