"""``cagcn compare``: presets side by side, over several seeds."""

from pathlib import Path
from typing import Any

import click

from torch_geometric_cagcn.apps.cli.audit import groups_option
from torch_geometric_cagcn.apps.cli.output import (
    device_option,
    echo_reading,
    overwrite_option,
    spreadsheet_option,
)
from torch_geometric_cagcn.apps.cli.reading import reading_options
from torch_geometric_cagcn.apps.cli.settings import setting_options
from torch_geometric_cagcn.apps.compare import COMPARISON_TABLES, COMPARISON_TEXTS
from torch_geometric_cagcn.data.profile import ITEM_FIELDS
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.progress import on_terminal
from torch_geometric_cagcn.storage.output_folder import (
    OutputFolder,
    check_may_replace,
    holds,
)

_FINISHED_RUNS = "finished_runs.json"
_RESULTS = (*COMPARISON_TABLES, *COMPARISON_TEXTS)


@click.command("compare")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option(
    "--preset",
    "presets",
    required=True,
    multiple=True,
    metavar="NAME",
    help="A model to compare; repeat it. Differences are from the earlier ones.",
)
@click.option(
    "--seeds",
    type=click.IntRange(min=1),
    default=3,
    show_default=True,
    help="How many runs of each model. Their seeds count up from --seed.",
)
@click.option(
    "--out", required=True, type=Path, metavar="DIR", help="The folder for the results."
)
@click.option("--test", multiple=True, metavar="FILE", help="Interactions to score on.")
@click.option(
    "--test-size", type=float, help="The share to hold out, as in 'cagcn train'."
)
@click.option(
    "--split",
    type=click.Choice(["auto", "random", "time", "last", "order"]),
    default="auto",
    show_default=True,
    help="How to hold out, as in 'cagcn train'.",
)
@click.option("--data-root", metavar="DIR", help="Where named data sets are kept.")
@groups_option("equal-users")
@click.option(
    "--resume", is_flag=True, help="Keep the runs that --out has, and add the others."
)
@overwrite_option
@device_option
@spreadsheet_option
@setting_options
@reading_options(*ITEM_FIELDS)
def compare_presets(
    files: tuple[str, ...],
    presets: tuple[str, ...],
    seeds: int,
    out: Path,
    test: tuple[str, ...],
    test_size: float | None,
    split: str,
    data_root: str | None,
    groups: str | list[float],
    resume: bool,
    overwrite: bool,
    spreadsheet_safe: bool,
    reading: dict[str, Any],
    **settings: Any,
) -> None:
    """Train several presets with several seeds, and test their differences.

    FILE is as in 'cagcn train'. All presets get the same splits, and any setting that
    you give.
    """
    given = {name: value for name, value in settings.items() if value is not None}
    first_seed, k = given.pop("seed", 0), given.pop("k", 20)
    repeats = given.pop("repeats", False)
    models = {preset: {"preset": preset, **given} for preset in presets}
    seed_range = range(first_seed, first_seed + seeds)
    with OutputFolder(out, (*_RESULTS, _FINISHED_RUNS), [*files, *test]) as folder:
        has_runs = holds(out, _FINISHED_RUNS)
        if has_runs and not (resume or overwrite):
            raise InputError(
                f"'{out}' holds a comparison; pass --resume, or --overwrite"
            )
        check_may_replace(folder, overwrite or has_runs)
        from torch_geometric_cagcn import analysis
        from torch_geometric_cagcn.apps.compare.compare import runs_left_out
        from torch_geometric_cagcn.data.benchmarks import read_files_or_benchmark

        if has_runs and holds(out, *_RESULTS) and not overwrite:
            dropped = runs_left_out(out / _FINISHED_RUNS, models, seed_range)
            if dropped:
                raise InputError(
                    f"The tables in '{out}' would lose runs, such as '{dropped[0]}'; "
                    "repeat the earlier presets, seeds and settings, or pass "
                    "--overwrite as well"
                )
        data = read_files_or_benchmark(
            files, (), test, data_root, reading, split, on_terminal()
        )
        echo_reading({role: each.summary for role, each in data.items()})
        result = analysis.compare(
            data["train"],
            models,
            seed_range,
            test=data.get("test"),
            test_size=test_size,
            split=split,
            repeats=repeats,
            k=k,
            groups=groups,
            checkpoint=out / _FINISHED_RUNS,
            resume=resume,
            progress=on_terminal(),
        )
        with folder.replacing(keep=[_FINISHED_RUNS]) as new:
            result.save(new, spreadsheet_safe)
    click.echo(f"\n{result}\nWrote comparison.csv, .md and .tex to {out}")
