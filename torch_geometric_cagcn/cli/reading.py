"""The flags that say how to read a file of interactions or of lists."""

import re
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from torch_geometric_cagcn.arguments import Flag, shown_as
from torch_geometric_cagcn.errors import InputError

# Each is the argument of `read_interactions` of the same name; --event is `events`.
FLAGS: dict[str, dict[str, Any]] = {
    "--user-column": {
        "metavar": "COLUMN",
        "help": "The column of users: a name, or a position counted from 1.",
    },
    "--item-column": {"metavar": "COLUMN", "help": "The column of items."},
    "--rating-column": {
        "metavar": "COLUMN",
        "help": "The column of ratings or amounts.",
    },
    "--time-column": {"metavar": "COLUMN", "help": "The column for splits by time."},
    "--event-column": {"metavar": "COLUMN", "help": "The column of kinds of event."},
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
    "--min-rating": {
        "type": float,
        "help": "Keep only rows rated at least this; -inf keeps all.",
    },
    "--event": {
        "multiple": True,
        "metavar": "KIND",
        "help": "Keep only this kind of event, such as purchase. Can be repeated; "
        "'*' keeps all.",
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


def _parse_columns(
    _: click.Context, __: Any, given: tuple[str, ...]
) -> dict[str, dict[str, str]]:
    columns: dict[str, dict[str, str]] = {}
    for text in given:
        name, _colon, pairs = text.partition(":")
        is_log = name in ("train", "test")
        roles = "user|item|" + ("rating|time|event" if is_log else "rank|score")
        for pair in pairs.split(","):
            if not (found := re.fullmatch(f"({roles})=(.+)", pair.strip())):
                raise click.BadParameter(
                    f"write {text!r} as NAME:ROLE=COLUMN,... with the roles "
                    + roles.replace("|", ", ")
                )
            columns.setdefault(name, {})[f"{found[1]}_column"] = found[2]
    return columns


columns_option = click.option(
    "--columns",
    multiple=True,
    metavar="NAME:ROLE=COLUMN,...",
    callback=_parse_columns,
    help="The columns of one file alone, such as mine:user=uid,item=3,score=est. NAME "
    "is train, test or that of a model.",
)


def read_split(
    train: str, test: str, columns: dict[str, dict[str, str]], **reading: Any
) -> list[Any]:
    """Both files, each with its own ``columns`` over the flags that they share."""
    from torch_geometric_cagcn.data import read_held_out, read_with_held_out

    held_out = read_held_out(test, **reading | columns.get("test", {}))
    return read_with_held_out(train, held_out, **reading | columns.get("train", {}))


def read_lists(
    path: Path, reading: dict[str, Any], name: str, **own_columns: str
) -> Any:
    """Lists may share the data's column names and encoding, but not its positions."""
    from torch_geometric_cagcn.data.ranked_lists import scan_ranked_lists

    shared = {
        key: reading[key]
        for key in ("user_column", "item_column", "encoding")
        if key in reading and not reading[key].isdecimal()
    }

    # The flags that all files share would also apply to the training file.
    own_flags = {
        f"{role}_column": Flag(f"--columns {name}:{role}=COLUMN")
        for role in ("user", "item", "rank", "score")
    }
    faults = []
    attempts = [shared, {}] if shared else [{}]
    for options in attempts:
        try:
            with shown_as(own_flags):
                lists = scan_ranked_lists(path, **options | own_columns)
        except InputError as error:
            faults.append(str(error))
            continue
        if "score_column" in own_columns and "rank_column" not in own_columns:
            if "rank" in lists:
                del lists["rank"]
            for source in lists.summary.sources:
                source.columns.pop("rank", None)
        return lists
    raise InputError("\nRead without the flags: ".join(dict.fromkeys(faults)))
