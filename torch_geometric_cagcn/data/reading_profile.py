"""How a source was read, kept so that later files can be read alike."""

import math
from dataclasses import dataclass, fields
from typing import Any

FORMAT_NAMES = "table", "lists", "counted-lists"
TIME_KINDS = "dates", "numbers"


@dataclass(frozen=True)
class ReadingProfile:
    r"""How a source was read, whether that was given or found. Pass it to
    :func:`read_interactions` as :obj:`like`. Its fields can be saved as JSON.

    Args:
        user_column (str or int, optional): A name or, if the source had no names, a
            position counted from 1. So are the other four columns.
        num_columns (int, optional): The width of a source without names.
        format (str, optional): For text, :obj:`"table"`, :obj:`"lists"` or
            :obj:`"counted-lists"`.
        separator (str, optional): What stood between the cells of text.
        header (bool, optional): Whether text started with labels.
        encoding (str, optional): The encoding of text.
        time_format (str, optional): How dates were written, unless as in ISO 8601.
        time_kind (str, optional): :obj:`"dates"`, :obj:`"numbers"` or, if no times
            were used, :obj:`None`.
        min_rating (float, optional): The least rating that was kept.
        events (tuple, optional): The kinds of event that were kept.
    """

    user_column: str | int | None = None
    item_column: str | int | None = None
    rating_column: str | int | None = None
    time_column: str | int | None = None
    event_column: str | int | None = None
    num_columns: int | None = None
    format: str | None = None
    separator: str | None = None
    header: bool | None = None
    encoding: str | None = None
    time_format: str | None = None
    time_kind: str | None = None
    min_rating: float | None = None
    events: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.events, list):  # JSON has no tuples.
            object.__setattr__(self, "events", tuple(self.events))
        for field in fields(self):
            value = getattr(self, field.name)
            if value is not None and not _is_valid(field.name, value):
                raise ValueError(
                    f"A reading profile's '{field.name}' cannot be {value!r}"
                )

    def column(self, role: str) -> str | int | None:
        r"""The column of a role, such as :obj:`"user"`.

        :meta private:
        """
        return getattr(self, f"{role}_column", None)


def _is_valid(name: str, value: Any) -> bool:
    is_count = type(value) is int and value >= 1
    if name.endswith("_column"):
        return is_count or isinstance(value, str)
    if name == "num_columns":
        return is_count
    if name == "format":
        return value in FORMAT_NAMES
    if name == "time_kind":
        return value in TIME_KINDS
    if name == "header":
        return isinstance(value, bool)
    if name == "min_rating":
        return type(value) in (int, float) and math.isfinite(value)
    if name == "events":
        return isinstance(value, tuple) and all(isinstance(e, str) for e in value)
    return isinstance(value, str)
