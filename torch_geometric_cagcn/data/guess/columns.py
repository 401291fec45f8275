"""Which column plays which role: by its name, or by contents that leave no doubt."""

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
from torch_geometric_cagcn.data.guess.form import UNPIVOT
from torch_geometric_cagcn.data.guess.names import (
    USUAL_NAMES,
    VAGUE,
    is_negative_event,
    is_purchase_event,
    is_usual,
    plain,
    says,
    usual_columns,
    words,
)
from torch_geometric_cagcn.data.profile import Column, ReadingProfile
from torch_geometric_cagcn.data.read.dates import formats_of
from torch_geometric_cagcn.data.read.table import Positions, Table
from torch_geometric_cagcn.errors import InputError

MAX_GUESSED_WIDTH = 6  # Of a table without a header.
MAX_COLUMNS = 200  # Further ones are not looked at.
MAX_LABELS, MIN_REPEATS, HANDFUL = 20, 10, 20
MEASURES = {"rating": (Kind.FRACTION, Kind.SMALL), "time": (Kind.DATE, Kind.EPOCH)}
DAY_IN_DIGITS = re.compile(r"(19[7-9]|20[0-4])\d(0[1-9]|1[0-2])([0-2]\d|3[01])")
# Numbers that can be ids too: a spreadsheet's days, and any unit since 1970.
STAMP = re.compile(r"(4\d{4}|([6-9]|1\d)\d{8}(\d{3}){0,3})([.,]\d+)?")
VERSION = re.compile(r"\d\.\d+\.\d\d?|\d+\.\d\.\d\d?")  # As 4.2.10; no date.
VALUE = re.compile(
    rf"(?i:\W?{NUMBER.pattern}([)-]|[ .,/].*)?|t(rue)?|f(alse)?|y(es)?|no?)"
)
OF_TIME = re.compile(r"time|date|stamp|epoch|when|(^|_)(ts|dt|at|on|ms)(_|$)|edat$")
OF_PERSON = re.compile(r"birth|dob|signup|signedup|regist|joined|since")
BEYOND_DOUBT = r"(user|item|customer)(id)?|[ui]id"


def count_names(
    asked: Mapping[str, Column], like: ReadingProfile, row: list[str]
) -> int:
    """For how many roles ``row``, taken as a header, has a column."""
    row = row[:1_000]
    names = {plain(cell) for cell in row if not cell.isdecimal()} - {""}
    count = 0
    for role, column in asked.items():
        known = {plain(c) for c in (column, like.column(role)) if isinstance(c, str)}
        if role in USUAL_NAMES:
            count += bool(names & known or usual_columns(role, row))
        else:
            single = [name for name in row if " " not in name]  # Not a line of prose.
            count += bool(names & known or any(says(role, name) for name in single))
    return count


def guess_columns(
    table: Table,
    asked: Mapping[str, Column],
    optional: Collection[str] = (),
    like: ReadingProfile | None = None,
    ignored: Collection[Column] = (),
) -> Positions:
    """The columns that were ``asked`` for, those of earlier files, and guesses for the
    other roles. The table may lack a column that is asked for an ``optional`` role.
    """
    chosen = locate_asked(table, asked, optional)
    for first, position in chosen.items():
        if (second := next(r for r in chosen if chosen[r] == position)) != first:
            names = (argument(f"{role}_column") for role in (second, first))
            raise InputError(f"{' and '.join(names)} must differ")
    taken = {locate(table, column) for column in ignored if column is not None}
    for role, position in _locate_kept(table, list(asked), like).items():
        if role not in chosen and position not in {*chosen.values(), *taken}:
            chosen[role] = position
    if like is not None and (table.has_names or like.num_columns == table.width):
        earlier = like.ignore_columns or ()
        taken |= {
            locate(table, c) for c in earlier if isinstance(c, str) == table.has_names
        }
    if table.header is None:
        _choose_by_content(table, list(asked), chosen, taken)
    else:
        _choose_by_name(
            table, [r for r in asked if r in USUAL_NAMES and r != "time"], chosen, taken
        )
        if "time" in asked and "time" not in chosen:
            _choose_time(table, chosen, taken, like)
        if "rating" in asked:
            _choose_feedback(table, chosen, taken)
    chosen = {role: chosen[role] for role in asked if role in chosen}
    if "time" in chosen:
        chosen |= _find_clock(table, chosen["time"])
    return chosen


