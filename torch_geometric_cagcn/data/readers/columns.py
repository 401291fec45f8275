"""Deciding which column plays which role."""

from collections.abc import Collection, Iterable
from numbers import Integral

from torch_geometric_cagcn.arguments import argument, argument_with
from torch_geometric_cagcn.data.readers.cells import Kind, kind_of
from torch_geometric_cagcn.data.readers.contents import find_clock, time_candidates
from torch_geometric_cagcn.data.readers.lists import UNPIVOT
from torch_geometric_cagcn.data.readers.names import (
    AMOUNTS,
    USUAL_NAMES,
    plain,
    usual_columns,
)
from torch_geometric_cagcn.data.readers.table import Positions, Table
from torch_geometric_cagcn.data.reading_profile import ReadingProfile
from torch_geometric_cagcn.errors import InputError

Column = str | int | None  # A name, a position counted from 1, or "find it".

MAX_GUESSED_WIDTH = 6
MEASURES = {"rating": (Kind.FRACTION, Kind.SMALL), "time": (Kind.DATE, Kind.EPOCH)}


class UnclearColumnsError(InputError):
    """It cannot be told which columns play the ``roles``. A caller that has other
    arguments than the readers can put its own advice after the ``problem``."""

    problem: str
    roles: tuple[str, ...]

    def advising(self, cure: str) -> InputError:
        return InputError(f"{self.problem}. {cure}")

    def naming(self, **arguments: str) -> InputError:
        """Advises the caller's argument for each role."""
        return self.advising(_advice(arguments[role] for role in self.roles))


def count_names(asked: dict[str, Column], like: ReadingProfile, row: list[str]) -> int:
    """For how many roles ``row``, taken as a header, has a column."""
    row = row[:1_000]
    names = {plain(cell) for cell in row if not cell.isdecimal()} - {""}
    count = 0
    for role, column in asked.items():
        known = [plain(c) for c in (column, like.column(role)) if isinstance(c, str)]
        if names & set(known) or (role in USUAL_NAMES and usual_columns(role, row)):
            count += 1
    return count


def choose_columns(
    table: Table,
    asked: dict[str, Column],
    optional: Collection[str] = (),
    decisive: Collection[str] = (),
    like: ReadingProfile | None = None,
) -> Positions:
    """The first two roles of ``asked`` are required. Those, and the ``decisive`` ones,
    must be beyond doubt. The table may lack a column named for an ``optional`` one."""
    chosen = locate_asked(table, asked, optional)
    required = list(asked)[:2]
    if required[0] in chosen and chosen[required[0]] == chosen.get(required[1]):
        first, second = (argument(f"{role}_column") for role in required)
        raise InputError(f"{first} and {second} must differ")
    for role, position in _locate_kept(table, list(asked), like).items():
        if role not in chosen and position not in chosen.values():
            chosen[role] = position
    if table.header is None:
        _choose_by_content(table, list(asked), chosen)
    else:
        named = [role for role in asked if role != "time"]
        _choose_by_name(table, named, chosen, [*required, *decisive])
        if "time" in asked and "time" not in chosen:
            _choose_time(table, chosen, like)
    if like and asked["rating"] is None and _is_other_measure(table, chosen, like):
        del chosen["rating"]
    chosen = {role: chosen[role] for role in asked if role in chosen}
    if "time" in chosen:
        chosen |= find_clock(table, chosen["time"])
    return chosen


def locate_asked(
    table: Table, asked: dict[str, Column], optional: Collection[str] = ()
) -> Positions:
    """The columns that the caller gave by name or position."""
    chosen = {}
    for role, column in asked.items():
        if column is not None and (position := _locate(table, column)) is not None:
            chosen[role] = position
        elif column is not None and role not in optional:
            raise unclear(table, f"there is no single column {column!r}", role)
    return chosen


def _locate_kept(
    table: Table, roles: list[str], like: ReadingProfile | None
) -> Positions:
    """The columns of an earlier source that this table has too."""
    if like is None:
        return {}
    kept = {role: like.column(role) for role in roles}
    if table.has_names:
        names = {role: name for role, name in kept.items() if isinstance(name, str)}
        found = {role: _locate_name(table, name) for role, name in names.items()}
        return {role: p for role, p in found.items() if p is not None}
    if table.form.get("format") != like.format:
        return {}
    positions = {role: p - 1 for role, p in kept.items() if isinstance(p, int)}
    if table.width == like.num_columns:
        return {role: p for role, p in positions.items() if p < table.width}
    # With other columns after them, the first two are still the ids.
    ids = {role: positions[role] for role in roles[:2] if role in positions}
    return ids if set(ids.values()) == {0, 1} and table.width >= 2 else {}


