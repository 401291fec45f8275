"""The flags that name a file of items."""

from typing import TYPE_CHECKING, Any

import click

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.profile import (
    ITEM_FIELDS,
    ReadingProfile,
    stated_profile,
)
from torch_geometric_cagcn.errors import InputError

if TYPE_CHECKING:
    from torch_geometric_cagcn.data.items import Items

items_option = click.option(
    "--items",
    metavar="FILE",
    help="A catalogue: ids, and any columns of text, categories or numbers. Its items "
    "can be recommended before anyone has had them.",
)
titles_option = click.option(
    "--titles",
    metavar="FILE",
    help="A table of items, whose titles are shown beside ids.",
)


def read_item_files(
    items: str | None,
    titles: str | None,
    reading: dict[str, Any],
    like: ReadingProfile | None = None,
) -> dict[str, "Items"]:
    """The arguments ``items``, ``titles`` and ``categories``, if there are any."""
    from torch_geometric_cagcn.data.read.items import read_item_sources

    if not (items or titles) and (unused := reading.keys() & set(ITEM_FIELDS)):
        raise InputError(f"{argument(min(unused))} needs --titles or --items")
    sources = {"items": items, "titles": titles}
    return read_item_sources(sources, stated_profile(reading), like or ReadingProfile())
