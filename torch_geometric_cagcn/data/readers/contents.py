"""What the contents of named columns say about their roles."""

import re

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.readers.cells import CLOCK, DATE, MISSING, Kind, kind_of
from torch_geometric_cagcn.data.readers.dates import formats_of
from torch_geometric_cagcn.data.readers.names import plain, usual_columns
from torch_geometric_cagcn.data.readers.table import Positions, Table

MAX_COLUMNS = 200  # Further ones are not looked at.
MIN_REPEATS = 10
DAY_IN_DIGITS = re.compile(r"(19[7-9]|20[0-4])\d(0[1-9]|1[0-2])([0-2]\d|3[01])")
# Numbers that can be ids too: a spreadsheet's days, and any unit since 1970.
STAMP = re.compile(r"(4\d{4}|([6-9]|1\d)\d{8}(\d{3}){0,3})([.,]\d+)?")
SOME_DATE = re.compile(r"(?=.{8,40}$).*\b((19|20)\d\d[-/.年]\d.*|\d\d?:\d\d.*)")
VERSION = re.compile(r"\d\.\d+\.\d\d?|\d+\.\d\.\d\d?")  # As 4.2.10; no date.
OF_TIME = re.compile(r"time|date|stamp|epoch|when|(^|_)(ts|dt|at|on|ms)(_|$)|edat$")
OF_PERSON = re.compile(r"birth|dob|signup|signedup|regist|joined|since")
OF_ITEMS = re.compile(r"(item|product|movie|sku)(ids|s|(id)?(list|seq\w*))$|history$")


def other_columns(table: Table, chosen: Positions) -> dict[int, str]:
    names = enumerate((table.header or [])[:MAX_COLUMNS])
    return {
        position: name for position, name in names if position not in chosen.values()
    }


def time_candidates(table: Table, chosen: Positions) -> list[int]:
    """A column of dates is the time, whatever its name. Of several, one with a usual
    name wins; if none has one, all are returned."""
    others = other_columns(table, chosen)
    dated = [p for p in others if _holds_dates(table.cells(p), others[p])]
    stamped = [p for p in others if _is_mostly(STAMP, table.cells(p))]

    def named(positions: list[int]) -> list[int]:
        found = usual_columns("time", [others[p] for p in positions])
        return [positions[place] for place in found[:1]]

    # A plain number under "time" is as often a duration.
    surely_named = named([p for p, name in others.items() if plain(name) != "time"])
    if found := named(dated + stamped):
        return found
    if surely_named and any(table.cells(surely_named[0])):
        return surely_named
    likely = dated or [p for p in stamped if OF_TIME.search(others[p].lower())]
    found = [p for p in likely if _belongs_to_rows(table, chosen, p)]
    found = found or named(list(others))
    if not found:
        unread = [p for p in others if _is_mostly(SOME_DATE, table.cells(p))]
        table.notes += [
            f"The column {others[position]!r} may hold times, but was not used; if it "
            f"says when a row happened, pass {argument('time_column')}"
            for position in (dated + stamped + unread)[:1]
        ]
    return found


def find_clock(table: Table, date: int) -> Positions:
    """The column with the time of day, where the date has one of its own."""
    if table.header is None:
        suitable = [date + 1]
    else:
        names = [plain(name) for name in table.header]
        usual = re.sub("date|day", "time", names[date]), "time", "timeofday", "clock"
        suitable = [p for p, name in enumerate(names) if name in usual]
    for position in suitable:
        if position != date and any(re.match(CLOCK, c) for c in table.cells(position)):
            return {"clock": position}
    return {}


def item_lists(table: Table, chosen: Positions) -> list[str]:
    """The names of unused columns whose cells list items, as RecBole's histories do."""
    items = set(table.cells(chosen["item"]))
    found = []
    for position, name in other_columns(table, chosen).items():
        cells = [
            cell for cell in table.cells(position)[:200] if not DATE.fullmatch(cell)
        ]
        lists = [re.findall(r"""[^\s,;|'"\[\]]+""", cell) for cell in cells]
        lists = [each for each in lists if len(each) > 1]
        listed = {word for each in lists for word in each}
        # Two numbers around a comma are rather one with decimals.
        are_items = any(len(each) > 2 for each in lists) and (
            len(listed & items) > len(listed) / 2
        )
        if are_items or (lists and OF_ITEMS.search(plain(name))):
            found.append(name)
    return found


def _holds_dates(cells: list[str], name: str) -> bool:
    if _is_mostly(DAY_IN_DIGITS, cells, 0.95):
        return not plain(name).endswith(("id", "no", "number"))
    if kind_of(cells) != Kind.DATE or any(map(VERSION.fullmatch, cells)):
        return False
    return any(map(formats_of, list(filter(DATE.fullmatch, cells))[:20]))


def _is_mostly(pattern: re.Pattern[str], cells: list[str], share: float = 0.8) -> bool:
    filled = [cell for cell in cells if cell not in MISSING][:200]
    return sum(bool(pattern.fullmatch(cell)) for cell in filled) > share * len(filled)


def _belongs_to_rows(table: Table, chosen: Positions, position: int) -> bool:
    """Whether the dates say when each row happened. A release date and a birthday do
    not, nor does the date of a return, which most rows lack."""
    dates = table.cells(position)
    if 2 * sum(date in MISSING for date in dates) > len(dates):
        return False

    def follows(role: str) -> bool:
        ids = table.cells(chosen[role])
        is_fixed = len(set(zip(ids, dates, strict=False))) == len(set(ids))
        return is_fixed and len(set(dates)) > 1

    items = table.cells(chosen["item"])
    if follows("item") and len(items) - len(set(items)) >= MIN_REPEATS:
        return False
    # A user with a single basket has a single date too, so the name has to agree.
    name = plain((table.header or [])[position])
    return not (follows("user") and OF_PERSON.search(name))
