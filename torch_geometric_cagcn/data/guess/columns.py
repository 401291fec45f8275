"""Which column plays which role: by its name, or by unambiguous contents."""

import re
from collections import Counter
from collections.abc import Collection, Mapping

from torch_geometric_cagcn.arguments import argument, argument_with
from torch_geometric_cagcn.data.guess.cells import (
    CLOCK,
    DATE,
    MISSING,
    NUMBER,
    Kind,
    kind_of,
)
from torch_geometric_cagcn.data.guess.layout import UNPIVOT
from torch_geometric_cagcn.data.guess.names import (
    USUAL_NAMES,
    VAGUE,
    is_negative_event,
    is_purchase_event,
    is_usual,
    mentions,
    name_key,
    usual_columns,
    words,
)
from torch_geometric_cagcn.data.guess.times import formats_of
from torch_geometric_cagcn.data.profile import EMPTY_PROFILE, Column, ReadingProfile
from torch_geometric_cagcn.data.read.table import Positions, Table
from torch_geometric_cagcn.data.summary import listed
from torch_geometric_cagcn.errors import InputError

_MAX_GUESSED_WIDTH = 6  # Of a table without a header.
_MAX_COLUMNS = 200  # The contents of further ones are not looked at.
_MAX_EVENT_KINDS, _MIN_REPEATS, _FEW_IDS = 20, 10, 20
_DAY_IN_DIGITS = re.compile(r"(19[7-9]|20[0-4])\d(0[1-9]|1[0-2])([0-2]\d|3[01])")
# Times that can be ids too: a spreadsheet's days, and any unit since 1970.
_TIMESTAMP = re.compile(r"(4\d{4}|([6-9]|1\d)\d{8}(\d{3}){0,3})([.,]\d+)?")
_VERSION = re.compile(r"\d\.\d+\.\d\d?|\d+\.\d\.\d\d?")  # As 4.2.10; not a date.
_VALUE = re.compile(
    rf"(?i:\W?{NUMBER.pattern}([)-]|[ .,/].*)?|t(rue)?|f(alse)?|y(es)?|no?)"
)
_TIME_NAME = re.compile(r"time|date|stamp|epoch|when|(^|_)(ts|dt|at|on|ms)(_|$)|edat$")
_USER_DATE_NAME = re.compile(r"birth|dob|signup|signedup|regist|joined|since")
_CERTAIN_ID_NAME = re.compile(r"(user|item|customer)(id)?|[ui]id")

Ignored = Collection[int | None]


def count_names(
    asked: Mapping[str, Column], row: list[str], like: ReadingProfile = EMPTY_PROFILE
) -> int:
    """For how many roles ``row``, taken as a header, has a column."""
    row = row[:1_000]
    names = {name_key(cell) for cell in row if not cell.isdecimal()} - {""}
    count = 0
    for role, column in asked.items():
        known = {name_key(c) for c in (column, like.column(role)) if isinstance(c, str)}
        if role in USUAL_NAMES:
            count += bool(names & known or usual_columns(role, row))
        else:
            single = [name for name in row if " " not in name]  # Not a line of prose.
            count += bool(names & known or any(mentions(role, name) for name in single))
    return count


