"""``cagcn inspect``: how a file was understood."""

import json
import warnings
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from torch_geometric_cagcn.cli.reading import reading_options
from torch_geometric_cagcn.progress import on_terminal

if TYPE_CHECKING:
    from torch_geometric_cagcn.data import Interactions


@click.command()
@click.argument(
    "files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@reading_options
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")
def inspect(files: tuple[Path, ...], reading: dict[str, Any], as_json: bool) -> None:
    """Show how a file of interactions is read.

    Prints the format, the columns, the counts, the skipped rows and the degrees.
    Several files are read as one.
    """
    from torch_geometric_cagcn.data import read_interactions

    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Shown below.
        facts = _facts(read_interactions(files, progress=on_terminal(), **reading))
    if as_json:
        click.echo(json.dumps(facts, indent=2))
        return
    for label, text in _lines(facts):
        click.echo(f"{label:<16}{text}".rstrip())


def _facts(data: "Interactions") -> dict[str, Any]:
    import numpy as np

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
        "has_time": data.time is not None,
        "understanding": data.signals.meaning.describe() if data.signals else "",
        **asdict(data.summary),
    }


def _lines(facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for source in facts["sources"]:
        yield "File", source["name"]
        yield "Format", source["format"]
        roles = [f"{role} = {name}" for role, name in source["columns"].items()]
        yield "Columns", ", ".join(roles)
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
    yield from (("Note", note) for note in facts["notes"])
    yield from (("Warning", text) for text in facts["warnings"])
