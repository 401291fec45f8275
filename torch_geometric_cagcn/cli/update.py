"""``cagcn update``."""

import hashlib
import json
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from torch_geometric_cagcn.cli import results
from torch_geometric_cagcn.cli.items import (
    files_of_items,
    item_options,
    keep_item_columns,
    read_item_labels,
)
from torch_geometric_cagcn.cli.output import (
    check_may_replace,
    device_option,
    echo_reading,
    overwrite_option,
)
from torch_geometric_cagcn.cli.reading import reading_options
from torch_geometric_cagcn.cli.scores import score_table
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.output_folder import OutputFolder
from torch_geometric_cagcn.progress import on_terminal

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
    "default when forgetting.",
)
@click.option(
    "--forget-users", type=Path, metavar="FILE", help="Users to erase, one id a line."
)
@click.option(
    "--forget-items", type=Path, metavar="FILE", help="Items to erase, one id a line."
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
@item_options
@overwrite_option
@device_option
@reading_options
def update(
    model: Path,
    files: tuple[str, ...],
    out: Path | None,
    forget_users: Path | None,
    forget_items: Path | None,
    refit: bool,
    check: bool,
    items: dict[str, Any],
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
    source = model / results.MODEL if model.is_dir() else model
    lists = {"users": forget_users, "items": forget_items}
    to_forget = {role: path for role, path in lists.items() if path}
    if not (files or to_forget or files_of_items(items) or refit):
        raise click.UsageError("Name a FILE of rows, of items, or of ids to forget")
    if out is None and not (to_forget and source.name == results.MODEL):
        raise click.UsageError("Missing option '--out'; it may be the model's folder")
    out = out or source.parent
    is_in_place = source.resolve() == (out / results.MODEL).resolve()
    inputs: list[str | Path] = [*files, *files_of_items(items), *to_forget.values()]
    if not is_in_place:
        inputs.append(source)
    with OutputFolder(out, results.RUN_FILES, inputs) as folder:
        if results.is_unfinished(out) and (is_in_place or not overwrite):
            raise InputError(
                f"'{out}' holds an unfinished run; finish it with 'cagcn train "
                "--resume', or choose another --out"
            )
        from torch_geometric_cagcn import Recommender
        from torch_geometric_cagcn.data import read_ids

        loaded = Recommender.load(source, device=device)
        encoding = reading.get("encoding")
        rows = _read_rows(loaded, files, reading)
        labels = read_item_labels(items, encoding, loaded.provenance.item_columns)
        ids = {role: read_ids(path, encoding) for role, path in to_forget.items()}
        has_ids = any(ids.values())
        job = _describe_job(source, rows, labels | {"forget": _listed(ids)}, refit)
        if not is_in_place:
            # Only a rerun of the same update may replace its own result.
            is_rerun = _facts_in(out).get("update", {}).get("job") == job
            check_may_replace(folder, overwrite or is_rerun)
        elif not (rows.num_edges or rows.left_out or labels or refit or has_ids):
            return

        record: dict[str, Any] = {"job": job}
        if has_ids:
            _forget(loaded, ids)
        else:
            record["reading"] = asdict(rows.summary)  # Its warnings may quote an id.
        num_users, num_items = len(loaded.user_ids), len(loaded.item_ids)
        loaded.update(rows, refit=refit, check=check, **labels)
        keep_item_columns(loaded, items)
        record["rows"] = asdict(loaded.last_update)
        _write(loaded, folder, source, record, refit, is_in_place, has_ids)
    if has_ids and not is_in_place:
        warnings.warn(
            f"'{model}' still holds what was forgotten; delete it", stacklevel=1
        )
    if rows.num_edges:
        click.echo(_account(loaded))
    if refit:
        click.echo(f"\n{score_table(loaded)}")
    new = len(loaded.user_ids) - num_users, len(loaded.item_ids) - num_items
    news = f"; new: {_users_and_items(*new)}" if any(new) else ""
    click.echo(f"Wrote the model to {out}{news}")


def _forget(model: "Recommender", ids: dict[str, list[str]]) -> None:
    num_users, num_items = len(model.user_ids), len(model.item_ids)
    model.forget(ids.get("users"), ids.get("items"))
    gone = num_users - len(model.user_ids), num_items - len(model.item_ids)
    click.echo(f"Forgot {_users_and_items(*gone)}; earlier reports are not kept")


def _users_and_items(num_users: int, num_items: int) -> str:
    users = "user" if num_users == 1 else "users"
    items = "item" if num_items == 1 else "items"
    return f"{num_users:,} {users} and {num_items:,} {items}"


def _listed(ids: dict[str, list[str]]) -> str | None:
    return json.dumps(ids) if ids else None


def _read_rows(
    model: "Recommender", files: tuple[str, ...], reading: dict[str, Any]
) -> "Interactions":
    """Says what was read."""
    from torch_geometric_cagcn.recommender.serve.later_files import read_update

    like = model.provenance.reading
    rows = read_update(list(files) or None, like, **reading, progress=on_terminal())
    if rows.num_edges:
        echo_reading({"update": rows.summary})
    elif files:
        click.echo("No new rows")
    return rows


def _describe_job(
    source: Path, rows: "Interactions", labels: dict[str, Any], refit: bool
) -> dict[str, Any]:
    """What an update is made of. Inputs count by their contents."""
    from torch_geometric_cagcn.data.fingerprint import fingerprint

    inputs = {"rows": rows, "left_out": rows.left_out, **labels}
    job = {name: fingerprint(each) for name, each in inputs.items() if each is not None}
    with source.open("rb") as file:
        model = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    return job | {"model": model, "refit": refit}


def _write(
    model: "Recommender",
    folder: OutputFolder,
    source: Path,
    record: dict[str, Any],
    refit: bool,
    is_in_place: bool,
    has_forgotten: bool,
) -> None:
    earlier = _facts_in(folder.path) if is_in_place else {}
    # Without a refit, the reports stay: like the scores, they describe the last fit.
    keep: tuple[str, ...] = results.RUN_FILES if is_in_place and not refit else ()
    if has_forgotten:  # The reports name users and items, and so may a reader's notes.
        keep = tuple(name for name in keep if name not in results.AUDIT_FILES)
        earlier.pop("reading", None)
    with folder.replacing(keep, like=source) as new:
        model.save(new / results.MODEL)
        facts = earlier
        if refit:
            facts = {"run": earlier["run"]} if "run" in earlier else {}
            options = earlier.get("run", {}).get("options", {})
            is_escaped = options.get("spreadsheet_safe", False)
            results.write_reports(model, new, {}, is_escaped, model.provenance.audit)
        facts |= model.metrics | {"settings": asdict(model.settings), "update": record}
        (new / results.METRICS_FILE).write_text(json.dumps(facts, indent=2) + "\n")


def _account(model: "Recommender") -> str:
    counts = model.last_update
    parts = [f"{counts.added:,} added"]
    if counts.already_held:
        parts.append(f"{counts.already_held:,} that repeat a known row, or each other")
    if counts.mistimed:
        parts.append(f"{counts.mistimed:,} set aside for their times")
    return f"Of the used rows: {' + '.join(parts)}"


def _facts_in(out: Path) -> dict[str, Any]:
    """Empty if the file is missing or damaged; the model holds its own scores."""
    try:
        return dict(json.loads((out / results.METRICS_FILE).read_bytes()))
    except (FileNotFoundError, TypeError, ValueError):
        return {}