def guess_columns(
    table: Table,
    asked: Mapping[str, Column],
    optional: Collection[str] = (),
    like: ReadingProfile | None = None,
    ignore: Collection[Column] = (),
) -> Positions:
    """The columns that were ``asked`` for, those of earlier files, and guesses for the
    other roles. The table may lack a column that is asked for an ``optional`` role.
    """
    chosen: Positions = {}
    for role, column in asked.items():
        if column is None or (role in optional and locate(table, column) is None):
            continue
        position = require_column(table, column, f"{role}_column")
        if same := [other for other in chosen if chosen[other] == position]:
            names = (argument(f"{each}_column") for each in (same[0], role))
            raise InputError(f"{' and '.join(names)} must differ")
        chosen[role] = position
    ignored = {locate(table, column) for column in ignore if column is not None}
    if like is not None:
        for role, position in _earlier_columns(table, list(asked), like).items():
            if role not in chosen and position not in {*chosen.values(), *ignored}:
                chosen[role] = position
        if table.has_names or like.num_columns == table.width:
            for column in like.ignore_columns or ():
                if isinstance(column, str) == table.has_names:
                    ignored.add(locate(table, column))
    if table.header is None:
        _choose_by_content(table, list(asked), chosen, ignored)
    else:
        roles = [role for role in asked if role in USUAL_NAMES and role != "time"]
        _choose_by_name(table, roles, chosen, ignored)
        if "time" in asked and "time" not in chosen:
            _choose_time(table, chosen, ignored, like)
        if "rating" in asked:
            _choose_feedback(table, chosen, ignored)
    chosen = {role: chosen[role] for role in asked if role in chosen}
    if "time" in chosen:
        chosen |= _find_clock(table, chosen["time"])
    return chosen


def feedback_question(table: Table, chosen: Positions, position: int) -> str | None:
    """What to ask about an unused column, if it seems to hold feedback."""
    name, cells = table.names[position], set(table.cells(position))
    if mentions("flag", name):
        is_flag = len(cells) == 2 or not cells.isdisjoint({"0", "0.0", ""})
        # The date of a return is a flag too, unless there is a column of events.
        is_dated = kind_of([*cells - {""}]) == Kind.DATE
        fits = "event" not in chosen if is_dated else _holds_values(table, position)
        is_feedback = is_flag and fits
    elif mentions("quantity", name):
        is_feedback = "quantity" not in chosen and _holds_values(table, position)
    else:
        is_feedback = mentions("rating", name) and "rating" not in chosen
    if not (is_feedback and len(cells) > 1 and _varies_by_row(table, chosen, position)):
        return None
    return (
        f"{table.name}: what does the column {name!r} hold? For ratings, pass "
        f"{argument_with('rating_column', name)}; for amounts, "
        f"{argument_with('quantity_column', name)}; for kinds of event, "
        f"{argument_with('event_column', name)} with {argument('negative_events')} or "
        f"{argument('target_events')}; for nothing, "
        f"{argument_with('ignore_columns', name)}"
    )


def few_ids_warning(
    table: Table, chosen: Positions, role: str, count: int
) -> str | None:
    """A warning if a column that was chosen by name has few ids, and an unused one has
    many. If the other's name fits as well, it raises an error instead.
    """
    name = table.names[chosen[role]]
    if count > _FEW_IDS or _CERTAIN_ID_NAME.fullmatch(name_key(name)):
        return None
    usual, others = [], []
    for position, other in enumerate(table.names[:_MAX_COLUMNS]):
        cells = table.cells(position)
        is_free = position not in chosen.values() and "session" not in name_key(other)
        if is_free and len(set(cells)) > max(3 * count, 10):
            if is_usual(role, other):
                usual.append(other)
            # Prices are not ids, and nor are values that never repeat.
            elif kind_of(cells) == Kind.ID and len(set(cells)) < len(cells):
                others.append(other)
    if not (candidates := usual + others):
        return None
    problem = (
        f"the {role} can be {name!r}, which has only {count} values, or "
        f"one with many: {listed([repr(each) for each in candidates])}"
    )
    if usual or re.match(VAGUE, name_key(name)):
        raise column_error(table, problem, f"{role}_column")
    cure = f"pass {argument(role + '_column')}"
    return f"{table.name}: {problem}. {name!r} was used; {cure}"


def require_column(table: Table, column: str | int, field: str) -> int:
    """As :func:`locate`, or else an error that names the profile's ``field``."""
    if (position := locate(table, column)) is None:
        raise column_error(table, f"there is no single column {column!r}", field)
    return position


def locate(table: Table, column: str | int) -> int | None:
    """By its name, written exactly or nearly so, or else by its position from 1."""
    header = table.header or []
    if isinstance(column, str):
        found = [p for p, name in enumerate(header) if name == column]
        key = name_key(column)
        found = found or [p for p, name in enumerate(header) if name_key(name) == key]
        if len(found) == 1:
            return found[0]
    is_position = str(column).isdecimal() and 1 <= int(column) <= table.width
    return int(column) - 1 if is_position else None


