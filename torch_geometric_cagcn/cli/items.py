"""The flags that name a file of items, with their content, titles and categories."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.errors import InputError

if TYPE_CHECKING:
    from torch_geometric_cagcn import Recommender

_FLAGS = {
    "items": (
        "FILE",
        "A catalogue: ids, and any columns of text, categories or numbers. Its items "
        "can be recommended before anyone has had them.",
    ),
    "titles": ("FILE", "A table of items, whose titles are shown beside ids."),
    "title_column": ("COLUMN", "The titles in --titles, or else in --items."),
    "title_id_column": ("COLUMN", "The item ids in --titles and --items."),
    "category_column": (
        "COLUMN",
        "The categories in that file, for --max-per-category.",
    ),
}
_FLAG_OF_ROLE = {
    "item": "title_id_column",
    "title": "title_column",
    "category": "category_column",
}


def item_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the flags, and passes them as one dict, ``items``."""

    @wraps(command)
    def with_items(*args: Any, **options: Any) -> Any:
        items = {name: options.pop(name) for name in _FLAGS}
        if not files_of_items(items) and (given := [n for n in items if items[n]]):
            raise InputError(f"{argument(given[0])} needs --titles")
        return command(*args, items=items, **options)

    decorated: Callable[..., Any] = with_items
    for name, (metavar, text) in reversed(_FLAGS.items()):
        flag = f"--{name.replace('_', '-')}"
        decorated = click.option(flag, metavar=metavar, help=text)(decorated)
    return decorated


def files_of_items(items: dict[str, Any]) -> list[str]:
    return [items[name] for name in ("items", "titles") if items[name]]


def read_item_labels(
    items: dict[str, Any], encoding: str | None, kept: dict[str, str] | None = None
) -> dict[str, Any]:
    """The arguments ``items``, ``titles`` and ``categories``, as far as asked for.

    The columns that a model ``kept`` stand in for missing flags, if the file has them.
    """
    from torch_geometric_cagcn.data.readers.columns import UnclearColumnsError

    if not files_of_items(items):
        return {}
    borrowed = {
        name: column for name, column in (kept or {}).items() if not items[name]
    }
    try:
        return _read(items | borrowed, encoding)
    except UnclearColumnsError as error:
        unclear = [_FLAG_OF_ROLE[role] for role in error.roles]
        if not borrowed.keys() & unclear:
            raise error.naming(**_FLAG_OF_ROLE) from None
    if "category_column" in unclear:
        path = items["titles"] or items["items"]
        warnings.warn(
            f"'{path}' has no column {borrowed['category_column']!r}, so "
            f"no category changes; if it has them, pass {argument('category_column')}",
            stacklevel=1,
        )
    usable = {name: column for name, column in borrowed.items() if name not in unclear}
    return read_item_labels(items, encoding, usable)


def keep_item_columns(model: "Recommender", items: dict[str, Any]) -> None:
    """Lets the model remember the flags, for later files of items."""
    given = {name: items[name] for name in _FLAG_OF_ROLE.values() if items[name]}
    columns = model.provenance.item_columns | given
    model.provenance = replace(model.provenance, item_columns=columns)


def _read(items: dict[str, Any], encoding: str | None) -> dict[str, Any]:
    from torch_geometric_cagcn import data

    path, column = items["titles"] or items["items"], items["title_column"]
    options = {"item_column": items["title_id_column"], "encoding": encoding}
    labels: dict[str, Any] = {}
    if items["items"]:
        labels["items"] = data.read_items(items["items"], **options)
    if items["titles"] or column:
        labels["titles"] = data.read_titles(path, title_column=column, **options)
    if column := items["category_column"]:
        labels["categories"] = data.read_item_column(path, column, **options)
    return labels
