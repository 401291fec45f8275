"""From a catalogue's columns to each item's words, labels and nearest items."""

import html
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import compress

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from torch_geometric_cagcn.data.item_columns import as_text, is_number_column
from torch_geometric_cagcn.data.readers.names import is_usual
from torch_geometric_cagcn.ops.nearest_rows import (
    nearest_dense_rows,
    nearest_sparse_rows,
)
from torch_geometric_cagcn.ops.scipy_matrices import as_matrix, as_scipy
from torch_geometric_cagcn.recommender.scorers.graph import Content
from torch_geometric_cagcn.recommender.scorers.neighbours import table_width

_MIN_VECTOR_WIDTH = 4  # Fewer columns of fractions are such things as price and weight.
_MAX_CODES, _BINS = 32, (4, 16)
_CODE = re.compile(r"([\W_]id|Id|ID|[cC]ode)$")
_MAX_CATEGORY_WORDS = 4
# Chinese and Japanese put no spaces between words, so each sign counts as one.
_SIGNS = "\u3040-\u30ff\u3400-\u9fff"
_WORD = rf"[{_SIGNS}]|[^\W{_SIGNS}]{{2,}}"


def describe_items(table: pd.DataFrame, progress: bool = False) -> Content:
    vectors, texts, labels = _sort_columns(table)
    words = _tf_idf(
        (html.unescape(" ".join(cells)) for cells in zip(*texts, strict=True)),
        len(table),
        token_pattern=_WORD,
        strip_accents="unicode",
    )
    rows = (
        [f"{n}:{part.strip()}" for n, c in enumerate(cells) for part in _parts(c)]
        for cells in zip(*labels, strict=True)
    )
    of_labels = _tf_idf(rows, len(table), analyzer=list)
    both = sparse.hstack([words, of_labels], "csr")
    width = table_width(len(table))
    if both.nnz:
        both = normalize(both)
    alike = nearest_sparse_rows(as_matrix(both), width, progress)
    if vectors:
        by_vectors = nearest_dense_rows(_directions(table[vectors]), width, progress)
        alike = as_matrix(as_scipy(alike) + as_scipy(by_vectors))
    return Content(alike, as_matrix(words), as_matrix(of_labels))


def _sort_columns(
    table: pd.DataFrame,
) -> tuple[list[str], list[pd.Series], list[pd.Series]]:
    """The names of a vector's columns, the columns of text, and those of labels."""
    numbers = [name for name in table.columns if is_number_column(table[name])]
    vectors = [name for name in numbers if (table[name] % 1 > 0).any()]
    stems = pd.Index(vectors, dtype="str").str.replace(r"\d+", "", regex=True)
    is_numbered = stems.map(stems.value_counts()).to_numpy() >= _MIN_VECTOR_WIDTH
    if is_numbered.any():  # As `e0`, `e1` and so on are, but not a price beside them.
        vectors = list(compress(vectors, is_numbered))
    if len(vectors) < _MIN_VECTOR_WIDTH:
        vectors = []
    texts: list[pd.Series] = []
    labels: list[pd.Series] = []
    for name in table.columns.difference(vectors, sort=False):
        column = table[name]
        if name not in numbers:
            is_text = is_usual("title", name) or not _holds_categories(column)
            (texts if is_text else labels).append(as_text(column))
        elif column.nunique() <= _MAX_CODES or _CODE.search(name):
            labels.append(as_text(column))
        else:
            share = column.rank(pct=True)
            labels += [as_text(np.ceil(share * count)) for count in _BINS]
    return vectors, texts, labels


def _holds_categories(column: pd.Series) -> bool:
    filled = column[as_text(column) != ""]
    parts = filled[:: len(filled) // 5000 + 1].map(_parts).explode().astype("string")
    is_short = parts.str.count(" ").mean() < _MAX_CATEGORY_WORDS
    has_lists = filled.str.contains(",", regex=False).mean() > 0.5  # Words find those.
    if not len(parts) or not is_short or has_lists:
        return False
    return parts.nunique() <= len(parts) / 2


def _parts(cell: str) -> list[str]:
    return [part for part in cell.replace(";", "|").split("|") if part.strip()]


def _tf_idf(rows: Iterable, count: int, **options: object) -> sparse.csr_array:
    vectorizer = TfidfVectorizer(
        min_df=2, sublinear_tf=True, dtype=np.float32, **options
    )
    with suppress(ValueError):  # No term occurs twice.
        return sparse.csr_array(vectorizer.fit_transform(rows))
    return sparse.csr_array((count, 1), dtype=np.float32)


def _directions(columns: pd.DataFrame) -> torch.Tensor:
    standard = ((columns - columns.mean()) / columns.std()).fillna(0)
    return torch.from_numpy(normalize(standard.to_numpy(np.float32))).contiguous()
