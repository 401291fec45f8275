"""Guests' orders: a frame of each row's item, order and time, which may be NaN."""

import numpy as np
import pandas as pd
from torch import Tensor

from torch_geometric_cagcn.apps.recommender.catalogue import Catalogue
from torch_geometric_cagcn.data.feedback import Feedback, Meaning
from torch_geometric_cagcn.data.interactions import Interactions


def with_guests(
    old: pd.DataFrame | None,
    rows: Interactions | None,
    catalogue: Catalogue,
    meaning: Meaning,
) -> pd.DataFrame | None:
    """Adds those of the ``rows`` that are likes of the catalogue's items."""
    if rows is None or "order" not in meaning.columns:
        return old
    feedback = Feedback.of(rows, meaning)
    assert feedback is not None
    item = catalogue.find("item", rows.item_ids.tolist(), quiet=True)[rows.item]
    time = np.nan if rows.row_time is None else rows.row_time
    new = pd.DataFrame({"item": item, "order": rows.feedback["order"], "time": time})
    new = new[(item >= 0) & feedback.may_be_like].astype({"item": "int64"})
    both = pd.concat([old, new]).sort_values(["order", "item", "time"])
    return both.drop_duplicates(["order", "item"], ignore_index=True)


def of_items(guests: pd.DataFrame | None, items: Tensor) -> pd.DataFrame | None:
    """The rows of these items, which are numbered by their places."""
    if guests is None:
        return None
    place = pd.Index(items.numpy()).get_indexer(guests["item"])
    return guests.assign(item=place)[place >= 0]
