"""``cagcn study``: the analysis of CAGCN's authors, on any data."""

from pathlib import Path
from typing import Any

import click

from torch_geometric_cagcn.apps.cli.output import (
    device_option,
    echo_reading,
    overwrite_option,
)
from torch_geometric_cagcn.apps.cli.reading import reading_options
from torch_geometric_cagcn.apps.compare import STUDY_FIGURE, STUDY_RUNS, STUDY_TABLE
from torch_geometric_cagcn.data.profile import ITEM_FIELDS, MEANING_FIELDS
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.progress import on_terminal
from torch_geometric_cagcn.storage.output_folder import OutputFolder, check_may_replace

_COUNT = click.IntRange(min=1)


def _parse_starts(_: click.Context, __: Any, text: str) -> list[int]:
    parts = text.split(",")
    if not all(part.strip().isdecimal() and len(part) < 10 for part in parts):
        raise click.BadParameter("give the degrees at which groups start, as in 10,50")
    return sorted(set(map(int, parts)))


@click.command()
@click.argument("file")
@click.option(
    "--out",
    required=True,
    type=Path,
    metavar="DIR",
    help=f"The folder for {STUDY_FIGURE}, {STUDY_TABLE} and the runs.",
)
@click.option(
    "--test",
    metavar="FILE",
    help="Interactions to score on.  [default: a fifth of each user's]",
)
@click.option(
    "--preset",
    "extra_presets",
    type=click.Choice(["cagcn-gate"]),
    multiple=True,
    help="A model to add to the paper's three and their control.",
)
@click.option(
    "--seeds",
    type=_COUNT,
    default=3,
    show_default=True,
    help="How many runs of each model.",
)
@click.option(
    "--protocol",
    type=click.Choice(["clean", "published"]),
    default="clean",
    show_default=True,
    help="The published protocol looks at the test data, as the paper does.",
)
@click.option(
    "--epochs", type=_COUNT, help="The maximum number of epochs.  [default: 1000]"
)
@click.option("--batch-size", type=_COUNT, help="Pairs in a batch.  [default: 2048]")
@click.option(
    "--lr",
    type=float,
    help="The learning rate.  [default: 0.001 times the root of batch size / 2048]",
)
@click.option(
    "--lr-decay", is_flag=True, help="Let the learning rate fall to 0 over all epochs."
)
@click.option(
    "--eval-every", type=_COUNT, help="Epochs between validations.  [default: 5]"
)
@click.option("-k", type=_COUNT, help="The cut-off.  [default: 20]")
@click.option(
    "--groups",
    default="10,25,50,100,200,300",
    show_default=True,
    callback=_parse_starts,
    help="The training degrees at which groups start.",
)
@click.option("--data-root", metavar="DIR", help="Where named data sets are kept.")
@device_option
@overwrite_option
@reading_options(*ITEM_FIELDS, *MEANING_FIELDS)
def study(
    file: str,
    out: Path,
    test: str | None,
    extra_presets: tuple[str, ...],
    seeds: int,
    protocol: str,
    groups: list[int],
    data_root: str | None,
    device: str,
    overwrite: bool,
    reading: dict[str, Any],
    **settings: Any,
) -> None:
    """Compare CAGCN with LightGCN by degree, as its authors did, beside uniform
    weights.

    FILE holds interactions, or names a data set such as 'loseit'. The same command
    resumes where it was stopped, and several copies of it share the runs.
    """
    folder = OutputFolder(out, (STUDY_TABLE, STUDY_FIGURE), filter(None, [file, test]))
    if out.is_dir() and not (out / STUDY_RUNS).is_dir():
        check_may_replace(folder, overwrite)
    from torch_geometric_cagcn import data
    from torch_geometric_cagcn.apps.compare.study import recipes, run_study
    from torch_geometric_cagcn.apps.devices import as_device

    benchmark = file if file in data.BENCHMARKS and not Path(file).is_file() else None
    given = {name: value for name, value in settings.items() if value is not None}
    planned = recipes(benchmark, seeds, protocol, extra_presets, **given)
    target, progress = as_device(device), on_terminal()
    if benchmark is None:
        reading |= {"ratings": "ignore", "target_events": "*", "progress": progress}
        train, held_out = data.read_with_held_out(file, test, **reading)
    elif reading or test:
        raise InputError(f"{file!r} is used as published; to change it, name its files")
    else:
        train, held_out = data.load_benchmark(benchmark, data_root, progress)
    train.warn_if_feedback_is_ignored()
    read = {"train": train, "test": held_out}
    echo_reading(
        {role: rows.summary for role, rows in read.items() if rows is not None}
    )
    if train.feedback.keys() - {"order"}:
        click.echo("  Every row counts as a like here, as in the paper")

    title = f"{Path(file).name}: {protocol} protocol, {seeds} seed"
    title += "s" if seeds > 1 else ""
    table = run_study(
        folder,
        train,
        held_out,
        planned,
        starts=groups,
        title=title,
        device=target,
        overwrite=overwrite,
        progress=progress,
    )
    runs = table[table["part"] == "run"]
    runs = runs.pivot_table("value", ["model", "seed"], "metric", sort=False)
    text = runs.rename_axis(columns=None).to_string(float_format="{:.4g}".format)
    click.echo(f"\n{title}\n{text}\n")
    click.echo(f"Figure: {out / STUDY_FIGURE}\nTable: {out / STUDY_TABLE}")
