"""The commands that use a trained model."""

import json
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from torch_geometric_cagcn.cli.output import (
    check_may_replace,
    device_option,
    echo_reading,
    overwrite_option,
    spreadsheet_option,
)
from torch_geometric_cagcn.cli.reading import reading_options
from torch_geometric_cagcn.cli.results import model_inputs
from torch_geometric_cagcn.output_folder import OutputFolder
from torch_geometric_cagcn.progress import on_terminal

if TYPE_CHECKING:
    import pandas as pd

    from torch_geometric_cagcn import Recommender

model_argument = click.argument("model", type=click.Path(exists=True), metavar="DIR")
history_option = click.option(
    "--history", multiple=True, metavar="ITEM", help="An item of a new user; repeat it."
)


def k_option(default: int) -> Callable[..., Any]:
    return click.option(
        "-k",
        type=click.IntRange(min=1),
        default=default,
        show_default=True,
        help="How many items.",
    )


@click.command()
@model_argument
@click.option(
    "--user", "users", multiple=True, metavar="ID", help="Repeat it.  [default: all]"
)
@history_option
@k_option(20)
@click.option("--include-seen", is_flag=True, help="Do not hide a user's own items.")
@click.option(
    "--allow", type=Path, metavar="FILE", help="The only items, one id a line."
)
@click.option(
    "--block", type=Path, metavar="FILE", help="Items to leave out, one id a line."
)
@click.option(
    "--encoding", metavar="NAME", help="The text encoding of --allow and --block."
)
@click.option(
    "--unknown",
    type=click.Choice(["error", "popular"]),
    default="error",
    show_default=True,
    help="What an unknown user gets.",
)
@device_option
@spreadsheet_option
def recommend(
    model: str,
    users: tuple[str, ...],
    history: tuple[str, ...],
    k: int,
    include_seen: bool,
    allow: Path | None,
    block: Path | None,
    encoding: str | None,
    unknown: str,
    device: str,
    spreadsheet_safe: bool,
) -> None:
    """Write top-K lists as CSV: user,item,rank,score."""
    lists = _load(model, device).recommend(
        users or None,
        k,
        history=history or None,
        exclude_seen=not include_seen,
        allow=_read_ids(allow, encoding),
        block=_read_ids(block, encoding),
        unknown=unknown,
    )
    if lists.empty:
        warnings.warn(
            "No item is left to recommend; see --include-seen, --allow and --block",
            stacklevel=1,
        )
    _print(lists, spreadsheet_safe)


@click.command()
@model_argument
@click.option("--item", required=True, metavar="ID", help="The item to start from.")
@k_option(20)
@spreadsheet_option
def similar(model: str, item: str, k: int, spreadsheet_safe: bool) -> None:
    """Write the items nearest to one item, as CSV."""
    _print(_load(model).similar_items(item, k), spreadsheet_safe)


@click.command()
@model_argument
@click.option("--item", required=True, metavar="ID", help="The recommended item.")
@click.option("--user", metavar="ID", help="A known user.")
@history_option
@k_option(5)
@spreadsheet_option
def explain(
    model: str,
    item: str,
    user: str | None,
    history: tuple[str, ...],
    k: int,
    spreadsheet_safe: bool,
) -> None:
    """Write the items of a user's history that add most to an item's score."""
    _print(
        _load(model).explain(user, item, k, history=history or None), spreadsheet_safe
    )


@click.command()
@model_argument
@click.option(
    "--test", required=True, multiple=True, metavar="FILE", help="Unseen interactions."
)
@click.option(
    "-k",
    type=click.IntRange(min=1),
    multiple=True,
    default=[20],
    help="Repeat it.  [default: 20]",
)
@device_option
@reading_options
def evaluate(
    model: str,
    test: tuple[str, ...],
    k: tuple[int, ...],
    device: str,
    reading: dict[str, Any],
) -> None:
    """Write a model's scores on a test file, as JSON."""
    from torch_geometric_cagcn.data import read_held_out

    loaded = _load(model, device)
    held_out = read_held_out(list(test), **reading, progress=on_terminal())
    echo_reading({"test": held_out.summary}, err=True)
    click.echo(json.dumps(loaded.evaluate(held_out, k), indent=2))


@click.command()
@model_argument
@click.option(
    "--out", required=True, type=Path, metavar="DIR", help="The folder to write."
)
@overwrite_option
@spreadsheet_option
def export(model: str, out: Path, overwrite: bool, spreadsheet_safe: bool) -> None:
    """Write the final embeddings with their ids: users.csv and items.csv."""
    names = "users.csv", "items.csv"
    with OutputFolder(out, names, model_inputs(Path(model))) as folder:
        check_may_replace(folder, overwrite)
        from torch_geometric_cagcn.data import write_csv

        with folder.replacing() as new:
            for name, frame in zip(names, _load(model).embeddings(), strict=True):
                table = frame.add_prefix("e").reset_index()
                write_csv(table, new / name, spreadsheet_safe)
    for name in names:
        click.echo(out / name)


COMMANDS = (recommend, similar, explain, evaluate, export)


def _load(path: str, device: str = "cpu") -> "Recommender":
    from torch_geometric_cagcn import Recommender

    return Recommender.load(path, device=device)


def _read_ids(path: Path | None, encoding: str | None) -> list[str] | None:
    from torch_geometric_cagcn.data import read_ids

    return None if path is None else read_ids(path, encoding)


def _print(table: "pd.DataFrame", spreadsheet_safe: bool) -> None:
    from torch_geometric_cagcn.data import write_csv

    write_csv(table, sys.stdout.buffer, spreadsheet_safe)