def column_error(table: Table, problem: str, *fields: str) -> InputError:
    """An error that lists the columns, and asks for the profile's ``fields``."""
    labels = table.header or [column[0] for column in table.sample]
    listed = ", ".join(f"{n}: {name[:40]!r}" for n, name in enumerate(labels[:30], 1))
    what = "Its columns are" if table.header else "Its first row is"
    listed += ", ..." if len(labels) > 30 else ""
    names = (f.removesuffix("_column").replace("title_id", "item") for f in fields)
    return InputError(
        f"{table.name}: {problem}. {what} {listed}. Pass "
        f"{' and '.join(map(argument, fields))}, with a name or a position counted "
        "from 1, or head the column " + " and ".join(map(repr, names))
    )


def _earlier_columns(table: Table, roles: list[str], like: ReadingProfile) -> Positions:
    """The columns of an earlier source that this table has too."""
    kept = {role: like.column(role) for role in roles}
    if table.header is not None:
        found = {r: locate(table, n) for r, n in kept.items() if isinstance(n, str)}
        return {role: p for role, p in found.items() if p is not None}
    if table.layout.get("format") != like.format:
        return {}
    positions = {role: p - 1 for role, p in kept.items() if isinstance(p, int)}
    if table.width == like.num_columns:
        return {role: p for role, p in positions.items() if p < table.width}
    # With other columns after them, the first two are still the ids.
    ids = {role: positions[role] for role in roles[:2] if role in positions}
    return ids if set(ids.values()) == {0, 1} and table.width >= 2 else {}


def _free(
    table: Table, chosen: Positions, ignored: Ignored, limit: int | None = None
) -> dict[int, str]:
    """The names of the columns without a role, by position."""
    used = {*chosen.values(), *ignored}
    return dict([(p, n) for p, n in enumerate(table.names) if p not in used][:limit])


def _choose_by_name(
    table: Table, roles: list[str], chosen: Positions, ignored: Ignored
) -> None:
    header = table.names
    for role in (role for role in roles if role not in chosen):
        if len(header) == 2 and len(chosen) == 1 and role == "score":
            break  # A "prediction" beside the user alone is a list of items.
        free = _free(table, chosen, ignored)
        found = usual_columns(role, [free.get(p, "") for p in range(table.width)])
        if len(found) > 1 and role in roles[:2]:
            names = " or ".join(dict.fromkeys(repr(header[p]) for p in found))
            verb = "can be" if " or " in names else "has several columns called"
            raise column_error(table, f"the {role} {verb} {names}", f"{role}_column")
        if found:
            chosen[role] = found[0]
    missing = [role for role in roles[:2] if role not in chosen]
    if len(missing) == 1 and len(header) == 2 and len(chosen) == 1:
        chosen[missing[0]] = 1 - next(iter(chosen.values()))
    elif missing:
        problem = f"no column has a usual name for the {' or the '.join(missing)}"
        if len(missing) == 2 and table.format.startswith("table"):
            no_header = argument_with("header", False)
            problem += f" (if the first row is data, pass {no_header})"
        if len(header) > 3 and "item" in missing:
            problem += f". If it is a pivot table, with a column an item, {UNPIVOT}"
        raise column_error(table, problem, *(f"{role}_column" for role in missing))


def _choose_feedback(table: Table, chosen: Positions, ignored: Ignored) -> None:
    """Gives each role its best column. If several fit, none is chosen."""
    for role in "event", "quantity", "rating", "measure", "order":
        has_values = "rating" in chosen or "quantity" in chosen
        if role in chosen or (role == "measure" and has_values):
            continue
        free = _free(table, chosen, ignored, _MAX_COLUMNS)
        found = [p for p, name in free.items() if mentions(role, name)]
        if role == "event":
            found = found or [p for p in free if _holds_events(table, chosen, p)]
            # Of two columns of states, the one with refunds matters.
            found.sort(key=lambda p: not any(map(is_negative_event, {*table.cells(p)})))
        elif role != "order":
            found = [p for p in found if not mentions("flag", free[p])]
            found = [p for p in found if _holds_values(table, p)]
            # One word, such as `rating`, is more certain than `product_rating`.
            bare = [p for p in found if " " not in words(free[p]) and role != "measure"]
            found = bare or [p for p in found if _varies_by_row(table, chosen, p)]
        if len(found) == 1 or (found and role not in ("rating", "quantity")):
            chosen["rating" if role == "measure" else role] = found[0]


