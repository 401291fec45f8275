"""Reading the files that follow a fit as the fit read its own."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from torch_geometric_cagcn import data
from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.reading_profile import ReadingProfile


def no_rows(left_out: Interactions | None = None) -> Interactions:
    nothing = pd.Index([], dtype="str")
    return Interactions(nothing, nothing, np.empty((2, 0), np.int64), left_out=left_out)


def read_update(
    source: Any, like: ReadingProfile | None, **reading: Any
) -> Interactions:
    """There may be no rows, as on a quiet day."""
    from torch_geometric_cagcn.data.readers.scanning import NoRowsError

    _drop_k_core(reading)
    if source is None:
        return no_rows()
    try:
        return data.read_interactions(source, like=like or ReadingProfile(), **reading)
    except NoRowsError as error:
        warnings.warn(f"{error}. Nothing is added", stacklevel=3)
        return no_rows(error.left_out)


def read_test(source: Any, **reading: Any) -> Interactions:
    """There may be no rows, as on a quiet day."""
    from torch_geometric_cagcn.data.readers.scanning import NoRowsError

    try:
        return data.read_held_out(source, **reading)
    except NoRowsError:
        return no_rows()


def read_histories(
    source: Any, like: ReadingProfile | None, **reading: Any
) -> Interactions:
    """Sessions, or the latest rows of known users. There may be none."""
    from torch_geometric_cagcn.data.readers.columns import UnclearColumnsError
    from torch_geometric_cagcn.data.readers.scanning import NoRowsError

    _drop_k_core(reading)
    # Clicks seldom have ratings, so only a filter that is asked for needs its column.
    has_flags = reading.keys() - {"encoding"}
    read = data.read_interactions if has_flags else data.read_held_out
    try:
        return read(source, like=like, **reading)
    except NoRowsError as error:
        return no_rows(error.left_out)
    except UnclearColumnsError as error:
        if any(name.endswith("_column") for name in reading):
            raise
        cure = "Give it just the columns 'user', 'item' and perhaps 'time'"
        raise error.advising(cure) from None


def read_pairs(
    source: Any, like: ReadingProfile | None, encoding: str | None = None
) -> Interactions:
    """Those of a rule, which count whatever their ratings and events are."""
    if like is not None:
        like = replace(like, min_rating=None, events=None, time_kind=None)
    return read_histories(source, like, encoding=encoding)


def _drop_k_core(reading: dict[str, Any]) -> None:
    if reading.pop("k_core", None) is not None:
        warnings.warn(
            f"All rows are read, since {argument('k_core')} is for a whole log: a "
            "core of these rows alone would lose the users and items that the model "
            "knows",
            stacklevel=4,
        )
