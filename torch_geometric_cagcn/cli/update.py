"""``cagcn update``."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from torch_geometric_cagcn.cli import results
from torch_geometric_cagcn.cli.items import item_options, read_item_labels
from torch_geometric_cagcn.cli.output import (
    check_may_replace,
    device_option,
    echo_reading,
    overwrite_option,
)
from torch_geometric_cagcn.cli.reading import reading_options
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.output_folder import OutputFolder
from torch_geometric_cagcn.progress import on_terminal


@click.command()
@click.argument("model", type=click.Path(exists=True, path_type=Path), metavar="DIR")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option(
    "--out",
    required=True,
    type=Path,
    metavar="DIR",
    help="The folder for the updated model; it may be the model's own.",
)
@click.option(
    "--refit", is_flag=True, help="Train from the start, with the model's settings."
)
@item_options
@overwrite_option
@device_option
@reading_options
def update(
    model: Path,
    files: tuple[str, ...],
    out: Path,
    refit: bool,
    items: dict[str, Any],
    overwrite: bool,
    device: str,
    reading: dict[str, Any],
) -> None:
    """Add interactions, with any new users and items, to a model. Nothing is searched.

    Rows that the model has are skipped, so running it twice does no harm. A file with
    a header and no rows adds nothing.
    """
    source = model / results.MODEL if model.is_dir() else model
    is_in_place = source.resolve() == (out / results.MODEL).resolve()
    inputs = [*files, *filter(None, [items["titles"]]), *[source] * (not is_in_place)]
    with OutputFolder(out, results.RUN_FILES, inputs) as folder:
        if results.is_unfinished(out) and (is_in_place or not overwrite):
            raise InputError(
                f"'{out}' holds an unfinished run; finish it with 'cagcn train "
                "--resume', or choose another --out"
            )
        if not is_in_place:
            check_may_replace(folder, overwrite or _was_updated_from(out, source))

        from torch_geometric_cagcn import Recommender

        loaded = Recommender.load(source, device=device)
        users, known_items = len(loaded.user_ids), len(loaded.item_ids)
        rows = _read_rows(files, reading)
        labels = read_item_labels(items, reading.get("encoding"))
        if rows is None and is_in_place and not (refit or labels):
            return
        loaded.update(rows, refit=refit, **labels)
        # In place, the reports stay: like the scores, they describe the last fit.
        with folder.replacing(keep=results.RUN_FILES if is_in_place else ()) as new:
            loaded.save(new / results.MODEL)
            facts = _earlier_facts(out) if is_in_place and not refit else {}
            facts |= loaded.metrics | {"settings": asdict(loaded.settings)}
            summary = None if rows is None else asdict(rows.summary)
            facts["update"] = {"of": _digest(source), "reading": summary}
            (new / results.METRICS_FILE).write_text(json.dumps(facts, indent=2) + "\n")
    click.echo(
        f"Wrote the model to {out}, with {len(loaded.user_ids) - users:,} new users "
        f"and {len(loaded.item_ids) - known_items:,} new items"
    )


def _read_rows(files: tuple[str, ...], reading: dict[str, Any]) -> Any:
    """Says what was read. ``None`` stands for no rows."""
    from torch_geometric_cagcn.data import read_interactions
    from torch_geometric_cagcn.data.readers.scanning import NoRowsError

    try:
        rows = read_interactions(list(files), **reading, progress=on_terminal())
    except NoRowsError as error:
        click.echo(f"{error}\nNo new rows")
        return None
    echo_reading({"update": rows.summary})
    return rows


def _earlier_facts(out: Path) -> dict[str, Any]:
    """Empty if the file is missing or damaged; the model holds its own scores."""
    try:
        return dict(json.loads((out / results.METRICS_FILE).read_bytes()))
    except (FileNotFoundError, TypeError, ValueError):
        return {}


def _was_updated_from(out: Path, source: Path) -> bool:
    """A rerun may replace its own earlier result."""
    return _earlier_facts(out).get("update", {}).get("of") == _digest(source)


def _digest(model: Path) -> str:
    with model.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
