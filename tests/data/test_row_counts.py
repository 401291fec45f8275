"""Every row of a generated table is used, or set aside with its count and line."""

import csv
import io
from collections import Counter

import numpy as np
import pytest

from tests.data.helpers import pairs_of, skips_of
from torch_geometric_cagcn.data import read_interactions
from torch_geometric_cagcn.data.read import files

HEADER = ["user", "note", "item", "event", "rating"]
NOTES = ["", "fine", 'a "b", c; d', "two\nlines", "\n\nu1,,i1,buy,5\n"]
FAULTS = {
    None: lambda row: row,
    "an empty user": lambda row: ["", *row[1:]],
    "an empty item": lambda row: [row[0], "cut short"],
    "another kind of event": lambda row: [*row[:3], "view", row[4]],
    "an empty rating": lambda row: row[:4],
    "a rating below the minimum": lambda row: [*row[:4], 1],
    "more cells than the header": lambda row: [*row, "", "surplus"],
    "the header again": lambda row: HEADER,
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(30))
def test_the_counts_add_up(write, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(files, "BLOCK_SIZE", rng.choice([300, 1_000, 100_000]))
    content = io.StringIO()
    quoting = int(rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    writer = csv.writer(content, delimiter=",;\t|"[seed % 4], quoting=quoting)
    writer.writerow(HEADER)
    used, lines = Counter(), {}
    for n in range(num_rows := rng.integers(20, 120)):
        content.write("\n" * (rng.random() < 0.1))
        pair = f"u{rng.integers(9)}", f"i{rng.integers(9)}"
        reason = rng.choice(list(FAULTS)) if n > 9 and rng.random() < 0.4 else None
        lines.setdefault(reason, []).append(content.getvalue().count("\n") + 1)
        used[pair] += reason is None
        writer.writerow(FAULTS[reason]([pair[0], rng.choice(NOTES), pair[1], "buy", 4]))

    data = read_interactions(write(content.getvalue()), min_rating=3, events="buy")
    (source,) = data.summary.sources
    assert (source.rows, source.used) == (num_rows, len(lines.pop(None)))
    assert dict(zip(pairs_of(data), data.count, strict=True)) == +used
    assert data.num_edges + data.summary.repeats == source.used
    expected = [(reason, len(at), f"line {at[0]}") for reason, at in lines.items()]
    assert sorted(skips_of(data)) == sorted(expected)