def question_about(table: Table, chosen: Positions, position: int) -> str | None:
    """If an unused column speaks of feedback."""
    name, cells = table.names[position], set(table.cells(position))
    if says("flag", name):
        is_flag = len(cells) == 2 or not cells.isdisjoint({"0", "0.0", ""})
        # The date of a return is a flag too, unless a column of events tells of it.
        is_dated = kind_of([*cells - {""}]) == Kind.DATE
        is_open = "event" not in chosen if is_dated else _holds_values(table, position)
        is_feedback = is_flag and is_open
    elif says("quantity", name):
        is_feedback = "quantity" not in chosen and _holds_values(table, position)
    else:
        is_feedback = says("rating", name) and "rating" not in chosen
    if not (is_feedback and len(cells) > 1 and _is_of_rows(table, chosen, position)):
        return None
    return (
        f"{table.name}: what does the column {name!r} hold? For ratings, pass "
        f"{argument_with('rating_column', name)}; for amounts, "
        f"{argument_with('quantity_column', name)}; for kinds of event, "
        f"{argument_with('event_column', name)} with {argument('negative_events')} or "
        f"{argument('target_events')}; for nothing, "
        f"{argument_with('ignore_columns', name)}"
    )


def doubt_few_ids(table: Table, chosen: Positions, role: str, count: int) -> str | None:
    """A warning if the ``count`` ids that were found by name are a handful, beside an
    unused column with many. If that one is as likely by its name, an error.
    """
    name = table.names[chosen[role]]
    if count > HANDFUL or re.fullmatch(BEYOND_DOUBT, plain(name)):
        return None
    usual, others = [], []
    for position, other in enumerate(table.names[:MAX_COLUMNS]):
        cells = table.cells(position)
        is_free = position not in chosen.values() and "session" not in plain(other)
        if is_free and len(set(cells)) > max(3 * count, 10):
            if is_usual(role, other):
                usual.append(other)
            # Prices are no ids, and nor is what no two rows share.
            elif kind_of(cells) == Kind.ID and len(set(cells)) < len(cells):
                others.append(other)
    if not (rivals := usual + others):
        return None
    problem = (
        f"the {role} can be {name!r}, which has only {count} values, or "
        f"{rivals[0]!r}, which has many"
    )
    if usual or re.match(VAGUE, plain(name)):
        raise unclear(table, problem, f"{role}_column")
    cure = f"pass {argument(role + '_column')}"
    return f"{table.name}: {problem}. The first was used; {cure}"


def locate_asked(
    table: Table, asked: Mapping[str, Column], optional: Collection[str] = ()
) -> Positions:
    chosen = {}
    for role, column in asked.items():
        if column is not None and (position := locate(table, column)) is not None:
            chosen[role] = position
        elif column is not None and role not in optional:
            raise unclear(
                table, f"there is no single column {column!r}", f"{role}_column"
            )
    return chosen


def locate(table: Table, column: str | int) -> int | None:
    """By its name, written exactly or nearly so, or else by its position from 1."""
    header = table.header or []
    if isinstance(column, str):
        found = [p for p, name in enumerate(header) if name == column]
        found = found or [p for p, n in enumerate(header) if plain(n) == plain(column)]
        if len(found) == 1:
            return found[0]
    is_position = str(column).isdecimal() and 1 <= int(column) <= table.width
    return int(column) - 1 if is_position else None


def unclear(table: Table, problem: str, *fields: str) -> InputError:
    labels = table.header or [column[0] for column in table.sample]
    listed = ", ".join(f"{n}: {name[:40]!r}" for n, name in enumerate(labels[:30], 1))
    what = "Its columns are" if table.header else "Its first row is"
    listed += ", ..." if len(labels) > 30 else ""
    names = (
        field.removesuffix("_column").replace("title_id", "item") for field in fields
    )
    return InputError(
        f"{table.name}: {problem}. {what} {listed}. Pass "
        f"{' and '.join(map(argument, fields))}, with a name or a position counted "
        "from 1, or head the column " + " and ".join(map(repr, names))
    )


def _locate_kept(
    table: Table, roles: list[str], like: ReadingProfile | None
) -> Positions:
    """The columns of an earlier source that this table has too."""
    if like is None:
        return {}
    kept = {role: like.column(role) for role in roles}
    if table.header is not None:
        found = {r: locate(table, n) for r, n in kept.items() if isinstance(n, str)}
        return {role: p for role, p in found.items() if p is not None}
    if table.form.get("format") != like.format:
        return {}
    positions = {role: p - 1 for role, p in kept.items() if isinstance(p, int)}
    if table.width == like.num_columns:
        return {role: p for role, p in positions.items() if p < table.width}
    # With other columns after them, the first two are still the ids.
    ids = {role: positions[role] for role in roles[:2] if role in positions}
    return ids if set(ids.values()) == {0, 1} and table.width >= 2 else {}


