"""``novelty`` for the lists of any system, in their own ids."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from torch_geometric_cagcn.analysis.auditing.lists import padded
from torch_geometric_cagcn.analysis.auditing.tables import entries_of_table
from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data import (
    Interactions,
    match_ids,
    read_interactions,
    read_ranked_lists,
)
from torch_geometric_cagcn.errors import InputError, check_integer
from torch_geometric_cagcn.ops.novelty import favour_novel, novelty_depth


def reorder(recs: Any, train: Any, novelty: float, k: int = 20) -> pd.DataFrame:
    """Moves lists toward less popular items, by :func:`ops.favour_novel`.

    Returns the columns ``user``, ``item``, ``rank`` and ``score``.

    Args:
        recs (path or DataFrame): Lists as :func:`audit` takes them. Each one's best
            200 items, or ``10 * k`` if that is more, are the candidates.
        train (path, DataFrame or Interactions): What gives the items' popularity.
        novelty (float): 0 keeps the order. An audit suggests a value.
        k (int): The length of the new lists. (default: ``20``)
    """
    check_integer("k", k)
    seen = train if isinstance(train, Interactions) else read_interactions(train)
    table = read_ranked_lists(recs)
    user_ids, item_ids = table["user"].cat.categories, table["item"].cat.categories
    position = match_ids(seen.item_ids, item_ids)
    if (position < 0).all():
        raise InputError(
            f"No item of {argument('recs')} is in {argument('train')}: the first has "
            f"ids such as {item_ids[:3].tolist()}, the second "
            f"{seen.item_ids[:3].tolist()}"
        )
    counts = np.bincount(seen.edge_index[1], minlength=seen.num_items)
    popularity = torch.from_numpy(np.where(position < 0, 0, counts[position]))

    entries = entries_of_table(table, user_ids, item_ids)
    is_first = ~pd.DataFrame({"u": entries.user, "i": entries.item}).duplicated()
    length = np.bincount(entries.user[is_first], minlength=len(user_ids))
    depth = min(novelty_depth(k), length.max())
    lists = padded(entries.item[is_first], np.cumsum(length) - length, length, depth)
    items, scores = (t.numpy() for t in favour_novel(lists, popularity, novelty, k))
    row, place = np.nonzero(items >= 0)
    return pd.DataFrame(
        {
            "user": user_ids[row],
            "item": item_ids[items[row, place]],
            "rank": place + 1,
            "score": scores[row, place],
        }
    )
