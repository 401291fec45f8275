"""``cagcn audit``: degree bias in the lists of any recommender."""

import shutil
import sys
import textwrap
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from torch_geometric_cagcn.apps.cli.output import (
    echo_reading,
    k_option,
    overwrite_option,
    spreadsheet_option,
)
from torch_geometric_cagcn.apps.cli.reading import (
    columns_option,
    read_lists,
    read_split,
    reading_options,
)
from torch_geometric_cagcn.apps.recommender.folder import model_files
from torch_geometric_cagcn.data.profile import ITEM_FIELDS
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.progress import on_terminal
from torch_geometric_cagcn.storage.file_names import AUDIT_FILES, EMBEDDING_FILES, MODEL
from torch_geometric_cagcn.storage.output_folder import (
    OutputFolder,
    check_may_replace,
    holds,
)


def _parse_recs(_: click.Context, __: Any, given: tuple[str, ...]) -> dict[str, Path]:
    recs: dict[str, Path] = {}
    for text in given:
        name, _equals, location = text.partition("=")
        if not location or Path(text).exists():
            name, location = Path(text).stem, text
        if not name or name in recs:
            raise click.BadParameter(f"give {text!r} a name of its own, as NAME=FILE")
        # A shell leaves the ~ in NAME=~/FILE as it is.
        recs[name] = Path(location).expanduser()
        if not recs[name].exists():
            raise click.BadParameter(f"there is no file {location!r}")
    return recs


def _parse_groups(_: click.Context, __: Any, text: str) -> str | list[float]:
    with suppress(ValueError):
        return [float(start) for start in text.split(",")]
    return text.replace("-", "_")


def groups_option(default: str) -> Callable[..., Any]:
    return click.option(
        "--groups",
        default=default,
        show_default=True,
        callback=_parse_groups,
        help="How to group degrees: log, fixed-width, equal-users, equal-interactions, "
        "or where groups start, as in 10,50,100.",
    )


@click.command("audit")
@click.option("--train", required=True, metavar="FILE", help="What was trained on.")
@click.option("--test", required=True, metavar="FILE", help="What was held out.")
@click.option(
    "--recs",
    required=True,
    multiple=True,
    metavar="NAME=FILE",
    callback=_parse_recs,
    help="A model's lists (user, item, and rank or score), or a folder that 'cagcn "
    "train' or 'cagcn export' wrote. Repeat it to compare models; the findings are "
    "about the first.",
)
@k_option(20, "The cut-off.")
@click.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The folder for report.html, audit.json and per_user.csv.",
)
@overwrite_option
@click.option(
    "--margin",
    default=0.05,
    show_default=True,
    help="The largest relative gap between light and heavy users that counts as none.",
)
@groups_option("log")
@click.option(
    "--repeats", is_flag=True, help="A user's training items may be listed, and count."
)
@spreadsheet_option
@reading_options(*ITEM_FIELDS)
@columns_option
def audit_lists(
    train: str,
    test: str,
    recs: dict[str, Path],
    out: Path,
    overwrite: bool,
    repeats: bool,
    spreadsheet_safe: bool,
    reading: dict[str, Any],
    columns: dict[str, dict[str, str]],
    **options: Any,
) -> None:
    """Find out which users and items a recommender serves, why, and what to do.

    The lists can come from any system. The verdict needs them deeper than the cut-off:
    for the top 20, write each user's top 200.
    """
    tables = {name for name, path in recs.items() if not _is_model(path)}
    # Lists that are named "train" or "test" make that name ambiguous.
    _check_columns(columns, tables ^ {"train", "test"})
    inputs: list[str | Path] = [train, test]
    for path in recs.values():
        inputs += model_files(path) if _is_model(path) else [path]
    with OutputFolder(out, AUDIT_FILES, inputs) as folder:
        check_may_replace(folder, overwrite)
        from torch_geometric_cagcn.analysis import audit

        progress = on_terminal()
        seen, held_out = read_split(train, test, columns, **reading, progress=progress)
        lists = {
            name: _load(path, reading, name, **columns.get(name, {}))
            for name, path in recs.items()
        }
        options |= {"exclude_seen": not repeats, "progress": progress}
        result = audit(seen, held_out, lists, **options)
        for name, table in lists.items():
            if hasattr(table, "summary"):
                result.reading[f"lists of {name}"] = table.summary
        with folder.replacing() as new:
            result.save(new, spreadsheet_safe)
    echo_reading(result.reading)
    click.echo()
    width = min(shutil.get_terminal_size().columns, 88)
    for paragraph in str(result).split("\n\n"):
        click.echo(textwrap.fill(paragraph, width) + "\n")
    click.echo(f"Report: {out / 'report.html'}")


@click.command("reorder")
@click.argument("lists", type=click.Path(exists=True, path_type=Path))
@click.option("--train", required=True, metavar="FILE", help="What was trained on.")
@click.option(
    "--novelty",
    required=True,
    type=float,
    help="0 keeps the order; an audit suggests a value.",
)
@k_option(20)
@spreadsheet_option
@reading_options(*ITEM_FIELDS)
@columns_option
def reorder_lists(
    lists: Path,
    train: str,
    novelty: float,
    k: int,
    spreadsheet_safe: bool,
    reading: dict[str, Any],
    columns: dict[str, dict[str, str]],
) -> None:
    """Move any system's lists toward less popular items, and write them as CSV.

    In --columns, the two files are called lists and train.
    """
    from torch_geometric_cagcn import analysis
    from torch_geometric_cagcn.data import read_interactions, write_csv

    if _is_model(lists) or holds(lists, *EMBEDDING_FILES):
        raise InputError(f"'{lists}' is a model; use 'cagcn recommend --novelty'")
    _check_columns(columns, {"train", "lists"})
    own: dict[str, Any] = columns.get("train", {})
    seen = read_interactions(train, **reading | own, progress=on_terminal())
    ranked = _load(lists, reading, "lists", **columns.get("lists", {}))
    table = analysis.reorder(ranked, seen, novelty, k)
    write_csv(table, sys.stdout.buffer, spreadsheet_safe)


def _check_columns(columns: dict[str, Any], files: set[str]) -> None:
    if unknown := sorted(columns.keys() - files):
        raise InputError(f"--columns names {unknown}; it can name {sorted(files)}")


def _is_model(path: Path) -> bool:
    return path.suffix == ".safetensors" or holds(path, MODEL)


def _load(path: Path, reading: dict[str, Any], name: str, **columns: str) -> Any:
    """Loads a saved model, a folder of embeddings, or a file of lists."""
    from torch_geometric_cagcn import Recommender
    from torch_geometric_cagcn.analysis.auditing.sources import read_embeddings

    if _is_model(path):
        return Recommender.load(path)
    if holds(path, *EMBEDDING_FILES) and not columns:
        return tuple(read_embeddings(path / each) for each in EMBEDDING_FILES)
    return read_lists(path, reading, name, **columns)
