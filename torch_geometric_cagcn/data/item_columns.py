"""The two kinds of column in a catalogue: numbers, and text."""

import pandas as pd


def is_number_column(column: pd.Series) -> bool:
    return column.dtype.kind == "f"


def as_text(column: pd.Series) -> pd.Series:
    """An empty cell is an empty text, and a whole number has no point."""
    texts = column.astype("string").fillna("")
    if is_number_column(column):
        texts = texts.str.removesuffix(".0")
    return texts
