"""The flags that say how to read a file of interactions."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

# Each is the argument of `read_interactions` of the same name; --event is `events`.
FLAGS: dict[str, dict[str, Any]] = {
    "--user-column": {
        "metavar": "COLUMN",
        "help": "The column of users: a name, or a position counted from 1.",
    },
    "--item-column": {"metavar": "COLUMN", "help": "The column of items."},
    "--rating-column": {"metavar": "COLUMN", "help": "The column for --min-rating."},
    "--time-column": {"metavar": "COLUMN", "help": "The column for splits by time."},
    "--event-column": {"metavar": "COLUMN", "help": "The column for --event."},
    "--time-format": {
        "metavar": "FORMAT",
        "help": "How dates are written, such as '%d/%m/%Y'.",
    },
    "--format": {
        "type": click.Choice(["table", "lists", "counted-lists"]),
        "help": "Whether lines are rows of a table, 'user item item ...' or "
        "'count item item ...'.  [default: detected]",
    },
    "--header/--no-header": {
        "help": "Whether the first row names the columns.  [default: detected]"
    },
    "--encoding": {"metavar": "NAME", "help": "The text encoding, such as shift_jis."},
    "--min-rating": {"type": float, "help": "Keep only rows rated at least this."},
    "--event": {
        "multiple": True,
        "metavar": "KIND",
        "help": "Keep only this kind of event, such as purchase. Can be repeated.",
    },
    "--k-core": {
        "type": click.IntRange(min=1),
        "metavar": "K",
        "help": "Keep only users and items with at least K interactions. Test and "
        "validation files stay whole.",
    },
}


def reading_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the flags, and passes those that were given as one dict, ``reading``."""
    names = {flag: flag.split("/")[0][2:].replace("-", "_") for flag in FLAGS}
    names["--event"] = "events"

    @wraps(command)
    def with_reading(*args: Any, **options: Any) -> Any:
        values = {name: options.pop(name) for name in names.values()}
        reading = {
            name: value for name, value in values.items() if value not in (None, ())
        }
        return command(*args, reading=reading, **options)

    decorated: Callable[..., Any] = with_reading
    for flag, settings in reversed(FLAGS.items()):
        decorated = click.option(flag, names[flag], default=None, **settings)(decorated)
    return decorated
