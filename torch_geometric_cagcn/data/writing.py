"""Writing CSV, with text that a spreadsheet would run as a formula escaped."""

import io
import os
import re
from collections.abc import Iterator
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from torch_geometric_cagcn.storage.files import atomic_path

BATCH_ROWS = 1 << 18
_MARKED = r"'*\s*[=+\-@\t\r]"
_ESCAPED = rf"^'({_MARKED})"
_NUMBER = r"^[+-]\d+(\.\d+)?$"
_SIGNED_WORD = r"^[+-][\pN-]*[\pL_][\pL\pN_.-]*$"  # It has no function or operator.


def write_csv(
    frame: pd.DataFrame,
    file: str | os.PathLike[str] | IO[Any],
    spreadsheet_safe: bool = False,
    header: bool = True,
) -> None:
    r"""Writes a frame, without its index, as UTF-8 CSV.

    Text that a spreadsheet would run, such as ``=1+1``, gets a leading ``'``, which the
    package's readers remove.

    Args:
        frame (pandas.DataFrame): The rows.
        file: An open file, or a path, which is replaced only once all is written.
        spreadsheet_safe (bool, optional): Also escapes signed words such as ``-Ab_c``,
            which run nothing but show as an error. A column ``title`` always gets that.
            (default: :obj:`False`)
        header (bool, optional): Writes the column names. (default: :obj:`True`)
    """
    blocks = _blocks(frame, spreadsheet_safe, header)
    if isinstance(file, str | os.PathLike):
        with atomic_path(file) as scratch, scratch.open("wb") as opened:
            opened.writelines(text.encode() for text in blocks)
    else:
        is_binary = isinstance(file, io.RawIOBase | io.BufferedIOBase)
        is_binary |= "b" in str(getattr(file, "mode", ""))  # A wrapper around one.
        for text in blocks:
            file.write(text.encode() if is_binary else text)


def _blocks(frame: pd.DataFrame, spreadsheet_safe: bool, header: bool) -> Iterator[str]:
    """Arrow's own writer would put quotes around every id."""
    if header:
        names = _cells(pd.Series(list(map(str, frame.columns))), spreadsheet_safe)
        yield ",".join(names.to_pylist()) + "\n"
    for start in range(0, len(frame), BATCH_ROWS):
        part = frame.iloc[start : start + BATCH_ROWS]
        cells = [_cells(column, spreadsheet_safe) for _, column in part.items()]
        rows = pc.binary_join_element_wise(*cells, ",", null_handling="replace")
        as_list = pa.ListArray.from_arrays([0, len(rows)], rows)
        yield pc.binary_join(as_list, "\n")[0].as_py() + "\n"


def _cells(column: pd.Series, spreadsheet_safe: bool) -> pa.Array:
    if column.dtype == object:
        column = column.astype("string")
    cells = pa.table({"cells": column})["cells"].combine_chunks().cast(pa.string())
    if column.dtype.kind in "biuf":
        return cells
    cells = _escape_cells(cells, words_too=spreadsheet_safe or column.name == "title")
    needs_quotes = pc.match_substring_regex(cells, r'[",\r\n]')
    if not pc.any(needs_quotes).as_py():
        return cells
    doubled = pc.replace_substring(cells, '"', '""')
    quoted = pc.binary_join_element_wise('"', doubled, '"', "")
    return pc.if_else(needs_quotes, quoted, cells)


def _escape_cells(cells: pa.Array, words_too: bool) -> pa.Array:
    """Puts ``'`` before each formula. A signed number never gets one, and a signed
    word such as ``-Ab_c`` only with ``words_too``.
    """
    is_formula = pc.match_substring_regex(cells, f"^{_MARKED}")
    if not pc.any(is_formula).as_py():
        return cells
    harmless = _NUMBER if words_too else f"{_NUMBER}|{_SIGNED_WORD}"
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(cells, harmless))
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", cells, ""), cells)


def unescape_cells(cells: pa.Array) -> pa.Array:
    """Removes the ``'`` that :func:`write_csv` puts before a formula."""
    if not pc.starts_with(cells, "'").true_count:
        return cells
    return pc.replace_substring_regex(cells, _ESCAPED, r"\1", max_replacements=1)


def unescape(cell: str) -> str:
    return re.sub(_ESCAPED, r"\1", cell) if cell[:1] == "'" else cell
