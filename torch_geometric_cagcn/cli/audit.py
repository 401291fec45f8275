"""``cagcn audit``: degree bias in the lists of any recommender."""

import shutil
import textwrap
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from torch_geometric_cagcn.cli.output import (
    claim_output_folder,
    overwrite_option,
    spreadsheet_option,
)
from torch_geometric_cagcn.cli.reading import reading_options
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.progress import on_terminal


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


@click.command()
@click.option("--train", required=True, metavar="FILE", help="What was trained on.")
@click.option("--test", required=True, metavar="FILE", help="What was held out.")
@click.option(
    "--recs",
    required=True,
    multiple=True,
    metavar="NAME=FILE",
    callback=_parse_recs,
    help="A model's lists (user, item, and rank or score), or a folder that 'cagcn "
    "train' wrote. Repeat it to compare models.",
)
@click.option(
    "-k", type=click.IntRange(min=1), default=20, show_default=True, help="The cut-off."
)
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
@click.option(
    "--groups",
    default="log",
    show_default=True,
    callback=_parse_groups,
    help="How to group degrees: log, fixed-width, equal-users, equal-interactions, or "
    "where groups start, as in 10,50,100.",
)
@spreadsheet_option
@reading_options
def audit(
    train: str,
    test: str,
    recs: dict[str, Path],
    out: Path,
    overwrite: bool,
    spreadsheet_safe: bool,
    reading: dict[str, Any],
    **options: Any,
) -> None:
    """Find out whom a recommender serves: light users or heavy ones.

    The lists can come from any system. The verdict needs them deeper than the cut-off:
    for the top 20, write each user's top 200.
    """
    claim_output_folder(out, overwrite)
    from torch_geometric_cagcn import analysis
    from torch_geometric_cagcn.recommender.fitting import as_splits

    progress = on_terminal()
    result = analysis.audit(
        *as_splits(train, test, **reading, progress=progress),
        {name: _lists(path, reading) for name, path in recs.items()},
        progress=progress,
        **options,
    )
    result.save(out, spreadsheet_safe)
    width = min(shutil.get_terminal_size().columns, 88)
    for paragraph in str(result).split("\n\n"):
        click.echo(textwrap.fill(paragraph, width) + "\n")
    click.echo(f"Report: {out / 'report.html'}")


def _lists(path: Path, reading: dict[str, Any]) -> Any:
    """Lists may share the data's column names and encoding, but not its positions."""
    from torch_geometric_cagcn import Recommender
    from torch_geometric_cagcn.data import read_ranked_lists
    from torch_geometric_cagcn.recommender.model_file import locate

    model = locate(path)
    if model.suffix == ".safetensors" and model.exists():
        return Recommender.load(model)
    shared = {
        name: reading[name]
        for name in ("user_column", "item_column", "encoding")
        if name in reading and not reading[name].isdecimal()
    }
    if not shared:
        return path
    faults = []
    for options in (shared, {}):
        try:
            return read_ranked_lists(path, **options)
        except InputError as error:
            faults.append(str(error))
    raise InputError("\nRead without the flags: ".join(dict.fromkeys(faults)))
