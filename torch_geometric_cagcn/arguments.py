"""How a message names an argument: as in Python, or as the running command's flag."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple


class Flag(NamedTuple):
    text: str
    opposite: str | None = None  # What turns a switch off.


# For the whole process, since a reader's threads raise errors too.
_flags: dict[str, Flag] = {}


def argument(name: str) -> str:
    """``'test_size'``, or ``--test-size``. Call it when the message is needed, and not
    on import.
    """
    if name in _flags:
        return _flags[name].text
    return f"'{name}'"


def argument_with(name: str, value: Any) -> str:
    """``split='time'``, or ``--split time``."""
    flag = _flags.get(name)
    if flag is None:
        return f"{name}={value!r}" if isinstance(value, str) else f"{name}={value}"
    if value is True:
        return flag.text
    if value is False:
        return flag.opposite or f"no {flag.text}"
    return f"{flag.text} {value}"


@contextmanager
def shown_as(flags: Mapping[str, Flag]) -> Iterator[None]:
    """Within the block, messages name these arguments by their flags."""
    before = dict(_flags)
    _flags.update(flags)
    try:
        yield
    finally:
        _flags.clear()
        _flags.update(before)
