"""What is assumed about a source. Each field with a help text becomes a flag."""

import json
import math
import os
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.storage.files import atomic_path

Column = str | int | None  # A name, a position counted from 1, or "guess it".

ROLES = "user", "item", "rating", "quantity", "event", "time", "order"
ITEM_KINDS = "text", "label", "number", "vector", "available", "ignore"
UNITS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
ALL_EVENTS = "*"
# Later files may add kinds of event to these.
NEGATIVE_FIELDS = "negative_events", "refund_events"
FIELDS_OF_ROLE = {
    "rating": ("rating_range", "like_above", "unrated"),
    "event": ("refund_scope", "target_events", "browse_events", *NEGATIVE_FIELDS),
}
# These decide what counts as a like, so only a new fit can change them.
MEANING_FIELDS = "ratings", *FIELDS_OF_ROLE["rating"], *FIELDS_OF_ROLE["event"]
ITEM_FIELDS = "title_id_column", "title_column", "category_column", "item_columns"

_CHECKS: dict[str, Callable[[Any], bool]] = {
    "column": lambda value: (
        isinstance(value, str) or (type(value) is int and value > 0)
    ),
    "text": lambda value: isinstance(value, str) and value != "",
    "number": lambda value: type(value) in (int, float) and value < math.inf,
    "switch": lambda value: isinstance(value, bool),
    "kinds": lambda value: (
        isinstance(value, dict) and all(kind in ITEM_KINDS for kind in value.values())
    ),
}


def _field(kind: str | tuple[str, ...], help: str = "", many: bool = False) -> Any:
    """``kind`` is a key of ``_CHECKS``, or the choices."""
    return field(default=None, metadata={"kind": kind, "help": help, "many": many})


@dataclass(frozen=True)
class ReadingProfile:
    r"""What is assumed about a source. A field that is left at :obj:`None` is guessed.

    :doc:`The settings </reference/settings>` describe each field. Each is also an
    argument of :func:`read_interactions`, whose result has the completed profile.
    """

    user_column: str | int | None = _field(
        "column", "The users: a name, or a position from 1."
    )
    item_column: str | int | None = _field("column", "The items.")
    rating_column: str | int | None = _field(
        "column", "Ratings, of which low ones are dislikes."
    )
    time_column: str | int | None = _field("column", "When each row happened.")
    event_column: str | int | None = _field(
        "column", "The kind of each row, such as a view."
    )
    num_columns: int | None = _field("column")  # Of a text table.
    format: str | None = _field(
        ("table", "lists", "counted-lists"),
        "Whether lines are rows of a table, 'user item item ...' or "
        "'count item item ...'.",
    )
    separator: str | None = _field("text", "Between cells: one character, or '::'.")
    header: bool | None = _field("switch", "Whether the first row names the columns.")
    encoding: str | None = _field("text", "The text encoding, such as shift_jis.")
    time_format: str | None = _field("text", "How dates are written, as '%d/%m/%Y'.")
    time_kind: str | None = _field(("dates", "numbers"))  # If times were read.
    min_rating: float | None = _field(
        "number",
        "Keep only rows with at least this rating or, without ratings, this quantity; "
        "-inf keeps all.",
    )
    events: tuple[str, ...] | None = _field(
        "text", "Keep only these kinds of event; '*' keeps all.", many=True
    )
    quantity_column: str | int | None = _field(
        "column", "Amounts, which add up. A negative one is a return."
    )
    order_column: str | int | None = _field(
        "column",
        "The order of each row. It shows what is bought together, also by guests, and "
        "separates a second order from a duplicate.",
    )
    ignore_columns: tuple[str | int, ...] | None = _field(
        "column", "Columns to ignore.", many=True
    )
    decimal: str | None = _field(
        (".", ","), "The decimal mark. The other of the two marks thousands."
    )
    time_unit: str | None = _field(
        tuple(UNITS_PER_SECOND), "The unit of times that are numbers."
    )
    ratings: str | None = _field(
        ("auto", "amounts", "ignore"),
        "'ignore' counts every row as a like. 'amounts' reads ratings as quantities.",
    )
    rating_range: tuple[float, float] | None = _field(
        "number",
        "The lowest and the highest rating. Others count as unrated.",
        many=True,
    )
    like_above: float | None = _field(
        "number", "The highest rating that is not a like."
    )
    unrated: tuple[float, ...] | None = _field(
        "number", "Values that mean no rating.", many=True
    )
    target_events: tuple[str, ...] | None = _field(
        "text",
        "The kinds of event to predict, score and hide; '*' is all. The others are "
        "only learned from.",
        many=True,
    )
    negative_events: tuple[str, ...] | None = _field(
        "text", "The kinds of event that take a like back.", many=True
    )
    refund_events: tuple[str, ...] | None = _field(
        "text", "The negative events that undo only their own amount.", many=True
    )
    browse_events: tuple[str, ...] | None = _field(
        "text",
        "If all kinds of event are predicted, those that are not purchases, so that "
        "they do not outweigh a refund.",
        many=True,
    )
    refund_scope: str | None = _field(
        ("item", "order"),
        "Whether a refund counts against all purchases of its item, or is the state "
        "of one order.",
    )
    # Such as `is_returned`. They are not ignored, since a later file may set them.
    unused_flags: tuple[str, ...] | None = _field("text", many=True)
    title_id_column: str | int | None = _field(
        "column", "The ids in a file of items or titles."
    )
    title_column: str | int | None = _field("column", "The titles in that file.")
    category_column: str | int | None = _field("column", "The categories in that file.")
    item_columns: Mapping[str, str] | None = _field(
        "kinds", f"The kind of each column of a catalogue: {', '.join(ITEM_KINDS)}."
    )

    def __post_init__(self) -> None:
        for each in fields(self):
            name, value = each.name, getattr(self, each.name)
            if isinstance(value, list) and each.metadata["many"]:  # As JSON has them.
                object.__setattr__(self, name, value := tuple(value))
            if value is not None and not _is_valid(name, value, each.metadata):
                kind, many = each.metadata["kind"], each.metadata["many"]
                wanted = f"one of {kind}" if isinstance(kind, tuple) else f"a {kind}"
                raise InputError(
                    f"{argument(name)} cannot be {value!r}; it takes "
                    f"{'a list, each entry ' * many}{wanted}. {each.metadata['help']}"
                )

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        r"""Reads a TOML file, such as :meth:`save` writes."""
        try:
            found = tomllib.loads(Path(path).expanduser().read_text("utf-8-sig"))
        except (FileNotFoundError, ValueError) as error:
            raise InputError(f"'{path}' is not a profile in TOML: {error}") from None
        names = [each.name for each in fields(cls)]
        if unknown := [name for name in found if name not in names]:
            raise InputError(f"'{path}' has no field {unknown[0]!r}; there are {names}")
        return cls().updated(found)

    def save(self, path: str | os.PathLike[str]) -> None:
        r"""Writes every field to a TOML file. Those that are not set are comments."""
        lines = []
        for each in fields(self):
            value = getattr(self, each.name)
            if each.metadata["help"]:
                line = f"# {each.name} ="
                if value is not None:
                    line = f"{each.name} = {_as_toml(value)}"
                lines += [f"# {each.metadata['help']}", line, ""]
        with atomic_path(path) as scratch:
            scratch.write_text("\n".join(lines), "utf-8")

    def column(self, role: str) -> Column:
        r""":meta private:"""
        return getattr(self, f"{role}_column", None)

    def updated(self, options: Mapping[str, Any]) -> Self:
        r"""A copy with those ``options`` that are not ``None``. A column that they name
        loses its old role, and the fields that describe that role are reset.

        :meta private:
        """
        many = {each.name for each in fields(self) if each.metadata["many"]}
        changes: dict[str, Any] = {
            name: _as_tuple(name, value) if name in many else _as_plain(value)
            for name, value in options.items()
            if value is not None
        }
        named = [changes.get(f"{role}_column") for role in ROLES]
        named += changes.get("ignore_columns", ())
        reset: dict[str, Any] = {
            f"{role}_column": None for role in ROLES if self.column(role) in named
        }
        for role, names in FIELDS_OF_ROLE.items():
            old = self.column(role)
            new = (reset | changes).get(f"{role}_column", old)
            is_removed = role == "rating" and changes.get("ratings") == "amounts"
            if old and (is_removed or new != old):
                reset |= dict.fromkeys(names)
        # A threshold that followed from the old scale follows the new one.
        if changes.get("rating_range", self.rating_range) != self.rating_range:
            low, top = self.rating_range or (0, math.nan)
            if self.like_above == default_like_above(low, top):
                reset["like_above"] = None
        return replace(self, **reset | changes)


