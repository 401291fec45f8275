"""Taking tables of items into a model's catalogue."""

import warnings
from collections.abc import Mapping
from typing import Any

from torch_geometric_cagcn.apps.recommender.forgotten import Forgotten
from torch_geometric_cagcn.apps.recommender.scorers.graph import Content
from torch_geometric_cagcn.apps.recommender.serve.catalogue import Catalogue
from torch_geometric_cagcn.data.items import CATEGORIES
from torch_geometric_cagcn.data.profile import ReadingProfile
from torch_geometric_cagcn.data.read.items import read_item_sources


def with_items(
    catalogue: Catalogue,
    sources: Mapping[str, Any],
    given: ReadingProfile,
    like: ReadingProfile,
    forgotten: Forgotten,
) -> Catalogue:
    """``sources`` has the arguments ``items``, ``titles`` and ``categories``."""
    known = catalogue.items.frame.get(CATEGORIES, ())
    for name, table in read_item_sources(sources, given, like, known).items():
        kept = forgotten.without_items(table)
        if table.kinds and (count := len(table.frame) - len(kept.frame)):
            warnings.warn(
                f"Left out {count:,} items of the catalogue that were forgotten",
                stacklevel=4,
            )
        catalogue = catalogue.with_items(name, kept)
    return catalogue


def content_of(catalogue: Catalogue, progress: bool) -> Content | None:
    if (table := catalogue.content) is None:
        return None
    # Imported here, since scikit-learn is slow to load.
    from torch_geometric_cagcn.apps.recommender.content import describe_items

    return describe_items(table, catalogue.items.kinds, progress)