def _free(
    table: Table, chosen: Positions, taken: Collection[int | None]
) -> dict[int, str]:
    used = {*chosen.values(), *taken}
    return {p: name for p, name in enumerate(table.names) if p not in used}


def _choose_by_name(
    table: Table, roles: list[str], chosen: Positions, taken: Collection[int | None]
) -> None:
    header = table.names
    for role in (role for role in roles if role not in chosen):
        if len(header) == 2 and len(chosen) == 1 and role == "score":
            break  # A "prediction" beside the user alone is a list of items.
        free = _free(table, chosen, taken)
        found = usual_columns(role, [free.get(p, "") for p in range(table.width)])
        if len(found) > 1 and role in roles[:2]:
            rivals = " or ".join(dict.fromkeys(repr(header[p]) for p in found))
            verb = "can be" if " or " in rivals else "has several columns called"
            raise unclear(table, f"the {role} {verb} {rivals}", f"{role}_column")
        if found:
            chosen[role] = found[0]
    missing = [role for role in roles[:2] if role not in chosen]
    if len(missing) == 1 and len(header) == 2 and len(chosen) == 1:
        chosen[missing[0]] = 1 - next(iter(chosen.values()))
    elif missing:
        problem = f"no column has a usual name for the {' or the '.join(missing)}"
        if len(missing) == 2 and table.format.startswith("table"):
            problem += (
                f" (if the first row is data, pass {argument_with('header', False)})"
            )
        if len(header) > 3 and "item" in missing:
            problem += f". If it is a pivot table, with a column an item, {UNPIVOT}"
        raise unclear(table, problem, *(f"{role}_column" for role in missing))


def _choose_feedback(
    table: Table, chosen: Positions, taken: Collection[int | None]
) -> None:
    """A role goes to the one column that suits it best. Rivals become a question."""
    for role in "event", "quantity", "rating", "measure", "order":
        is_measured = role == "measure" and not chosen.keys().isdisjoint(
            ("rating", "quantity")
        )
        if role in chosen or is_measured:
            continue
        free = dict(list(_free(table, chosen, taken).items())[:MAX_COLUMNS])
        found = [p for p, name in free.items() if says(role, name)]
        if role == "event":
            found = found or [p for p in free if _holds_events(table, chosen, p)]
            # Of two columns of states, the one that tells of refunds matters.
            found.sort(
                key=lambda p: not any(map(is_negative_event, set(table.cells(p))))
            )
        elif role != "order":
            found = [p for p in found if not says("flag", free[p])]
            found = [p for p in found if _holds_values(table, p)]
            # One word, such as `rating`, is surer than `product_rating`.
            bare = [p for p in found if " " not in words(free[p]) and role != "measure"]
            found = bare or [p for p in found if _is_of_rows(table, chosen, p)]
        if len(found) == 1 or (found and role not in ("rating", "quantity")):
            chosen["rating" if role == "measure" else role] = found[0]


def _holds_values(table: Table, position: int) -> bool:
    """Numbers, or yes and no, if anything."""
    return _is_mostly(VALUE, table.cells(position), 0.5) or set(
        table.cells(position)
    ) <= {*MISSING}


def _holds_events(table: Table, chosen: Positions, position: int) -> bool:
    """A few kinds, of which most are known, or one takes a like back."""
    counts = Counter(cell for cell in table.cells(position) if cell not in MISSING)
    if not 0 < len(counts) <= MAX_LABELS:
        return False
    known = [k for k in counts if is_purchase_event(k) or says("other event", k)]
    negative = sum(count for kind, count in counts.items() if is_negative_event(kind))
    # Beside unknown kinds, a common `return` is a ticket or a customer.
    is_rare = negative <= max(MIN_REPEATS, len(table.cells(position)) / 3)
    is_telling = 2 * len(known) > len(counts) or (negative and (known or is_rare))
    return bool(is_telling) and _is_of_rows(table, chosen, position)


def _is_of_rows(table: Table, chosen: Positions, position: int) -> bool:
    """Whether a column speaks of each row, and not of its item or its user."""
    if says("summary", table.names[position]):
        return False
    return not (
        _follows(table, chosen["item"], position, MIN_REPEATS)
        or _follows(table, chosen["user"], position, MIN_REPEATS, chosen.get("time"))
    )


