"""``cagcn train``."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from torch_geometric_cagcn.cli import results
from torch_geometric_cagcn.cli.output import (
    claim_output_folder,
    device_option,
    overwrite_option,
    spreadsheet_option,
)
from torch_geometric_cagcn.cli.reading import reading_options
from torch_geometric_cagcn.cli.settings import setting_options
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.progress import on_terminal


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option(
    "--out", required=True, type=Path, metavar="DIR", help="The folder for the results."
)
@click.option("--test", multiple=True, metavar="FILE", help="Interactions to score on.")
@click.option(
    "--val", multiple=True, metavar="FILE", help="Interactions to choose settings on."
)
@click.option(
    "--test-size",
    default=0.2,
    show_default=True,
    help="Without --test, the share to hold out.",
)
@click.option(
    "--split",
    type=click.Choice(["random", "time", "last", "order"]),
    default="random",
    show_default=True,
    help="Hold out at random for each user, by time, each user's last item, or "
    "their last share in the order of the rows.",
)
@click.option(
    "--preset",
    default="default",
    metavar="NAME",
    help="default, fast, paths, mf, lightgcn, cagcn, cagcn-star, or a published row "
    "such as loseit-cagcn-star-sc.",
)
@click.option("--titles", metavar="FILE", help="Item titles, to show beside ids.")
@click.option("--data-root", metavar="DIR", help="Where named data sets are kept.")
@click.option("--resume", is_flag=True, help="Go on from the checkpoint in --out.")
@overwrite_option
@device_option
@spreadsheet_option
@setting_options
@reading_options
def train(
    files: tuple[str, ...],
    out: Path,
    test: tuple[str, ...],
    val: tuple[str, ...],
    test_size: float,
    split: str,
    preset: str,
    titles: str | None,
    data_root: str | None,
    resume: bool,
    overwrite: bool,
    device: str,
    spreadsheet_safe: bool,
    reading: dict[str, Any],
    **settings: Any,
) -> None:
    """Train on a file of interactions, or on a data set named such as 'gowalla'.

    Settings that you do not give are chosen on validation data. The model is scored on
    --test or else on a held-out slice, which the saved model then learns too.
    """
    is_unfinished = results.is_unfinished(out)
    if is_unfinished and not (resume or overwrite):
        raise InputError(
            f"'{out}' holds an unfinished run; pass --resume, or --overwrite"
        )
    if resume and not overwrite and results.is_finished(out):
        click.echo(f"Nothing to resume: the run in '{out}' is complete", err=True)
        return
    # Resuming must not replace a model or a report that something else wrote.
    is_ours = is_unfinished or not results.holds_results(out)
    claim_output_folder(out, overwrite or (resume and is_ours))

    from torch_geometric_cagcn import Recommender
    from torch_geometric_cagcn.training.distributed import joined

    given = {name: value for name, value in settings.items() if value is not None}
    with (
        _noting_kept_work(out),
        results.replacing(out),
        joined(device) as (device, rank),
    ):
        progress = not rank and on_terminal()
        model = Recommender(preset, device=device, progress=progress, **given)
        source, held_out = _sources(files, test, data_root, reading, split, progress)
        try:
            model.fit(
                source,
                test=held_out,
                val=list(val) or None,
                test_size=test_size,
                split=split,
                titles=titles,
                checkpoint=out / results.CHECKPOINT,
                resume=resume,
                distributed=rank is not None,
                **reading,
            )
        except KeyboardInterrupt:
            if model.is_fitted:
                results.write_model(model, out)
                click.echo(
                    f"Kept the best model so far in '{out}'; --resume goes on", err=True
                )
            raise
    if not rank:
        with _noting_kept_work(out):
            results.write_results(model, out, spreadsheet_safe)
        click.echo(results.summary(model, out))


@contextmanager
def _noting_kept_work(out: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not isinstance(error, InputError) and results.is_unfinished(out):
            error.add_note(f"What was saved in '{out}' is kept; --resume goes on")
        raise


def _sources(
    files: tuple[str, ...],
    test: tuple[str, ...],
    root: str | None,
    reading: dict[str, Any],
    split: str,
    progress: bool,
) -> tuple[Any, Any]:
    from torch_geometric_cagcn.data import BENCHMARKS, load_benchmark

    name = files[0]
    if len(files) > 1 or name not in BENCHMARKS or Path(name).is_file():
        return list(files), list(test) or None
    if reading:
        raise InputError(f"{name!r} is used as published; to filter it, name its files")
    source, held_out = load_benchmark(name, root, progress, split == "order")
    return source, list(test) or held_out
