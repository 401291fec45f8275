"""``cagcn update``."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from torch_geometric_cagcn.apps.cli.items import (
    items_option,
    read_item_files,
    titles_option,
)
from torch_geometric_cagcn.apps.cli.output import (
    device_option,
    echo_reading,
    overwrite_option,
)
from torch_geometric_cagcn.apps.cli.reading import reading_options
from torch_geometric_cagcn.apps.cli.scores import score_table
from torch_geometric_cagcn.apps.recommender.folder import ModelFolder, describe_update
from torch_geometric_cagcn.arguments import Flag, shown_as
from torch_geometric_cagcn.data.profile import ITEM_FIELDS, MEANING_FIELDS
from torch_geometric_cagcn.errors import InputError, warn
from torch_geometric_cagcn.progress import on_terminal
from torch_geometric_cagcn.storage.file_names import MODEL, RUN_FILES
from torch_geometric_cagcn.storage.output_folder import check_may_replace

if TYPE_CHECKING:
    from torch_geometric_cagcn import Recommender
    from torch_geometric_cagcn.data import Interactions


@click.command()
@click.argument("model", type=click.Path(exists=True, path_type=Path), metavar="DIR")
@click.argument("files", nargs=-1, metavar="[FILE...]")
@click.option(
    "--out",
    type=Path,
    metavar="DIR",
    help="The folder for the updated model; it may be the model's own, as it is by "
    "default when forgetting or restoring.",
)
@click.option("--forget-users", type=Path, metavar="FILE", help="Users to erase.")
@click.option("--forget-items", type=Path, metavar="FILE", help="Items to erase.")
@click.option(
    "--restore-users", type=Path, metavar="FILE", help="Erased users who may come back."
)
@click.option(
    "--restore-items",
    type=Path,
    metavar="FILE",
    help="Erased items that may come back.",
)
@click.option(
    "--refit",
    is_flag=True,
    help="Repeat the training and its test, with the settings that it chose.",
)
@click.option(
    "--check/--no-check",
    default=True,
    help="Whether to set aside a few rows whose times lie far from the model's, and to "
    "refuse many such rows, or foreign ids.  [default: check]",
)
@items_option
@titles_option
@overwrite_option
@device_option
@reading_options(*MEANING_FIELDS)
def update(
    model: Path,
    files: tuple[str, ...],
    out: Path | None,
    forget_users: Path | None,
    forget_items: Path | None,
    restore_users: Path | None,
    restore_items: Path | None,
    refit: bool,
    check: bool,
    items: str | None,
    titles: str | None,
    overwrite: bool,
    device: str,
    reading: dict[str, Any],
) -> None:
    """Add interactions, with any new users and items, to a model. Nothing is searched.

    Files are read as those of the training were, unless a flag says otherwise. Rows
    that the model has are skipped, so running it twice does no harm. A file with a
    header and no rows adds nothing.

    Forgetting takes users and items out of the model, and deletes its reports. Later
    rows of theirs are left out, with a warning.
    """
    source = model / MODEL if model.is_dir() else model
    id_files = {
        "forget": {"users": forget_users, "items": forget_items},
        "restore": {"users": restore_users, "items": restore_items},
    }
    paths = [path for each in id_files.values() for path in each.values() if path]
    if not (files or paths or items or titles or refit):
        raise click.UsageError("Name a FILE of rows, of items, or of ids to forget")
    if out is None and not (paths and source.name == MODEL):
        raise click.UsageError("Missing option '--out'; it may be the model's folder")
    out = out or source.parent
    is_in_place = source.resolve() == (out / MODEL).resolve()
    inputs: list[str | Path] = [*files, *filter(None, [items, titles]), *paths]
    if not is_in_place:
        inputs.append(source)
    with ModelFolder(out, inputs) as folder:
        if folder.is_unfinished and (is_in_place or not overwrite):
            raise InputError(
                f"'{out}' holds an unfinished run; finish it with 'cagcn train "
                "--resume', or choose another --out"
            )
        from torch_geometric_cagcn import Recommender

        loaded = Recommender.load(source, device=device)
        encoding = reading.get("encoding")
        rows = _read_rows(loaded, files, reading)
        tables = read_item_files(items, titles, reading, loaded.profile)
        before = loaded.provenance.forgotten
        gone = _apply_id_files(loaded, id_files, encoding)
        after = loaded.provenance.forgotten
        given = {"rows": rows, "left_out": rows.left_out, "forgotten": repr(after)}
        job = describe_update(source, given | tables, refit)
        earlier = folder.read_record()
        has_rows = rows.num_edges or rows.left_out or rows.guests
        if not is_in_place:
            # Only a rerun of the same update may replace its own result.
            is_rerun = earlier.get("update", {}).get("job") == job
            check_may_replace(folder, overwrite or is_rerun)
            run = ModelFolder(source.parent).read_record().get("run")
            earlier = {"run": run} if run else {}
        elif not (has_rows or tables or refit or after != before):
            if paths:
                click.echo("Nothing is left to forget or to restore")
            return
        num_users, num_items = len(loaded.user_ids), len(loaded.item_ids)
        of_items: dict[str, Any] = {name: reading.get(name) for name in ITEM_FIELDS[:3]}
        added = rows if has_rows else None
        loaded.update(added, refit=refit, check=check, **tables, **of_items)
        new = len(loaded.user_ids) - num_users, len(loaded.item_ids) - num_items
        counts = asdict(loaded.last_update)
        record = {
            "update": {"job": job, "reading": asdict(rows.summary), "rows": counts}
        }
        if refit:
            earlier.pop("reading", None)
        # Like the scores, the reports describe the last fit.
        keep = RUN_FILES if is_in_place and not refit else ()
        loaded.save_into(folder, earlier | record, keep, {} if refit else None, source)
    if after - before:
        click.echo(f"Forgot {_users_and_items(*gone)}; earlier reports are not kept")
        if not is_in_place:
            warn(f"'{model}' still holds what was forgotten; delete it")
    if back := before - after:
        click.echo(f"Restored {_users_and_items(len(back.users), len(back.items))}")
    if rows.num_edges:
        click.echo(_describe_rows(loaded))
    if refit:
        click.echo(f"\n{score_table(loaded)}")
    news = f"; new: {_users_and_items(*new)}" if any(new) else ""
    click.echo(f"Wrote the model to {out}{news}")


def _apply_id_files(
    model: "Recommender", id_files: dict[str, dict[str, Any]], encoding: str | None
) -> tuple[int, int]:
    """Restores, and then forgets. Returns how many users and items the model lost."""
    from torch_geometric_cagcn.data.read.id_lists import IdFile

    num_users, num_items = len(model.user_ids), len(model.item_ids)
    for verb, change in ("restore", model.restore), ("forget", model.forget):
        if files := {name: path for name, path in id_files[verb].items() if path}:
            with shown_as({name: Flag(f"--{verb}-{name}") for name in files}):
                change(**{n: IdFile(path, encoding) for n, path in files.items()})
    return num_users - len(model.user_ids), num_items - len(model.item_ids)


def _users_and_items(num_users: int, num_items: int) -> str:
    users = "user" if num_users == 1 else "users"
    items = "item" if num_items == 1 else "items"
    return f"{num_users:,} {users} and {num_items:,} {items}"


def _read_rows(
    model: "Recommender", files: tuple[str, ...], reading: dict[str, Any]
) -> "Interactions":
    """Says what was read."""
    from torch_geometric_cagcn.apps.recommender.serve.later_files import read_update

    like = model.profile
    rows = read_update(list(files) or None, like, **reading, progress=on_terminal())
    if rows.num_edges or rows.guests:
        echo_reading({"update": rows.summary})
    elif files:
        click.echo("No new rows")
    return rows


def _describe_rows(model: "Recommender") -> str:
    counts = model.last_update
    parts = [f"{counts.added:,} added"]
    if counts.already_held:
        parts.append(f"{counts.already_held:,} that repeat a known row, or each other")
    if counts.mistimed:
        parts.append(f"{counts.mistimed:,} set aside for their times")
    return f"Of the used rows: {' + '.join(parts)}"
