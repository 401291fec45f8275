"""The table of items: a catalogue's columns, titles and categories, by id."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from torch_geometric_cagcn.data.guess.names import name_key
from torch_geometric_cagcn.data.ids import find_ids
from torch_geometric_cagcn.errors import warn

TITLE, CATEGORIES = "<title>", "<categories>"  # Shown in lists, and not content.
BETWEEN_LABELS = "|"
CONTENT_KINDS = "text", "label", "number", "vector"


@dataclass(frozen=True, eq=False)
class Items:
    """``frame`` holds text or floats, under ids as text. It may have items that a model
    lacks. ``kinds`` has one of ``profile.ITEM_KINDS`` for each column of a catalogue.
    """

    frame: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(index=pd.Index([], dtype="str"))
    )
    kinds: dict[str, str] = field(default_factory=dict)
    # Columns whose kind was guessed, until `ignore_popularity_columns` checks them.
    guessed: frozenset[str] = frozenset()

    def named(self, *kinds: str) -> list[str]:
        """The columns of these kinds."""
        return [n for n in self.kinds if self.kinds[n] in kinds and n in self.frame]

    @property
    def has_content(self) -> bool:
        return bool(self.named(*CONTENT_KINDS))

    def rows_for(self, item_ids: pd.Index, columns: list[str]) -> pd.DataFrame:
        """A row for each of these items, in their order."""
        position = find_ids(self.frame.index, item_ids)
        rows = self.frame[columns].reset_index(drop=True).reindex(position)
        return rows.reset_index(drop=True)

    def texts_for(self, item_ids: pd.Index, column: str) -> pd.Index | None:
        if column not in self.frame:
            return None
        return pd.Index(as_text(self.rows_for(item_ids, [column])[column]), dtype="str")

    def merged(self, new: "Items") -> "Items":
        """A filled cell of ``new`` replaces the earlier one."""
        spelling = {name_key(n): n for n in self.kinds if n not in new.kinds}
        names = {name: spelling.get(name_key(name), name) for name in new.kinds}
        kinds = {names[name]: kind for name, kind in new.kinds.items()}
        added = [n for n in kinds if n not in self.kinds and kinds[n] in CONTENT_KINDS]
        if added and self.has_content:
            warn(
                f"The earlier catalogue lacks the columns {added[:5]}; it has "
                f"{list(self.kinds)[:10]}. Items are compared column by column"
            )
        position = find_ids(self.frame.index, new.frame.index)
        ids = self.frame.index.append(new.frame.index[position < 0])
        position[position < 0] = np.arange(len(self.frame), len(ids))
        frame = new.frame.rename(columns=names).set_axis(position)
        frame = frame[~frame.index.duplicated()].reindex(range(len(ids)))
        columns = dict(self.frame.reset_index(drop=True).reindex(frame.index).items())
        for name, column in frame.items():
            earlier = columns.get(name, column)
            if not (is_number_column(column) and is_number_column(earlier)):
                column, earlier = as_text(column).replace("", None), as_text(earlier)
            columns[name] = column.fillna(earlier)
        frame = pd.DataFrame(columns, frame.index).set_axis(ids)
        guessed = self.guessed | {names[name] for name in new.guessed}
        return Items(frame, self.kinds | kinds, guessed)

    def without(self, is_dropped: np.ndarray) -> Self:
        return replace(self, frame=self.frame[~is_dropped])


def is_number_column(column: pd.Series) -> bool:
    return column.dtype.kind == "f"


def as_text(column: pd.Series) -> pd.Series:
    """Missing values become empty strings, and ``3.0`` becomes ``"3"``."""
    texts = column.astype("string").fillna("")
    return texts.str.removesuffix(".0") if is_number_column(column) else texts


def labels_in(cell: str) -> list[str]:
    parts = cell.replace(";", BETWEEN_LABELS).split(BETWEEN_LABELS)
    return [part.strip() for part in parts if part.strip()]
