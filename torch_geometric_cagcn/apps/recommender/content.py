"""TF-IDF rows and nearest items, from the columns of a catalogue."""

import html
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from torch_geometric_cagcn.apps.neighbors.nearest_rows import (
    from_scipy,
    nearest_dense_rows,
    nearest_sparse_rows,
    to_scipy,
)
from torch_geometric_cagcn.apps.recommender.scorers.graph import Content
from torch_geometric_cagcn.apps.recommender.scorers.neighbours import table_width
from torch_geometric_cagcn.data.guess.names import without_accents
from torch_geometric_cagcn.data.items import as_text, labels_in

_QUANTILE_BINS = 4, 16  # A number becomes two labels, a coarse and a fine one.
# Python's `\w` lacks the marks that are vowels in the scripts of India, among others.
_MARKS = "".join(
    c for c in map(chr, range(0x10000)) if unicodedata.category(c)[0] == "M"
)
_WORD = re.compile(rf"[\w{_MARKS}]+")
_HAN = "\u3400-\u9fff"
# Chinese, Japanese, Thai, Lao, Burmese and Khmer put no spaces between words.
_UNSPACED = re.compile(
    f"[{_HAN}\u3041-\u30fa\u30fc\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]+"
)


def describe_items(
    table: pd.DataFrame, kinds: dict[str, str], progress: bool = False
) -> Content:
    """``kinds`` says of each column whether it is a text, a label, a number or part of
    a vector. Similarity is the cosine of words and labels, plus that of the vectors.
    """
    texts = [as_text(table[name]) for name in table if kinds[name] == "text"]
    labels = []
    for name, column in table.items():
        if kinds[name] == "label":
            labels.append(as_text(column))
        elif kinds[name] == "number":
            labels += [
                as_text(np.ceil(column.rank(pct=True) * count))
                for count in _QUANTILE_BINS
            ]
    word_rows = _tf_idf(map(" ".join, zip(*texts, strict=True)), len(table), _tokenize)
    label_rows = _tf_idf(zip(*labels, strict=True), len(table), _labels_by_column)
    both, width = sparse.hstack([word_rows, label_rows], "csr"), table_width(len(table))
    similar = nearest_sparse_rows(
        from_scipy(normalize(both) if both.nnz else both), width, progress
    )
    if vectors := [name for name in table if kinds[name] == "vector"]:
        by_vectors = nearest_dense_rows(_unit_vectors(table[vectors]), width, progress)
        similar = from_scipy(to_scipy(similar) + to_scipy(by_vectors))
    return Content(similar, from_scipy(word_rows), from_scipy(label_rows))


def _tokenize(text: str) -> list[str]:
    """Splits into words. Scripts without spaces give bigrams, and Han also unigrams."""
    text = without_accents(html.unescape(text)).casefold()
    terms = _WORD.findall(_UNSPACED.sub(" ", text))
    for run in _UNSPACED.findall(text):
        terms += [run[start : start + 2] for start in range(len(run) - 1)]
        terms += re.findall(f"[{_HAN}]", run) if len(run) > 1 else [run]
    return terms


def _labels_by_column(cells: Iterable[str]) -> list[str]:
    """The labels of one item, each prefixed with its column's number."""
    return [f"{n}:{label}" for n, cell in enumerate(cells) for label in labels_in(cell)]


def _tf_idf(
    documents: Iterable, count: int, analyzer: Callable[[Any], list[str]]
) -> sparse.csr_array:
    vectorizer = TfidfVectorizer(
        analyzer=analyzer, min_df=2, sublinear_tf=True, dtype=np.float32
    )
    with suppress(ValueError):  # No term occurs twice.
        return sparse.csr_array(vectorizer.fit_transform(documents))
    return sparse.csr_array((count, 1), dtype=np.float32)


def _unit_vectors(columns: pd.DataFrame) -> torch.Tensor:
    """Standardises each column, and scales each row to length 1."""
    standard = ((columns - columns.mean()) / columns.std()).fillna(0)
    return torch.from_numpy(normalize(standard.to_numpy(np.float32))).contiguous()
