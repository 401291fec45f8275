"""Collecting a source's times: numbers as they are, dates as seconds since 1970."""

import numpy as np

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.far_times import FAR_TIME, check_few, find_far_times
from torch_geometric_cagcn.data.readers import dates
from torch_geometric_cagcn.data.readers.table import Rows, Table
from torch_geometric_cagcn.data.readers.time_column import (
    NUMBERS,
    Readings,
    TimeColumn,
    UnclearTimesError,
)
from torch_geometric_cagcn.data.summary import SourceSummary
from torch_geometric_cagcn.errors import InputError


class Times:
    """``format`` is the user's word on dates. ``usual_format`` is that of earlier
    files, and settles what these leave open."""

    def __init__(self, format: str | None, usual_format: str | None) -> None:
        self.given_format = format
        self.usual_format = None if format else usual_format
        self.columns: list[TimeColumn] = []
        self.warnings: list[str] = []
        self.formats: list[str] = []  # In which the files were read.

    @property
    def kind(self) -> str | None:
        if not self.formats:
            return None
        return "numbers" if set(self.formats) == {NUMBERS} else "dates"

    @property
    def format(self) -> str | None:
        """The one for later files. Numbers and ISO dates need none."""
        own = [format for format in self.formats if format not in (NUMBERS, dates.ISO)]
        return own[0] if own else None

    def add(self, table: Table, rows: Rows, account: SourceSummary) -> None:
        if not len(rows.lines):
            return
        if not self.columns or self.columns[-1].table is not table:
            formats = self.given_format, self.usual_format
            self.columns.append(TimeColumn(table, account, *formats))
        self.columns[-1].add(rows)

    def finish(self) -> np.ndarray | None:
        """A time for each row, NaN where it has none; or None if no file has any."""
        filled = [column for column in self.columns if column.is_filled().any()]
        if not filled:
            return None
        readings = [column.best_readings() for column in self.columns]
        if not any(readings):
            raise UnclearTimesError(filled[0].why_unread())
        # One file's dates may show the order that another's leave open.
        orders = {dates.order_of(*each) for each in readings if len(each) == 1} - {""}
        parts = []
        for column, each in zip(self.columns, readings, strict=True):
            if each:
                parts.append(self._settle(column, each, orders))
            else:
                parts.append(np.full(len(column), np.nan))
                column.account.lose_all_times()
                self.warnings.append(
                    f"One file's rows count without times. {column.why_unread()}"
                )
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def drop_far_times(self, time: np.ndarray) -> None:
        """Sets a few mistaken times to NaN, and refuses many."""
        is_far = find_far_times(time, are_dates=self.kind == "dates")
        if not is_far.any():
            return
        ends = np.cumsum([len(column) for column in self.columns])[:-1]
        parts = np.split(time, ends), np.split(is_far, ends)
        typical = np.nanmedian(time[~is_far])
        for column, own, is_own_far in zip(self.columns, *parts, strict=True):
            if is_own_far.any():
                row = int(is_own_far.argmax())
                problem = f"{column.blame(row)} is far from the others"
                if self.kind == "numbers":
                    problem += f", such as {typical:.0f}"
                check_few(time, is_far, problem)
                # A small file in another unit is an error, however few its rows are.
                if not typical / 2 < own[row] < 2 * typical:
                    check_few(own, is_own_far, problem)
                self._count_lost(column, is_own_far, FAR_TIME, problem)
        time[is_far] = np.nan

    def _settle(
        self, column: TimeColumn, readings: Readings, orders: set[str]
    ) -> np.ndarray:
        """The one reading of a file's times that the other files leave."""
        first = int(np.isnan(next(iter(readings.values()))).argmin())
        if usual := dates.order_of(self.usual_format or ""):
            orders = {usual}
        suited = {f: t for f, t in readings.items() if dates.order_of(f) in orders}
        if usual and not suited and any(map(dates.is_open_to_doubt, readings)):
            raise InputError(
                f"{column.blame(first)} is among dates that do not follow "
                f"{self.usual_format!r}, as the earlier ones did; pass "
                f"{argument('time_format')}"
            )
        (format, time), *others = (suited or readings).items()
        if not all(np.array_equal(time, t, equal_nan=True) for _, t in others):
            choices = " or ".join(map(repr, suited or readings))
            raise UnclearTimesError(
                f"{column.blame(first)} can be read in several ways; pass "
                f"{argument('time_format')} with {choices}"
            )
        self.formats.append(dates.ISO if others else format)  # 01/01 shows no order.
        is_filled = column.is_filled()
        if not is_filled.all():
            place = column.place(int(is_filled.argmin()))
            column.account.lose_times("an empty time", int((~is_filled).sum()), place)
        if (is_bad := is_filled & np.isnan(time)).any():
            problem = f"{column.blame(int(is_bad.argmax()))} cannot be read"
            self._count_lost(column, is_bad, "a time that cannot be read", problem)
        return time

    def _count_lost(
        self, column: TimeColumn, is_lost: np.ndarray, reason: str, problem: str
    ) -> None:
        count = int(is_lost.sum())
        column.account.lose_times(reason, count, column.place(int(is_lost.argmax())))
        rows = "1 such row counts" if count == 1 else f"{count:,} such rows count"
        self.warnings.append(f"{problem}; {rows} without a time")
