"""The flags that narrow a list."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from torch_geometric_cagcn.data.profile import ReadingProfile
from torch_geometric_cagcn.errors import InputError


def filter_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the flags. :func:`read_filters` turns them into arguments."""
    for flag, kind, metavar, text in reversed(
        [
            ("--allow", Path, "FILE", "The only items: a list, or a table."),
            ("--block", Path, "FILE", "Items to leave out."),
            ("--max-per-category", int, "N", "The most items of one category."),
            ("--categories", Path, "FILE", "A table of items.  [default: as trained]"),
            ("--title-id-column", str, "COLUMN", "The ids in --categories."),
            ("--category-column", str, "COLUMN", "The categories in --categories."),
        ]
    ):
        command = click.option(flag, type=kind, metavar=metavar, help=text)(command)
    return command


def read_filters(
    like: ReadingProfile,
    encoding: str | None,
    categories: Path | None,
    title_id_column: str | None,
    category_column: str | None,
    max_per_category: int | None,
    **files: Path | None,
) -> dict[str, Any]:
    from torch_geometric_cagcn.apps.recommender.serve.filters import RuleParts
    from torch_geometric_cagcn.apps.recommender.serve.later_files import read_pairs
    from torch_geometric_cagcn.data.read.id_lists import IdFile
    from torch_geometric_cagcn.data.read.items import read_item_sources

    found: dict[str, Any] = {"max_per_category": max_per_category}
    if categories is not None:
        columns = {
            "title_id_column": title_id_column,
            "category_column": category_column,
        }
        given = ReadingProfile(encoding=encoding).updated(columns)
        found |= read_item_sources({"categories": categories}, given)
    elif category_column or title_id_column:
        raise InputError("--category-column and --title-id-column need --categories")
    for rule in "allow", "block":
        path, pairs = files[rule], files.get(f"{rule}_pairs")
        found[rule] = path and IdFile(path, encoding)
        if pairs:
            by_user = read_pairs(rule, IdFile(pairs, encoding), like, encoding)
            found[rule] = RuleParts(found[rule], by_user)
    return found
