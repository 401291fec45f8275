"""Writing CSV."""

import io
import os
import warnings
from collections.abc import Iterator
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from torch_geometric_cagcn.arguments import argument_with
from torch_geometric_cagcn.files import atomic_path

BATCH_ROWS = 1 << 18
FORMULA = r"^[=+\-@\t\r]"
SIGNED_NUMBER = r"^[+-]\d+(\.\d+)?$"


def write_csv(
    frame: pd.DataFrame,
    file: str | os.PathLike[str] | IO[Any],
    spreadsheet_safe: bool = False,
    header: bool = True,
) -> None:
    r"""Writes a frame, without its index, as UTF-8 CSV with ids as they are.

    Args:
        frame (pandas.DataFrame): The rows.
        file: An open file, or a path, which is replaced only once all is written.
        spreadsheet_safe (bool, optional): Puts ``'`` before text that a spreadsheet
            would run as a formula. Otherwise such text earns a warning, since a
            changed id joins with nothing. A column ``title`` is always made safe.
            (default: :obj:`False`)
        header (bool, optional): Writes the column names. (default: :obj:`True`)
    """
    encoder = _Encoder(spreadsheet_safe)
    if isinstance(file, str | os.PathLike):
        with atomic_path(file) as scratch, scratch.open("wb") as opened:
            opened.writelines(text.encode() for text in encoder.blocks(frame, header))
    else:
        is_binary = isinstance(file, io.RawIOBase | io.BufferedIOBase)
        is_binary |= "b" in str(getattr(file, "mode", ""))  # A wrapper around one.
        for text in encoder.blocks(frame, header):
            file.write(text.encode() if is_binary else text)
    if encoder.has_formula:
        # The same words each time, so that Python shows them once for many calls.
        warnings.warn(
            "Some text starts with =, +, - or @, which a spreadsheet would run as a "
            "formula. It was written as it is; "
            f"{argument_with('spreadsheet_safe', True)} escapes it",
            stacklevel=2,
        )


class _Encoder:
    """Arrow's own writer would put quotes around every id."""

    def __init__(self, spreadsheet_safe: bool) -> None:
        self.spreadsheet_safe = spreadsheet_safe
        self.has_formula = False

    def blocks(self, frame: pd.DataFrame, header: bool) -> Iterator[str]:
        if header:
            names = self._cells(pd.Series(list(map(str, frame.columns))))
            yield ",".join(names.to_pylist()) + "\n"
        for start in range(0, len(frame), BATCH_ROWS):
            part = frame.iloc[start : start + BATCH_ROWS]
            cells = [self._cells(column) for _, column in part.items()]
            rows = pc.binary_join_element_wise(*cells, ",", null_handling="replace")
            as_list = pa.ListArray.from_arrays([0, len(rows)], rows)
            yield pc.binary_join(as_list, "\n")[0].as_py() + "\n"

    def _cells(self, column: pd.Series) -> pa.Array:
        if column.dtype == object:
            column = column.astype("string")
        values = pa.table({"cells": column})["cells"].combine_chunks()
        cells = values.cast(pa.string())
        if column.dtype.kind in "biuf":
            return cells
        is_formula = pc.match_substring_regex(cells, FORMULA)
        if pc.any(is_formula).as_py():
            is_number = pc.match_substring_regex(cells, SIGNED_NUMBER)
            is_formula = pc.and_not(is_formula, is_number)
            if self.spreadsheet_safe or column.name == "title":
                escaped = pc.binary_join_element_wise("'", cells, "")
                cells = pc.if_else(is_formula, escaped, cells)
            else:
                self.has_formula |= pc.any(is_formula).as_py()
        needs_quotes = pc.match_substring_regex(cells, r'[",\r\n]')
        if not pc.any(needs_quotes).as_py():
            return cells
        doubled = pc.replace_substring(cells, '"', '""')
        quoted = pc.binary_join_element_wise('"', doubled, '"', "")
        return pc.if_else(needs_quotes, quoted, cells)
