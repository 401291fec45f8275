"""Keeping text in CSV from running as a spreadsheet's formula, and getting it back."""

import re

import pyarrow as pa
import pyarrow.compute as pc

_MARKED = r"'*\s*[=+\-@\t\r]"
_ESCAPED = rf"^'({_MARKED})"
_NUMBER = r"^[+-]\d+(\.\d+)?$"
_SIGNED_WORD = r"^[+-][\pN-]*[\pL_][\pL\pN_.-]*$"  # It has no function or operator.


def escape_cells(cells: pa.Array, words_too: bool) -> pa.Array:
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
    if not pc.starts_with(cells, "'").true_count:
        return cells
    return pc.replace_substring_regex(cells, _ESCAPED, r"\1", max_replacements=1)


def unescape(cell: str) -> str:
    return re.sub(_ESCAPED, r"\1", cell) if cell[:1] == "'" else cell