def _holds_values(table: Table, position: int) -> bool:
    """Whether a column holds numbers, yes and no, or nothing."""
    cells = table.cells(position)
    return _is_mostly(_VALUE, cells, 0.5) or set(cells) <= set(MISSING)


def _holds_events(table: Table, chosen: Positions, position: int) -> bool:
    """Whether a column has a few kinds, of which most are known or one is negative."""
    counts = Counter(cell for cell in table.cells(position) if cell not in MISSING)
    if not 0 < len(counts) <= _MAX_EVENT_KINDS:
        return False
    known = [k for k in counts if is_purchase_event(k) or mentions("other event", k)]
    negative = sum(count for kind, count in counts.items() if is_negative_event(kind))
    # Beside unknown kinds, a common `return` is a ticket or a customer.
    is_rare = negative <= max(_MIN_REPEATS, len(table.cells(position)) / 3)
    are_events = 2 * len(known) > len(counts) or (negative and (known or is_rare))
    return bool(are_events) and _varies_by_row(table, chosen, position)


def _varies_by_row(table: Table, chosen: Positions, position: int) -> bool:
    """Whether a column describes each row, rather than its item or its user."""
    return not (
        mentions("summary", table.names[position])
        or _depends_on(table, position, chosen["item"])
        or _depends_on(table, position, chosen["user"], times_at=chosen.get("time"))
    )


def _depends_on(
    table: Table,
    position: int,
    ids_at: int,
    min_repeats: int = _MIN_REPEATS,
    times_at: int | None = None,
) -> bool:
    """Whether a column is a function of the ids, and not constant. As evidence, ids
    with a less common value must recur ``min_repeats`` times, at different times.
    """
    ids, cells = table.cells(ids_at), table.cells(position)
    times = range(len(ids)) if times_at is None else table.cells(times_at)
    if len(set(cells)) < 2 or len(set(zip(ids, cells, strict=False))) > len(set(ids)):
        return False
    usual = max(set(cells), key=Counter(cells).__getitem__)
    visits = set(zip(ids, cells, times, strict=False))
    others = [each for each, cell, _ in visits if cell != usual]
    return len(others) - len(set(others)) >= min_repeats


def _choose_time(
    table: Table, chosen: Positions, ignored: Ignored, like: ReadingProfile | None
) -> None:
    """A column of dates is the time, whatever its name. Of several, one with a usual
    name wins.
    """
    free = _free(table, chosen, ignored, _MAX_COLUMNS)
    dated = [p for p in free if _holds_dates(table.cells(p), free[p])]
    stamped = [p for p in free if _is_mostly(_TIMESTAMP, table.cells(p))]

    def named(positions: list[int]) -> list[int]:
        found = usual_columns("time", [free[p] for p in positions])
        return [positions[place] for place in found[:1]]

    def is_row_time(position: int) -> bool:
        """Excludes release dates, birthdays, and dates that most rows lack."""
        cells = table.cells(position)
        if 2 * sum(cell in MISSING for cell in cells) > len(cells):
            return False
        # A user with a single basket has a single date too, so the name has to agree.
        is_personal = _USER_DATE_NAME.search(name_key(free[position]))
        if is_personal and _depends_on(table, position, chosen["user"], 0):
            return False
        return not _depends_on(table, position, chosen["item"])

    # A plain number under "time" is as often a duration.
    by_name = named([p for p, name in free.items() if name_key(name) != "time"])
    likely = dated or [p for p in stamped if _TIME_NAME.search(free[p].lower())]
    found = (
        named(dated + stamped)
        or [p for p in by_name if any(table.cells(p))]
        or list(filter(is_row_time, likely))
        or named(list(free))
    )
    if len(found) == 1:
        chosen["time"] = found[0]
    elif found and (like is None or like.time_kind):
        candidates = " or ".join(repr(free[position]) for position in found)
        raise column_error(table, f"the time can be {candidates}", "time_column")