EMPTY_PROFILE = ReadingProfile()


def default_like_above(low: float, top: float) -> float:
    """The middle of a rating scale."""
    return 0 if low < 0 else top / 2


def stated_profile(reading: Mapping[str, Any]) -> ReadingProfile:
    """The ``profile`` among a reader's options, with the fields that override it."""
    profile = reading.get("profile")
    others = "profile", "like", "k_core", "in_order", "edge_type", "progress"
    options = {name: value for name, value in reading.items() if name not in others}
    if isinstance(profile, str | os.PathLike):
        profile = ReadingProfile.load(profile)
    if not isinstance(profile, ReadingProfile | None):
        raise InputError(f"Expected a 'ReadingProfile' or its path (got {profile!r})")
    return (profile or EMPTY_PROFILE).updated(options)


def _is_valid(name: str, value: Any, metadata: Mapping[str, Any]) -> bool:
    kind = metadata["kind"]
    check = kind.__contains__ if isinstance(kind, tuple) else _CHECKS[kind]
    if not metadata["many"]:
        is_separator = name == "separator" and value != "::"
        return check(value) and not (is_separator and len(value.encode()) != 1)
    if not (isinstance(value, tuple) and all(map(check, value))):
        return False
    return name != "rating_range" or (len(value) == 2 and value[0] <= value[1])


def _as_plain(value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, Real):
        return value
    return int(value) if isinstance(value, Integral) else float(value)


def _as_tuple(name: str, value: Any) -> tuple[Any, ...]:
    is_one = isinstance(value, str) or not isinstance(value, Iterable)
    convert = str if name.endswith("events") else _as_plain
    return tuple(map(convert, [value] if is_one else value))


def _as_toml(value: Any) -> str:
    if isinstance(value, dict):
        entries = (f"{_as_toml(k)} = {_as_toml(v)}" for k, v in value.items())
        return "{ " + ", ".join(entries) + " }"
    return json.dumps(value, ensure_ascii=False)