def _follows(
    table: Table,
    ids_at: int,
    position: int,
    min_repeats: int,
    times_at: int | None = None,
) -> bool:
    """Whether the cells differ, but never for one id, though ids with the rarer values
    repeat. The rows of one time are one visit, and no repeat.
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
    table: Table,
    chosen: Positions,
    taken: Collection[int | None],
    like: ReadingProfile | None,
) -> None:
    """A column of dates is the time, whatever its name. Of several, one with a usual
    name wins.
    """
    free = dict(list(_free(table, chosen, taken).items())[:MAX_COLUMNS])
    dated = [p for p in free if _holds_dates(table.cells(p), free[p])]
    stamped = [p for p in free if _is_mostly(STAMP, table.cells(p))]

    def named(positions: list[int]) -> list[int]:
        found = usual_columns("time", [free[p] for p in positions])
        return [positions[place] for place in found[:1]]

    def says_when(position: int) -> bool:
        """A release and a birthday do not, nor does a date that most rows lack."""
        cells = table.cells(position)
        if 2 * sum(cell in MISSING for cell in cells) > len(cells):
            return False
        # A user with a single basket has a single date too, so the name has to agree.
        is_personal = OF_PERSON.search(plain(free[position]))
        return not _follows(table, chosen["item"], position, MIN_REPEATS) and not (
            is_personal and _follows(table, chosen["user"], position, 0)
        )

    # A plain number under "time" is as often a duration.
    sure = named([p for p, name in free.items() if plain(name) != "time"])
    likely = dated or [p for p in stamped if OF_TIME.search(free[p].lower())]
    found = (
        named(dated + stamped)
        or [p for p in sure if any(table.cells(p))]
        or list(filter(says_when, likely))
        or named(list(free))
    )
    if len(found) == 1:
        chosen["time"] = found[0]
    elif found and (like is None or like.time_kind):
        rivals = " or ".join(repr(free[position]) for position in found)
        raise unclear(table, f"the time can be {rivals}", "time_column")


def _find_clock(table: Table, date: int) -> Positions:
    """The column with the time of day, where the date has one of its own."""
    suitable = [date + 1]
    if table.header is not None:
        names = [plain(name) for name in table.header]
        usual = re.sub("date|day", "time", names[date]), "time", "timeofday", "clock"
        suitable = [p for p, name in enumerate(names) if name in usual]
    for position in suitable:
        if position != date and any(re.match(CLOCK, c) for c in table.cells(position)):
            return {"clock": position}
    return {}


def _holds_dates(cells: list[str], name: str) -> bool:
    if _is_mostly(DAY_IN_DIGITS, cells, 0.95):
        return not plain(name).endswith(("id", "no", "number"))
    if kind_of(cells) != Kind.DATE or any(map(VERSION.fullmatch, cells)):
        return False
    return any(map(formats_of, list(filter(DATE.fullmatch, cells))[:20]))


def _is_mostly(pattern: re.Pattern[str], cells: list[str], share: float = 0.8) -> bool:
    filled = [cell for cell in cells if cell not in MISSING][:200]
    return sum(bool(pattern.fullmatch(cell)) for cell in filled) > share * len(filled)


def _choose_by_content(
    table: Table, roles: list[str], chosen: Positions, taken: Collection[int | None]
) -> None:
    """Takes the first two columns, unless others are as likely to hold the ids."""
    kinds = [kind_of(column) for column in table.sample]
    missing = [role for role in roles[:2] if role not in chosen]
    free = list(_free(table, chosen, taken))
    if len(free) < len(missing):
        raise InputError(
            f"{table.name} has only one column ({table.sample[0][0][:40]!r}); separate "
            "user and item by a comma, a semicolon, a tab or a space"
        )
    first, others = free[: len(missing)], free[len(missing) :]
    is_doubtful = any(_is_doubtful(table.sample, kinds, p, others) for p in first)
    is_doubtful |= table.has_index and 0 in first  # Row numbers, or ids.
    if is_doubtful or (missing and table.width > MAX_GUESSED_WIDTH):
        raise unclear(
            table,
            "there is no header to tell the columns apart",
            *(f"{role}_column" for role in missing),
        )
    chosen.update(zip(missing, first, strict=True))
    row_numbers = list(map(str, range(len(table.sample[0]))))
    others = [
        p for p in others if len(row_numbers) < 2 or table.sample[p] != row_numbers
    ]
    for role, suitable in MEASURES.items():
        found = [position for position in others if kinds[position] in suitable]
        if found and role in roles and (role == "time" or "quantity" not in chosen):
            chosen.setdefault(role, found[0])
    if events := [
        p for p in others if "event" in roles and _holds_events(table, chosen, p)
    ]:
        chosen.setdefault("event", events[0])


def _is_doubtful(
    sample: list[list[str]], kinds: list[Kind], position: int, others: list[int]
) -> bool:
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
