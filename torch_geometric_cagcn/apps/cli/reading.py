"""The flags that say how to read a file of interactions or of lists."""

import re
from collections.abc import Callable
from dataclasses import Field, fields
from functools import wraps
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from torch_geometric_cagcn.arguments import Flag, shown_as
from torch_geometric_cagcn.data.profile import ReadingProfile
from torch_geometric_cagcn.errors import InputError

Command = Callable[..., Any]


def reading_options(*without: str) -> Callable[[Command], Command]:
    """Adds a flag for each field of the profile but those named, and passes the flags
    that were given as one dict, ``reading``.
    """
    declared = [
        f
        for f in fields(ReadingProfile)
        if f.metadata["help"] and f.name not in without
    ]
    options = [
        click.option(
            "--profile",
            type=click.Path(exists=True, dir_okay=False),
            help="The options below as TOML, as 'cagcn inspect' writes them. A flag "
            "overrides the file, and what neither states is guessed.",
        ),
        *map(_option, declared),
        click.option(
            "--k-core",
            type=click.IntRange(min=1),
            metavar="K",
            help="Keep only users and items with at least K interactions. Test and "
            "validation files stay whole.",
        ),
    ]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_reading(*args: Any, **given: Any) -> Any:
            names = "profile", *(each.name for each in declared), "k_core"
            values = {name: given.pop(name) for name in names}
            reading = {name: values[name] for name in given_options() if name in values}
            return command(*args, reading=reading, **given)

        decorated: Command = with_reading
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate


def given_options() -> list[str]:
    """The names of the running command's options that the user gave."""
    context = click.get_current_context()
    source_of = context.get_parameter_source
    return [n for n in context.params if source_of(n) is not ParameterSource.DEFAULT]


def _option(declared: Field) -> Callable[[Command], Command]:
    name, kind, many = (
        declared.name,
        declared.metadata["kind"],
        declared.metadata["many"],
    )
    flag = "--" + (name.removesuffix("s") if many else name).replace("_", "-")
    settings: dict[str, Any] = {
        "help": declared.metadata["help"],
        "default": None,
        "multiple": many,
    }
    if isinstance(kind, tuple):
        settings |= {
            "type": click.Choice(kind),
            "default": "auto" if "auto" in kind else None,
        }
    elif kind == "switch":
        flag = f"{flag}/--no-{flag[2:]}"
    elif kind == "kinds":
        flag = "--item-kind"
        settings |= {
            "multiple": True,
            "metavar": "COLUMN=KIND",
            "callback": _parse_kinds,
        }
    elif kind == "number":
        settings["type"] = float
    else:
        settings["metavar"] = (
            "COLUMN" if kind == "column" else "KIND" if many else "TEXT"
        )
    if name == "rating_range":
        settings |= {"multiple": False, "nargs": 2, "metavar": "LOW HIGH"}
    if settings["multiple"]:
        settings["help"] += " Can be repeated."
    return click.option(flag, name, **settings)


def _parse_kinds(
    _: click.Context, __: Any, given: tuple[str, ...]
) -> dict[str, str] | None:
    return {
        text.rpartition("=")[0]: text.rpartition("=")[2] for text in given or ()
    } or None


def _parse_columns(
    _: click.Context, __: Any, given: tuple[str, ...]
) -> dict[str, dict[str, str]]:
    columns: dict[str, dict[str, str]] = {}
    for text in given:
        name, _colon, pairs = text.partition(":")
        is_log = name in ("train", "test")
        roles = "user|item|" + (
            "rating|quantity|time|event|order" if is_log else "rank|score"
        )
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
    from torch_geometric_cagcn.data.read import interactions

    own = (reading | columns.get(name, {}) for name in ("train", "test"))
    return interactions.read_split(train, [test], *own)


def read_lists(
    path: Path, reading: dict[str, Any], name: str, **own_columns: str
) -> Any:
    """Lists may share the data's column names and encoding, but not its positions."""
    from torch_geometric_cagcn.data.read.ranked_lists import scan_ranked_lists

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
