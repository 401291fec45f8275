"""``cagcn inspect``: how a file was understood."""

import json
import warnings
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from torch_geometric_cagcn.apps.cli.items import items_option, read_item_files
from torch_geometric_cagcn.apps.cli.reading import reading_options
from torch_geometric_cagcn.data.profile import (
    ReadingProfile,
)
from torch_geometric_cagcn.data.summary import listed
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.progress import on_terminal

if TYPE_CHECKING:
    from torch_geometric_cagcn.data import Interactions


@click.command()
@click.argument(
    "files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@reading_options()
@items_option
@click.option(
    "--write-profile",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write all that was stated or guessed as TOML, to edit and pass as --profile.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")
def inspect(
    files: tuple[Path, ...],
    reading: dict[str, Any],
    items: str | None,
    write_profile: Path | None,
    as_json: bool,
) -> None:
    """Show how a file of interactions is read.

    Prints the format, the columns, the counts, the skipped rows and the degrees.
    Several files are read as one.
    """
    from torch_geometric_cagcn.data import read_interactions

    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Shown below.
        rows = read_interactions(files, progress=on_terminal(), **reading)
    tables = read_item_files(items, None, reading)
    profile = rows.profile.updated(
        {"item_columns": tables["items"].kinds if items else None}
    )
    facts = _facts(rows) | {"profile": asdict(profile)}
    if write_profile is not None:
        inputs: list[Any] = [*files, *filter(None, [items])]
        if write_profile.exists() and any(map(write_profile.samefile, inputs)):
            raise InputError(
                f"'{write_profile}' is an input; name another file for the profile"
            )
        profile.save(write_profile)
    if as_json:
        click.echo(json.dumps(facts, indent=2))
        return
    for label, text in _lines(facts):
        click.echo(f"{label:<16}{text}".rstrip())


def _facts(data: "Interactions") -> dict[str, Any]:
    import numpy as np

    from torch_geometric_cagcn.data.feedback import (
        Meaning,
        count_dislikes,
        describe_reading,
        open_questions,
    )

    understanding = ""
    if (
        not (questions := open_questions(data))
        and (meaning := Meaning.of(data)).columns
    ):
        understanding = describe_reading(
            ReadingProfile(), meaning, count_dislikes(data, meaning)
        )

    def degrees(nodes: np.ndarray) -> dict[str, float]:
        degree = np.bincount(nodes)
        return {
            "min": int(degree.min()),
            "median": float(np.median(degree)),
            "mean": round(float(degree.mean()), 2),
            "max": int(degree.max()),
        }

    return {
        "users": data.num_users,
        "items": data.num_items,
        "interactions": data.num_edges,
        "user_degree": degrees(data.edge_index[0]),
        "item_degree": degrees(data.edge_index[1]),
        "first_users": data.user_ids[:3].tolist(),
        "first_items": data.item_ids[:3].tolist(),
        "has_time": data.row_time is not None,
        "understanding": understanding,
        **asdict(data.summary),
        "questions": questions,
    }


def _lines(facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for source in facts["sources"]:
        yield "File", source["name"]
        yield "Format", source["format"]
        roles = [f"{role} = {name}" for role, name in source["columns"].items()]
        yield "Columns", ", ".join(roles)
        if source["unused"]:
            yield "Not used", listed(source["unused"])
        yield "Rows", f"{source['rows']:,}"
        for label, key in ("Skipped", "skipped"), ("Without a time", "untimed"):
            for rows in source[key]:
                yield label, "{rows:,} with {reason}, first at {first}".format(**rows)
        yield "", ""

    for kind in "users", "items":
        examples = ", ".join(map(repr, facts[f"first_{kind}"]))
        yield kind.title(), f"{facts[kind]:,}, such as {examples}"
    yield "Interactions", f"{facts['interactions']:,} distinct pairs"
    if facts["repeats"]:
        yield "Repeats", f"{facts['repeats']:,}, each pair counted once"
    if facts["outside_core"]:
        yield "Outside k-core", f"{facts['outside_core']:,}, removed"
    for label, key in ("Items per user", "user"), ("Users per item", "item"):
        spread = facts[f"{key}_degree"].items()
        yield label, ", ".join(f"{name} {value:,.10g}" for name, value in spread)
    if facts["understanding"]:
        yield "For training", facts["understanding"]
    if kinds := facts["profile"]["item_columns"]:
        yield "Catalogue", listed([f"{name} = {kind}" for name, kind in kinds.items()])
    yield from (("Question", text) for text in facts["questions"])
    yield from (("Note", note) for note in facts["notes"])
    yield from (("Warning", text) for text in facts["warnings"])
