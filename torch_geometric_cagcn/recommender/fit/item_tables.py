"""Taking a table of items into a model's catalogue."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.interactions import extend_ids
from torch_geometric_cagcn.data.item_columns import as_text, is_number_column
from torch_geometric_cagcn.data.readers.names import plain, usual_columns
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.recommender.forgotten import Forgotten
from torch_geometric_cagcn.recommender.scorers.graph import Content
from torch_geometric_cagcn.recommender.serve.catalogue import Catalogue


def with_items(
    catalogue: Catalogue, table: pd.DataFrame, forgotten: Forgotten
) -> Catalogue:
    """New items come after the others. A filled cell replaces an earlier one, and
    columns with the usual names give titles and categories too.
    """
    if (is_out := forgotten.find("item", table.index)).any():
        warnings.warn(
            f"Left out {is_out.sum():,} items of the catalogue that were forgotten",
            stacklevel=4,
        )
        table = table[~is_out]
    if not len(table):
        return catalogue
    item_ids, position = extend_ids(catalogue.item_ids, table.index)
    if catalogue.content is None:
        _check_overlap(catalogue.item_ids, table.index, position)
    else:
        table = _named_like(table, catalogue.content)
    catalogue = catalogue.widened(catalogue.user_ids, item_ids)
    content = table.set_axis(position)
    content = content[~content.index.duplicated()].reindex(range(len(item_ids)))
    if catalogue.content is not None:
        content = _over(content, catalogue.content)
    labels = {}
    for name, role in ("titles", "title"), ("categories", "category"):
        if found := usual_columns(role, table.columns.tolist()):
            texts = as_text(table.iloc[:, found[0]])
            labels[name] = texts[texts != ""] if (texts != "").any() else None
    return replace(catalogue, content=content).labelled(
        labels.get("titles"), labels.get("categories")
    )


def content_of(catalogue: Catalogue, progress: bool) -> Content | None:
    if catalogue.content is None:
        return None
    # Imported here, since scikit-learn is slow to load.
    from torch_geometric_cagcn.recommender.content import describe_items

    return describe_items(catalogue.content, progress)


def _check_overlap(known: pd.Index, given: pd.Index, position: np.ndarray) -> None:
    is_named = np.isin(np.arange(len(known)), position)
    lacking = known[~is_named][:3].tolist()
    examples = f"they have ids such as {given[:3].tolist()}, and lack {lacking}"
    if not is_named.any():
        raise InputError(
            f"The {argument('items')} name none of the log's items: {examples}"
        )
    if is_named.mean() < 0.5:
        warnings.warn(
            f"The {argument('items')} name only {is_named.sum():,} of the log's "
            f"{len(known):,} items: {examples}. Check that both write ids alike",
            stacklevel=4,
        )


def _named_like(table: pd.DataFrame, earlier: pd.DataFrame) -> pd.DataFrame:
    """With each column spelled as it was before."""
    known = {plain(name): name for name in earlier.columns if name not in table}
    table = table.rename(columns=lambda name: known.get(plain(name), name))
    if new := [name for name in table.columns if name not in earlier]:
        warnings.warn(
            f"The earlier catalogue lacks the columns {new[:5]}; it has "
            f"{earlier.columns[:10].tolist()}. Items are compared column by column",
            stacklevel=5,
        )
    return table


def _over(new: pd.DataFrame, old: pd.DataFrame) -> pd.DataFrame:
    columns = dict(old.items())
    for name, column in new.items():
        earlier = columns.get(name, column)
        is_filled = as_text(column) != ""
        if not is_filled.any():
            continue
        if not (is_number_column(column) and is_number_column(earlier)):
            column, earlier = as_text(column), as_text(earlier)
        columns[name] = column.where(is_filled, earlier)
    return pd.DataFrame(columns)
