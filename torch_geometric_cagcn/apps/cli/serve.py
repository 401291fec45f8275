"""The commands that use a trained model."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from torch_geometric_cagcn.apps.cli.filters import filter_options, read_filters
from torch_geometric_cagcn.apps.cli.output import (
    device_option,
    echo_reading,
    k_option,
    overwrite_option,
    spreadsheet_option,
)
from torch_geometric_cagcn.apps.cli.reading import reading_options
from torch_geometric_cagcn.apps.recommender.folder import model_files
from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.profile import (
    ITEM_FIELDS,
    MEANING_FIELDS,
    ReadingProfile,
)
from torch_geometric_cagcn.errors import InputError, warn
from torch_geometric_cagcn.progress import on_terminal
from torch_geometric_cagcn.storage.file_names import EMBEDDING_FILES
from torch_geometric_cagcn.storage.output_folder import OutputFolder, check_may_replace

if TYPE_CHECKING:
    import pandas as pd

    from torch_geometric_cagcn import Recommender

AGREEMENT_FILE = "agreement.json"

model_argument = click.argument("model", type=click.Path(exists=True), metavar="DIR")
history_option = click.option(
    "--history", multiple=True, metavar="ITEM", help="An item of a new user; repeat it."
)
out_option = click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="A file for the lists: Parquet if its name ends in .parquet, and else CSV.  "
    "[default: standard output]",
)


@click.command()
@model_argument
@click.option(
    "--user",
    "users",
    multiple=True,
    metavar="ID",
    help="A user to list for. Can be repeated.  [default: all]",
)
@history_option
@click.option(
    "--histories",
    type=Path,
    metavar="FILE",
    help="Interactions of sessions, each served from its own items alone.",
)
@click.option(
    "--recent",
    type=Path,
    metavar="FILE",
    help="The latest interactions of known users, for these lists alone.",
)
@k_option(20)
@click.option(
    "--include-seen/--exclude-seen",
    default=None,
    help="Whether to list a user's own items.  "
    "[default: for known users, if trained with --repeats]",
)
@filter_options
@click.option(
    "--allow-pairs",
    type=Path,
    metavar="FILE",
    help="Users and items: these users get only their items here.",
)
@click.option(
    "--block-pairs", type=Path, metavar="FILE", help="Users and items to leave out."
)
@click.option(
    "--novelty",
    default=0.0,
    help="Above 0, favours less popular items. The report names a value.",
)
@click.option(
    "--new-share",
    default=0.0,
    help="Where own items are listed, the least share of a list that goes to others.",
)
@click.option(
    "--unknown",
    type=click.Choice(["error", "popular"]),
    default="error",
    show_default=True,
    help="What an unknown user or history gets.",
)
@out_option
@device_option
@spreadsheet_option
@reading_options(*ITEM_FIELDS, *MEANING_FIELDS)
def recommend(
    model: str,
    users: tuple[str, ...],
    history: tuple[str, ...],
    histories: Path | None,
    recent: Path | None,
    k: int,
    include_seen: bool | None,
    novelty: float,
    new_share: float,
    out: Path | None,
    unknown: str,
    device: str,
    spreadsheet_safe: bool,
    reading: dict[str, Any],
    **flags: Any,
) -> None:
    """Write top-K lists as CSV: user,item,rank,score.

    --histories and --recent are read as the training files were, unless a flag says
    otherwise. --encoding applies to all files.
    """
    if histories and (history or users):
        raise InputError(
            "--histories names its own users; leave out --user and --history"
        )
    if not (histories or recent) and (unused := reading.keys() - {"encoding"}):
        raise InputError(f"{argument(min(unused))} needs --histories or --recent")
    from torch_geometric_cagcn.apps.recommender.serve.later_files import read_histories

    _check_out(out, model, histories, recent, *flags.values())
    loaded = _load(model, device)
    like = loaded.profile
    sessions = read_histories(histories, like, **reading) if histories else None
    lists = loaded.recommend(
        users or None,
        k,
        history=sessions or history or None,
        recent=read_histories(recent, like, **reading) if recent else None,
        exclude_seen=None if include_seen is None else not include_seen,
        novelty=novelty,
        new_share=new_share,
        unknown=unknown,
        **read_filters(like, reading.get("encoding"), **flags),
    )
    if lists.empty and sessions is not None and not sessions.num_edges:
        warn(f"'{histories}' holds no history")
    elif lists.empty and out is not None:
        raise InputError(
            f"No item is left to recommend, so '{out}' stays as it was; see "
            "--include-seen, --allow and --block"
        )
    elif lists.empty:
        warn("No item is left to recommend; see --include-seen, --allow and --block")
    _print(lists, spreadsheet_safe, out)


@click.command()
@model_argument
@click.option(
    "--item",
    multiple=True,
    metavar="ID",
    help="The item to start from; repeat it for a list each.  [default: all]",
)
@k_option(20)
@filter_options
@click.option("--encoding", metavar="NAME", help="The text encoding of all files.")
@out_option
@spreadsheet_option
def similar(
    model: str,
    item: tuple[str, ...],
    k: int,
    out: Path | None,
    spreadsheet_safe: bool,
    **flags: Any,
) -> None:
    """Write the items nearest to an item, as CSV."""
    _check_out(out, model, *flags.values())
    asked = item[0] if len(item) == 1 else item or None
    lists = _load(model).similar_items(
        asked, k, **read_filters(ReadingProfile(), **flags)
    )
    _print(lists, spreadsheet_safe, out)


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
    """Write the items of a user's history that add most to a first-stage score."""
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
    help="The length of the scored lists. Can be repeated.  [default: 20]",
)
@click.option(
    "--repeats/--no-repeats",
    default=None,
    help="Whether a user's own items count.  [default: as trained]",
)
@device_option
@reading_options(*ITEM_FIELDS, *MEANING_FIELDS)
def evaluate(
    model: str,
    test: tuple[str, ...],
    k: tuple[int, ...],
    repeats: bool | None,
    device: str,
    reading: dict[str, Any],
) -> None:
    """Write a model's scores on a test file, as JSON.

    It is read as the training files were, unless a flag says otherwise. Rows that the
    model has learned are not scored. Baselines and the numbers of known and new users
    stand beside the scores. A day with nothing to score gives only those numbers.
    """
    from torch_geometric_cagcn.apps.recommender.serve.later_files import read_test

    loaded = _load(model, device)
    like = loaded.profile
    held_out = read_test(list(test), like, **reading, progress=on_terminal())
    echo_reading({"test": held_out.summary}, err=True)
    click.echo(json.dumps(loaded.evaluate(held_out, k, repeats=repeats), indent=2))


