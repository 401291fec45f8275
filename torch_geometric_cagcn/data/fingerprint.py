"""Hashing the contents of inputs, wherever they came from."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from torch_geometric_cagcn.data.feedback import Feedback
from torch_geometric_cagcn.data.fold import Fold
from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.items import Items
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.profile import MEANING_FIELDS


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
            yield from _arrays_in(each.time, each.last_time, each.count, each.guests)
            if each.feedback:
                meaning = [getattr(each.profile, name) for name in MEANING_FIELDS]
                yield from each.feedback.values()
                yield from _arrays_in(repr((each.event_kinds, meaning)))
        elif isinstance(each, Fold):
            yield from _arrays_in(each.past, each.future)
        elif isinstance(each, Log):
            yield np.array(each.size)
            yield from _arrays_in(each.pairs.ptr, each.pairs.col)
            yield from _arrays_in(each.row_ptr, each.time, each.feedback)
        elif isinstance(each, Feedback):
            yield from _arrays_in(each.meaning.describe(), *each.columns.values())
        elif isinstance(each, Items):
            yield from _arrays_in(each.frame, repr(each.kinds))
        elif isinstance(each, pd.Series | pd.Index | pd.DataFrame):
            yield pd.util.hash_pandas_object(each)
        elif isinstance(each, Tensor):
            yield each.cpu().numpy()
        elif isinstance(each, str):
            yield np.frombuffer(each.encode(), np.uint8)
        elif each is not None:
            yield each