def _find_clock(table: Table, date: int) -> Positions:
    """The column with the time of day, where the date has one of its own."""
    suitable = [date + 1]
    if table.header is not None:
        names = [name_key(name) for name in table.header]
        usual = re.sub("date|day", "time", names[date]), "time", "timeofday", "clock"
        suitable = [p for p, name in enumerate(names) if name in usual]
    for position in suitable:
        if position != date and any(re.match(CLOCK, c) for c in table.cells(position)):
            return {"clock": position}
    return {}


def _holds_dates(cells: list[str], name: str) -> bool:
    if _is_mostly(_DAY_IN_DIGITS, cells, 0.95):
        return not name_key(name).endswith(("id", "no", "number"))
    if kind_of(cells) != Kind.DATE or any(map(_VERSION.fullmatch, cells)):
        return False
    return any(map(formats_of, list(filter(DATE.fullmatch, cells))[:20]))


def _is_mostly(pattern: re.Pattern[str], cells: list[str], share: float = 0.8) -> bool:
    filled = [cell for cell in cells if cell not in MISSING][:200]
    return sum(bool(pattern.fullmatch(cell)) for cell in filled) > share * len(filled)


def _choose_by_content(
    table: Table, roles: list[str], chosen: Positions, ignored: Ignored
) -> None:
    """Takes the first two columns, unless others are as likely to hold the ids."""
    kinds = [kind_of(column) for column in table.sample]
    missing = [role for role in roles[:2] if role not in chosen]
    free = list(_free(table, chosen, ignored))
    if len(free) < len(missing):
        raise InputError(
            f"{table.name} has only one column ({table.sample[0][0][:40]!r}); separate "
            "user and item by a comma, a semicolon, a tab or a space"
        )
    first, others = free[: len(missing)], free[len(missing) :]
    is_doubtful = any(_is_doubtful(table.sample, kinds, p, others) for p in first)
    is_doubtful |= table.has_index and 0 in first  # Row numbers, or ids.
    if is_doubtful or (missing and table.width > _MAX_GUESSED_WIDTH):
        problem = "there is no header to tell the columns apart"
        raise column_error(table, problem, *(f"{role}_column" for role in missing))
    chosen.update(zip(missing, first, strict=True))
    row_numbers = list(map(str, range(len(table.sample[0]))))
    for position in others:
        if len(row_numbers) > 1 and table.sample[position] == row_numbers:
            continue
        is_number = kinds[position] in (Kind.FRACTION, Kind.SMALL)
        if "rating" in roles and is_number and "quantity" not in chosen:
            chosen.setdefault("rating", position)
        elif "time" in roles and kinds[position] in (Kind.DATE, Kind.EPOCH):
            chosen.setdefault("time", position)
        elif "event" in roles and _holds_events(table, chosen, position):
            chosen.setdefault("event", position)


def _is_doubtful(
    sample: list[list[str]], kinds: list[Kind], position: int, others: list[int]
) -> bool:
    """Whether one of the ``others`` is as likely to hold ids as this column."""
    cells, kind = sample[position], kinds[position]
    rest = [kinds[p] for p in others]
    if kind in (Kind.DATE, Kind.FRACTION) or Kind.ID in rest:
        return bool(others)
    if kind == Kind.EPOCH and others:
        return not {Kind.EPOCH, Kind.DATE} & set(rest)
    # A row number first, or a rating second, while a later column varies as ids do.
    variety = [len(set(sample[p])) for p in others if kinds[p] == Kind.SMALL]
    is_odd = len(set(cells)) <= 5 if position else len(set(cells)) == len(cells)
    return is_odd and max(variety, default=0) > 11
