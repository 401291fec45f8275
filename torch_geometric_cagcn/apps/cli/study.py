"""``cagcn study``: the analysis of CAGCN's authors, on any data."""

import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from torch_geometric_cagcn.apps.cli.output import (
    check_may_replace,
    device_option,
    echo_reading,
    overwrite_option,
)
from torch_geometric_cagcn.apps.cli.reading import reading_options
from torch_geometric_cagcn.apps.cli.results import holds
from torch_geometric_cagcn.data.profile import ITEM_FIELDS, MEANING_FIELDS
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.progress import on_terminal
from torch_geometric_cagcn.storage.output_folder import OutputFolder, locked

FIGURE, TABLE, RUNS = "study.png", "study.csv", "study-runs"
_RECORD = Path(RUNS, "study.json")  # The data and options that the folder is for.
_CURE = "pass another --out, or --overwrite, which reuses the runs that still apply"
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
    help=f"The folder for {FIGURE}, {TABLE} and the runs.",
)
@click.option(
    "--test",
    metavar="FILE",
    help="Interactions to score on.  [default: a fifth of each user's]",
)
@click.option(
    "--preset",
    "further",
    type=click.Choice(["cagcn-gate"]),
    multiple=True,
    help="A further model, beside the paper's three.",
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
@click.option("--epochs", type=_COUNT, help="The most passes.  [default: 1000]")
@click.option("--batch-size", type=_COUNT, help="Pairs in a step.  [default: 2048]")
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
    further: tuple[str, ...],
    seeds: int,
    protocol: str,
    groups: list[int],
    data_root: str | None,
    device: str,
    overwrite: bool,
    reading: dict[str, Any],
    **settings: Any,
) -> None:
    """Compare CAGCN with LightGCN by degree, as its authors did.

    FILE holds interactions, or names a data set such as 'loseit'. The same command
    goes on where it was stopped, and several copies of it share the runs.
    """
    folder = OutputFolder(out, (TABLE, FIGURE), filter(None, [file, test]))
    turn = out / RUNS / "results.lock"  # Copies wait here for each other.
    if out.is_dir() and not (folder.is_empty() or (out / RUNS).is_dir()):
        check_may_replace(folder, overwrite)
    from torch_geometric_cagcn.apps.compare.study.figure import study_figure
    from torch_geometric_cagcn.apps.compare.study.runs import (
        edges_of_split,
        finish_runs,
        recipes,
    )
    from torch_geometric_cagcn.apps.compare.study.table import study_table
    from torch_geometric_cagcn.data import BENCHMARKS, write_csv
    from torch_geometric_cagcn.ops.backend import as_device
    from torch_geometric_cagcn.training.store import RunStore

    benchmark = file if file in BENCHMARKS and not Path(file).is_file() else None
    given = {name: value for name, value in settings.items() if value is not None}
    planned = recipes(benchmark, seeds, protocol, further, **given)
    place = as_device(device)
    split = _read_split(file, test, benchmark, data_root, reading)
    options = {"groups": groups, "runs": [asdict(each) for each in planned]}

    def claim_folder(must_match: bool) -> None:
        if must_match and holds(out, FIGURE, TABLE) and not holds(out, str(_RECORD)):
            raise InputError(f"'{out}' holds other results; {_CURE}")
        record = RunStore(out / _RECORD, must_match, kind="study", cure=_CURE)
        record.begin(edges_of_split(split), {"choice of options": options})
        record.save()

    with locked(turn, wait=True), folder:  # It refuses to replace an input.
        claim_folder(must_match=not overwrite)
    runs = finish_runs(out / RUNS, split, planned, place, on_terminal())

    table = study_table(split, runs, groups)
    noun = "seeds" if seeds > 1 else "seed"
    about = f"{Path(file).name}: {protocol} protocol, {seeds} {noun}"
    with locked(turn, wait=True), folder, folder.replacing() as new:
        claim_folder(must_match=True)  # Another study may have taken it since.
        write_csv(table.assign(protocol=protocol), new / TABLE)
        study_figure(table, runs, about).savefig(new / FIGURE, dpi=100)
    by_run = table[table["part"] == "run"]
    by_run = by_run.pivot_table("value", ["model", "seed"], "metric", sort=False)
    text = by_run.rename_axis(columns=None).to_string(float_format="{:.4g}".format)
    click.echo(f"\n{about}\n{text}\n\nFigure: {out / FIGURE}\nTable: {out / TABLE}")


def _read_split(
    file: str,
    test: str | None,
    benchmark: str | None,
    root: str | None,
    reading: dict[str, Any],
) -> Any:
    """The training graph, with the test pairs as its labels."""
    from torch_geometric_cagcn import data
    from torch_geometric_cagcn.apps.compare.seed_splits import split_of_seed

    progress = on_terminal()
    if benchmark is None:
        seen, held_out = data.read_with_held_out(
            file,
            test,
            **reading,
            ratings="ignore",
            target_events="*",
            progress=progress,
        )
    elif reading or test:
        raise InputError(f"{file!r} is used as published; to change it, name its files")
    else:
        seen, held_out = data.load_benchmark(benchmark, root, progress)
    seen.warn_of_feedback()
    read = {"train": seen, "test": held_out}
    echo_reading(
        {role: each.summary for role, each in read.items() if each is not None}
    )
    if seen.feedback.keys() - {"order"}:
        click.echo("  Every row counts as a like here, as in the paper")
    # All seeds share one split, so that a user's scores can be averaged over them.
    found = split_of_seed(seen, held_out, seed=0)
    if found.num_new_users:
        warnings.warn(
            f"{found.num_new_users:,} test users have no training interaction, and "
            "are left out: no model can learn their embeddings",
            stacklevel=1,
        )
    return found.data