def _is_other_measure(table: Table, chosen: Positions, like: ReadingProfile) -> bool:
    """A minimum of stars says nothing about a quantity, nor the other way round."""
    kept = like.rating_column
    if "rating" not in chosen or not table.header or not isinstance(kept, str):
        return False
    is_amount = plain(table.header[chosen["rating"]]) in AMOUNTS
    was_amount = plain(kept) in AMOUNTS
    return is_amount != was_amount


def _locate_name(table: Table, column: str) -> int | None:
    header = table.header or []
    exact = [p for p, name in enumerate(header) if name == column]
    alike = [p for p, name in enumerate(header) if plain(name) == plain(column)]
    found = exact or alike
    return found[0] if len(found) == 1 else None


def _locate(table: Table, column: str | int) -> int | None:
    if isinstance(column, str) and (found := _locate_name(table, column)) is not None:
        return found
    is_position = isinstance(column, Integral) or str(column).isdecimal()
    return int(column) - 1 if is_position and 1 <= int(column) <= table.width else None


def unclear(table: Table, problem: str, *roles: str) -> InputError:
    labels = table.header or [column[0] for column in table.sample]
    listed = ", ".join(f"{n}: {name[:40]!r}" for n, name in enumerate(labels[:30], 1))
    what = "Its columns are" if table.header else "Its first row is"
    if len(labels) > 30:
        listed += ", ..."
    problem = f"{table.name}: {problem}. {what} {listed}"
    # In `read_item_column`, the category's argument is plain `column`.
    arguments = ("column" if role == "category" else f"{role}_column" for role in roles)
    error = UnclearColumnsError(f"{problem}. {_advice(arguments)}")
    error.problem, error.roles = problem, roles
    return error


def _advice(arguments: Iterable[str]) -> str:
    names = " and ".join(map(argument, arguments))
    return f"Pass {names}, with a name or a position counted from 1"


def _choose_by_name(
    table: Table, roles: list[str], chosen: Positions, decisive: list[str]
) -> None:
    header = table.header or []
    for role in (role for role in roles if role not in chosen):
        free = ["" if p in chosen.values() else name for p, name in enumerate(header)]
        if len(header) == 2 and len(chosen) == 1 and role == "score":
            break  # A "prediction" beside the user alone is a list of items.
        found = usual_columns(role, free)
        if len(found) > 1 and role in decisive:
            rivals = " or ".join(dict.fromkeys(repr(header[p]) for p in found))
            verb = "can be" if " or " in rivals else "has several columns called"
            raise unclear(table, f"the {role} {verb} {rivals}", role)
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
        raise unclear(table, problem, *missing)


def _choose_time(table: Table, chosen: Positions, like: ReadingProfile | None) -> None:
    found = time_candidates(table, chosen)
    if len(found) == 1:
        chosen["time"] = found[0]
    elif found and (like is None or like.time_kind):
        rivals = " or ".join(repr((table.header or [])[position]) for position in found)
        raise unclear(table, f"the time can be {rivals}", "time")


def _choose_by_content(table: Table, roles: list[str], chosen: Positions) -> None:
    """Takes the first two columns, unless others are as likely to hold the ids."""
    kinds = [kind_of(column) for column in table.sample]
    missing = [role for role in roles[:2] if role not in chosen]
    free = [p for p in range(table.width) if p not in chosen.values()]
    if len(free) < len(missing):
        raise InputError(
            f"{table.name} has only one column ({table.sample[0][0][:40]!r}); separate "
            "user and item by a comma, a semicolon, a tab or a space"
        )
    taken, others = free[: len(missing)], free[len(missing) :]
    is_doubtful = any(_is_doubtful(table.sample, kinds, p, others) for p in taken)
    is_doubtful |= table.has_index and 0 in taken  # Row numbers, or ids.
    if is_doubtful or (missing and table.width > MAX_GUESSED_WIDTH):
        raise unclear(table, "there is no header to tell the columns apart", *missing)
    chosen.update(zip(missing, taken, strict=True))
    row_numbers = list(map(str, range(len(table.sample[0]))))
    others = [
        p for p in others if len(row_numbers) < 2 or table.sample[p] != row_numbers
    ]
    for role, suitable in MEASURES.items():
        found = [position for position in others if kinds[position] in suitable]
        if found and role in roles:
            chosen.setdefault(role, found[0])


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
