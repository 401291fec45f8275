"""``cagcn train``."""

import os
from contextlib import ExitStack
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from torch_geometric_cagcn.apps.cli.help import GroupedCommand
from torch_geometric_cagcn.apps.cli.items import (
    items_option,
    read_item_files,
    titles_option,
)
from torch_geometric_cagcn.apps.cli.output import (
    device_option,
    echo_meaning,
    echo_reading,
    overwrite_option,
    spreadsheet_option,
)
from torch_geometric_cagcn.apps.cli.reading import given_options, reading_options
from torch_geometric_cagcn.apps.cli.scores import files_written, score_table
from torch_geometric_cagcn.apps.cli.settings import setting_options
from torch_geometric_cagcn.apps.recommender.folder import ModelFolder, describe_run
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.data.profile import (
    ReadingProfile,
    stated_profile,
)
from torch_geometric_cagcn.progress import on_terminal
from torch_geometric_cagcn.storage.file_names import (
    CHECKPOINT,
)

_COMMON_OPTIONS = {
    "Results": {
        "out": "The folder for the results. Required.",
        "overwrite": "Replace the results in an existing folder.",
        "resume": "Go on from the checkpoint in --out.",
    },
    "Data": {
        "user_column": "The users, by name or position, if the guess is wrong.",
        "item_column": "The items.",
        "rating_column": "The ratings. Low ones count as dislikes.",
        "profile": "How to read the file, as 'cagcn inspect' writes it.",
        "items": "A catalogue, so that new items can be recommended.",
        "titles": "Titles to show beside the ids.",
    },
    "Testing": {
        "test": "Interactions to score on.",
        "test_size": "Without --test, the share to hold out.",
        "split": "auto, random, time, last or order.",
    },
    "Model": {
        "preset": "default, fast, paths, ease, lightgcn, cagcn, ...",
        "repeats": "Also recommend what a user has had before.",
        "device": "Such as cpu or cuda.",
    },
}
_NOT_RECORDED = {"files", "val", "test", "items", "titles", "data_root"}
_NOT_RECORDED |= {"out", "resume", "overwrite", "device"}
_FURTHER_OPTIONS = {
    "Reading the file": [each.name for each in fields(ReadingProfile)],
    "Settings of the model": [each.name for each in fields(Settings)],
}


@click.command(cls=GroupedCommand, common=_COMMON_OPTIONS, further=_FURTHER_OPTIONS)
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
    type=float,
    help="Without --test, the share to hold out.  [default: 0.1 if --split auto "
    "goes by time, else 0.2]",
)
@click.option(
    "--split",
    type=click.Choice(["auto", "random", "time", "last", "order"]),
    default="auto",
    show_default=True,
    help="Hold out at random for each user, by time, each user's last item, or "
    "their last share in the order of the rows. 'auto' goes as --test or --val was "
    "cut, or else by time if the times allow it.",
)
@click.option(
    "--preset",
    default="default",
    metavar="NAME",
    help="default, fast, paths, ease, mf, lightgcn, cagcn, cagcn-star, cagcn-gate, or "
    "a published row such as loseit-cagcn-star-sc.",
)
@items_option
@titles_option
@click.option("--data-root", metavar="DIR", help="Where named data sets are kept.")
@click.option("--resume", is_flag=True, help="Go on from the checkpoint in --out.")
@click.option(
    "--audit/--no-audit",
    default=True,
    help="Whether to audit the test lists, and write the report.  [default: audit]",
)
@overwrite_option
@device_option
@spreadsheet_option
@setting_options
@reading_options()
def train(
    files: tuple[str, ...],
    out: Path,
    test: tuple[str, ...],
    val: tuple[str, ...],
    test_size: float | None,
    split: str,
    preset: str,
    items: str | None,
    titles: str | None,
    data_root: str | None,
    resume: bool,
    audit: bool,
    overwrite: bool,
    device: str,
    spreadsheet_safe: bool,  # The run's record takes it to the reports.
    reading: dict[str, Any],
    **settings: Any,
) -> None:
    """Train on a file of interactions, or on a data set named such as 'gowalla'.

    Settings that you do not give are chosen on validation data. The model is scored on
    --test or else on a held-out slice, which the saved model then learns too.
    """
    with ExitStack() as stack:
        folder = ModelFolder.for_training(
            out, [*files, *val, *test, *filter(None, [items, titles])]
        )
        if is_writer := _is_first_rank():
            stack.enter_context(folder)
        is_complete = resume and not overwrite and folder.is_finished
        if is_writer and not is_complete:
            stack.enter_context(folder.training(resume, overwrite))

        from torch_geometric_cagcn import Recommender
        from torch_geometric_cagcn.apps.devices import joined
        from torch_geometric_cagcn.data.benchmarks import read_files_or_benchmark
        from torch_geometric_cagcn.data.feedback import Meaning

        device, rank = stack.enter_context(joined(device))
        progress = is_writer and on_terminal()
        settings = {
            name: value for name, value in settings.items() if value is not None
        }
        model = Recommender(preset, device=device, progress=progress, **settings)
        data = read_files_or_benchmark(
            files, val, test, data_root, reading, split, progress
        )
        summaries = {role: each.summary for role, each in data.items()}
        data |= read_item_files(items, titles, reading)
        run = describe_run(recorded_options(), data)
        if is_complete:
            if is_writer:
                folder.check_same_run(run, given_options())
                click.echo(f"Nothing to resume: '{out}' is complete", err=True)
            return
        meaning = Meaning.of(data["train"])
        if progress:  # Shown first, so that a misread file is noticed before training.
            echo_reading(summaries)
            echo_meaning(meaning.describe())
        model.inherit_forgotten(out)
        try:
            model.fit(
                # Handed over, so that `fit` can free them.
                data.pop("train"),
                val=data.pop("val", None),
                test=data.pop("test", None),
                **data,
                target_events=stated_profile(reading).target_events,
                test_size=test_size,
                split=split,
                checkpoint=out / CHECKPOINT,
                resume=resume,
                distributed=rank is not None,
                audit=audit,
            )
            if not is_writer:
                return
            folder.finish(model.save_into, summaries, run)
        except BaseException as error:
            if is_writer and model.is_fitted:
                is_saved = folder.keep_partial(
                    model.save_into, "interrupted" in model.metrics
                )
                kept = "the best model so far" if is_saved else "the earlier results"
                if isinstance(error, KeyboardInterrupt) and folder.is_unfinished:
                    click.echo(f"Kept {kept} in '{out}'; --resume goes on", err=True)
            raise
    if not progress:
        echo_reading(summaries)
    echo_meaning(model.understanding, summaries["train"])
    click.echo(f"\n{score_table(model)}\n{files_written(model, out)}")


def recorded_options() -> dict[str, Any]:
    """Those of the running command that shape its result. Inputs count by content."""
    options = click.get_current_context().params
    return {name: value for name, value in options.items() if name not in _NOT_RECORDED}


def _is_first_rank() -> bool:
    """Asks the environment, so that a refusal need not wait for torch to load."""
    return "TORCHELASTIC_RUN_ID" not in os.environ or os.environ["RANK"] == "0"
