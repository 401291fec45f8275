"""Telling whether two inputs hold the same, wherever they came from."""

import hashlib

import numpy as np
import pandas as pd

from torch_geometric_cagcn.data.interactions import Interactions


def fingerprint(data: Interactions | pd.Series) -> str:
    """A hash of titles, or of interactions with their ids, times and counts."""
    if isinstance(data, pd.Series):
        parts = [data]
    else:
        parts = [data.user_ids, data.item_ids, data.edge_index]
        parts += [data.time, data.last_time, data.count]
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, pd.Series | pd.Index):
            part = pd.util.hash_pandas_object(part)
        digest.update(b"" if part is None else np.ascontiguousarray(part).data)
    return digest.hexdigest()[:16]
