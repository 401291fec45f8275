"""The flags that narrow a list."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from torch_geometric_cagcn.errors import InputError

if TYPE_CHECKING:
    from torch_geometric_cagcn.data import ReadingProfile


def filter_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the flags. :func:`read_filters` turns them into arguments."""
    for flag, kind, metavar, text in reversed(
        [
            ("--allow", Path, "FILE", "The only items: a list, or a table."),
            ("--block", Path, "FILE", "Items to leave out."),
            ("--max-per-category", int, "N", "The most items of one category."),
            ("--categories", Path, "FILE", "A table of items.  [default: as trained]"),
            ("--category-column", str, "COLUMN", "The categories in --categories."),
        ]
    ):
        command = click.option(flag, type=kind, metavar=metavar, help=text)(command)
    return command


def read_filters(
    like: "ReadingProfile | None",
    encoding: str | None,
    categories: Path | None,
    category_column: str | None,
    max_per_category: int | None,
    **files: Path | None,
) -> dict[str, Any]:
    from torch_geometric_cagcn.data.id_lists import IdFile
    from torch_geometric_cagcn.recommender.serve.later_files import read_pairs
    from torch_geometric_cagcn.recommender.serve.list_rules import RuleParts

    found: dict[str, Any] = {"max_per_category": max_per_category}
    if categories is not None:
        found["categories"] = _read_categories(categories, category_column, encoding)
    elif category_column is not None:
        raise InputError("--category-column needs --categories")
    for rule in "allow", "block":
        path, pairs = files[rule], files.get(f"{rule}_pairs")
        found[rule] = path and IdFile(path, encoding)
        if pairs:
            found[rule] = RuleParts(found[rule], read_pairs(pairs, like, encoding))
    return found


def _read_categories(path: Path, column: str | None, encoding: str | None) -> Any:
    from torch_geometric_cagcn.data import read_item_column
    from torch_geometric_cagcn.data.readers.columns import UnclearColumnsError

    try:
        return read_item_column(path, column, encoding=encoding)
    except UnclearColumnsError as error:
        if "item" in error.roles:
            raise error.advising("Name the column of ids 'item'") from None
        raise error.naming(category="category_column") from None
