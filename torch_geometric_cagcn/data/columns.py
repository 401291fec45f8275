"""Deciding which column plays which role."""

from numbers import Integral

from torch_geometric_cagcn.data.formats.cells import Kind, kind_of
from torch_geometric_cagcn.data.formats.table import Table
from torch_geometric_cagcn.data.names import plain, usual_columns
from torch_geometric_cagcn.errors import InputError

Column = str | int | None  # A name, a position counted from 1, or "find it".

MAX_GUESSED_WIDTH = 6
MEASURES = {"rating": (Kind.FRACTION, Kind.SMALL), "time": (Kind.DATE, Kind.EPOCH)}


def count_names(asked: dict[str, Column], row: list[str]) -> int:
    """For how many roles ``row``, taken as a header, has a column."""
    row = row[:1_000]
    names = {plain(cell) for cell in row}
    found = [
        role
        for role, column in asked.items()
        if usual_columns(role, row)
        or (_is_name(column) and plain(str(column)) in names)
    ]
    return len(found)


def choose_columns(
    table: Table, asked: dict[str, Column], optional: tuple[str, ...] = ()
) -> dict[str, int]:
    """Positions by role. The first two roles of ``asked`` are required."""
    chosen = {}
    for role, column in asked.items():
        try:
            if column is not None:
                chosen[role] = _locate(table, role, column)
        except InputError:
            if role not in optional:
                raise
    first, second = list(asked)[:2]
    if first in chosen and chosen[first] == chosen.get(second):
        raise InputError(f"--{first}-column and --{second}-column name the same column")
    if table.header is None:
        _choose_by_content(table, list(asked), chosen)
    else:
        _choose_by_name(table, table.header, list(asked), chosen)
    return {role: chosen[role] for role in asked if role in chosen}


def _choose_by_name(
    table: Table, header: list[str], roles: list[str], chosen: dict[str, int]
) -> None:
    required = roles[:2]
    for role in (role for role in roles if role not in chosen):
        free = ["" if p in chosen.values() else name for p, name in enumerate(header)]
        found = usual_columns(role, free)
        if len(found) > 1 and role in required:
            rivals = " or ".join(repr(header[position]) for position in found)
            raise _unclear(table, f"the {role} can be {rivals}", [role])
        if found:
            chosen[role] = found[0]

    missing = [role for role in required if role not in chosen]
    if len(missing) == 1 and len(header) == 2 and len(chosen) == 1:
        chosen[missing[0]] = 1 - next(iter(chosen.values()))
    elif missing:
        problem = f"no column has a usual name for the {' or the '.join(missing)}"
        if len(missing) == 2 and table.format.startswith("table"):
            problem += " (if the first row is data, pass --no-header)"
        raise _unclear(table, problem, missing)


def _choose_by_content(table: Table, roles: list[str], chosen: dict[str, int]) -> None:
    """Takes the first two columns, unless others are as likely to hold the ids."""
    kinds = [kind_of(column) for column in table.sample]
    missing = [role for role in roles[:2] if role not in chosen]
    free = [p for p in range(table.width) if p not in chosen.values()]
    if len(free) < len(missing):
        raise InputError(
            f"{table.name} has only one column ({_describe(table)}); separate user "
            "and item by a comma, a semicolon, a tab or a space"
        )
    taken, others = free[: len(missing)], free[len(missing) :]
    is_doubtful = any(_is_doubtful(table.sample, kinds, p, others) for p in taken)
    is_doubtful |= table.has_index and 0 in taken  # Row numbers, or ids.
    if is_doubtful or (missing and table.width > MAX_GUESSED_WIDTH):
        raise _unclear(table, "there is no header to tell the columns apart", missing)
    chosen.update(zip(missing, taken, strict=True))

    for role, suitable in MEASURES.items():
        found = [position for position in others if kinds[position] in suitable]
        if found and role in roles:
            chosen.setdefault(role, found[0])


def _is_doubtful(
    sample: list[list[str]], kinds: list[Kind], position: int, others: list[int]
) -> bool:
    cells, kind, rest = sample[position], kinds[position], [kinds[p] for p in others]
    if kind in (Kind.DATE, Kind.FRACTION) or Kind.ID in rest:
        return bool(others)
    if kind == Kind.EPOCH and others:
        return not {Kind.EPOCH, Kind.DATE} & set(rest)
    # A row number first, or a rating second, while a later column varies as ids do.
    variety = [len(set(sample[p])) for p in others if kinds[p] == Kind.SMALL]
    is_odd = len(set(cells)) <= 5 if position else len(set(cells)) == len(cells)
    return is_odd and max(variety, default=0) > 11


def _locate(table: Table, role: str, column: Column) -> int:
    header = table.header or []
    if isinstance(column, str):
        exact = [p for p, name in enumerate(header) if name == column]
        alike = [p for p, name in enumerate(header) if plain(name) == plain(column)]
        if len(exact or alike) == 1:
            return (exact or alike)[0]
    is_position = isinstance(column, Integral) or str(column).isdecimal()
    if column is not None and is_position and 1 <= int(column) <= table.width:
        return int(column) - 1
    raise _unclear(table, f"there is no single column {column!r}", [role])


def _is_name(column: Column) -> bool:
    return isinstance(column, str) and not column.isdecimal()


def _describe(table: Table) -> str:
    labels = table.header or [column[0] for column in table.sample]
    listed = ", ".join(f"{n}: {name[:40]!r}" for n, name in enumerate(labels[:30], 1))
    return listed + (", ..." if len(labels) > 30 else "")


def _unclear(table: Table, problem: str, roles: list[str]) -> InputError:
    flags = " and ".join(f"--{role}-column" for role in roles)
    what = "Its columns are" if table.header else "Its first row is"
    return InputError(
        f"{table.name}: {problem}. {what} {_describe(table)}. Pass {flags}, with a "
        "name or a position counted from 1"
    )
