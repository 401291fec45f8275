"""Any table, written in any supported form and row order, reads back the same."""

import csv
import gzip
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.data.helpers import pairs_of
from torch_geometric_cagcn.data import read_interactions, write_csv

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # Odd ids earn them.
seeded = settings(
    max_examples=15,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],
)

WORDS = st.one_of(
    st.sampled_from(["7", "007", "10", "-3", "NA", "1e3", "=1+1", "9" * 19, "<b>"]),
    st.just("1\n\t1,2,3"),
    st.text("aB1é寿 ,;|\t\n\"'#", min_size=1, max_size=6).filter(
        lambda s: s == s.strip()
    ),
)


def tables(ids):
    rows = st.lists(st.tuples(ids, ids), min_size=1, max_size=25)
    return rows.map(lambda rows: pd.DataFrame(rows, columns=["user", "item"]))


def as_lists(frame):
    groups = frame.groupby("user", sort=False).item
    return "".join(f"{user} {' '.join(map(str, items))}\n" for user, items in groups)


ANY_IDS = {
    "own csv": lambda f, path: write_csv(f, path),
    "csv": lambda f, path: f.to_csv(path),
    "quoted": lambda f, path: f.to_csv(path, sep=";", quoting=csv.QUOTE_ALL),
    "utf-16": lambda f, path: f.to_csv(path, index=False, encoding="utf-16"),
    "tsv": lambda f, path: f.to_csv(path, sep="\t", index=False),
    "gzip": lambda f, path: path.write_bytes(gzip.compress(f.to_csv().encode())),
    "parquet": lambda f, path: f.to_parquet(path),
    "json lines": lambda f, path: f.to_json(path, orient="records", lines=True),
    "json": lambda f, path: f.to_json(path, orient="records"),
}
NUMBERED = {
    "pairs": lambda f, path: f.to_csv(path, sep=" ", index=False, header=False),
    "ratings": lambda f, path: path.write_text(
        "".join(f"{user}::{item}::3.5::978300760\n" for user, item in f.to_numpy())
    ),
    "lists": lambda f, path: path.write_text(as_lists(f)),
}


def assert_same(data, frame):
    pairs = {(str(user), str(item)) for user, item in frame.itertuples(index=False)}
    assert {(str(user), str(item)) for user, item in pairs_of(data)} == pairs
    expected = read_interactions(frame)
    assert data.user_ids.astype(str).equals(expected.user_ids.astype(str))
    assert data.item_ids.astype(str).equals(expected.item_ids.astype(str))
    np.testing.assert_array_equal(data.edge_index, expected.edge_index)


def check_forms(frame, forms):
    shuffled = pd.concat([frame] * 3).sample(frac=1, random_state=0, ignore_index=True)
    assert_same(read_interactions(pa.table(shuffled)), frame)
    with tempfile.TemporaryDirectory() as folder:
        for name, save in forms.items():
            save(shuffled, path := Path(folder) / name)
            format = "lists" if name == "lists" else None  # Tiny ones are ambiguous.
            assert_same(read_interactions(path, format=format), frame)


@seeded
@given(tables(WORDS))
def test_text_ids(frame):
    check_forms(frame, ANY_IDS)


@seeded
@given(tables(st.integers(-20, 20) | st.integers(-(2**63), 2**63 - 1)))
def test_integer_ids(frame):
    check_forms(frame, ANY_IDS | NUMBERED)


@seeded
@given(tables(st.integers(0, 30)))
def test_matrices(frame):
    matrix = scipy.sparse.coo_array((np.ones(len(frame)), (frame.user, frame.item)))
    assert_same(read_interactions(matrix), frame)
