"""The flags that name a file of items, with their titles and categories."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from torch_geometric_cagcn.errors import InputError

_FLAGS = {
    "titles": ("FILE", "A table of items, whose titles are shown beside ids."),
    "title_column": ("COLUMN", "The titles in --titles."),
    "title_id_column": ("COLUMN", "The item ids in --titles."),
    "category_column": (
        "COLUMN",
        "The categories in --titles, for --max-per-category.",
    ),
}


def item_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the flags, and passes them as one dict, ``items``."""

    @wraps(command)
    def with_items(*args: Any, **options: Any) -> Any:
        items = {name: options.pop(name) for name in _FLAGS}
        if items["titles"] is None and (given := [n for n in items if items[n]]):
            raise InputError(f"'{given[0]}' needs --titles")
        return command(*args, items=items, **options)

    decorated: Callable[..., Any] = with_items
    for name, (metavar, text) in reversed(_FLAGS.items()):
        flag = f"--{name.replace('_', '-')}"
        decorated = click.option(flag, metavar=metavar, help=text)(decorated)
    return decorated


def read_item_labels(items: dict[str, Any], encoding: str | None) -> dict[str, Any]:
    """The arguments ``titles`` and ``categories``, as far as they were asked for."""
    from torch_geometric_cagcn import data
    from torch_geometric_cagcn.data.readers.columns import UnclearColumnsError

    path, labels = items["titles"], {}
    options = {"item_column": items["title_id_column"], "encoding": encoding}
    try:
        if path is not None:
            column = items["title_column"]
            labels["titles"] = data.read_titles(path, title_column=column, **options)
        if column := items["category_column"]:
            labels["categories"] = data.read_item_column(path, column, **options)
    except UnclearColumnsError as error:
        raise error.naming(
            item="title_id_column", title="title_column", category="category_column"
        ) from None
    return labels