@click.command()
@model_argument
@click.option(
    "--out", required=True, type=Path, metavar="DIR", help="The folder to write."
)
@overwrite_option
@spreadsheet_option
def export(model: str, out: Path, overwrite: bool, spreadsheet_safe: bool) -> None:
    """Write the final embeddings with their ids: users.csv and items.csv.

    agreement.json says how much of the model's own lists their inner products give.
    """
    names = (*EMBEDDING_FILES, AGREEMENT_FILE)
    with OutputFolder(out, names, model_files(Path(model))) as folder:
        check_may_replace(folder, overwrite)
        from torch_geometric_cagcn.data import write_csv

        loaded = _load(model)
        frames, agreement = loaded.embeddings(), loaded.embedding_agreement()
        with folder.replacing() as new:
            for name, frame in zip(EMBEDDING_FILES, frames, strict=True):
                table = frame.add_prefix("e").reset_index()
                write_csv(table, new / name, spreadsheet_safe)
            (new / AGREEMENT_FILE).write_text(json.dumps(agreement, indent=2) + "\n")
    for name in names:
        click.echo(out / name)
    click.echo(
        "These vectors give {share:.0%} of the model's top {k}, measured on {users:,} "
        "users".format(**agreement)
    )


COMMANDS = (recommend, similar, explain, evaluate, export)


def _load(path: str, device: str = "cpu") -> "Recommender":
    from torch_geometric_cagcn import Recommender

    return Recommender.load(path, device=device)


def _check_out(out: Path | None, model: str, *options: Any) -> None:
    if out is None:
        return
    if not out.parent.is_dir():
        raise InputError(f"There is no folder '{out.parent}' for --out; make it first")
    inputs = [*model_files(Path(model)), *(p for p in options if isinstance(p, Path))]
    if out.resolve() in {path.resolve() for path in inputs}:
        raise InputError(f"'{out}' is an input of this command; choose another --out")


def _print(
    table: "pd.DataFrame", spreadsheet_safe: bool, out: Path | None = None
) -> None:
    from torch_geometric_cagcn.data import write_csv
    from torch_geometric_cagcn.storage.files import atomic_path

    if out is not None and out.suffix.lower() in (".parquet", ".pq"):
        with atomic_path(out) as scratch:
            table.to_parquet(scratch, index=False)
    else:
        write_csv(table, out or sys.stdout.buffer, spreadsheet_safe)
