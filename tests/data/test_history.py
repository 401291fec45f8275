"""What the reader keeps of a log: times, counts, events and the order of rows."""

import numpy as np
import pandas as pd
import pytest

from tests.data.helpers import pairs_of, skips_of
from torch_geometric_cagcn import InputError
from torch_geometric_cagcn.data import (
    align,
    interaction_graph,
    read_held_out,
    read_interactions,
    read_with_held_out,
)

pytestmark = pytest.mark.filterwarnings("error")

LOG = pd.DataFrame(
    np.random.default_rng(0).integers([30, 40, 1000], size=(200, 3)),
    columns=["user", "item", "time"],
)


def assert_describes(data, log):
    times = log.groupby(["user", "item"]).time.agg(["min", "max", "size"])
    pairs = pairs_of(data)
    found = np.c_[data.time, data.last_time, data.count]
    np.testing.assert_array_equal(found, times.loc[pairs])
    rows = [(*pairs[e], t) for e, t in zip(data.row_edge, data.row_time, strict=True)]
    assert rows == [row for row in log.itertuples(index=False) if row[:2] in pairs]


def test_times_and_counts_survive_every_step():
    data = read_interactions(LOG)
    assert_describes(data, LOG)
    assert_describes(core := read_interactions(data, k_core=4), LOG)
    assert core.num_edges < data.num_edges
    assert_describes(align(read_interactions(LOG[LOG.user > 20]), data)[1], LOG)


def test_a_graph_keeps_its_repeated_edges():
    graph = interaction_graph(LOG.to_numpy().T[:2].copy(), 30, 40, LOG.time.tolist())
    graph["user", "likes", "item"].edge_index = graph["user", "item"].edge_index[:, :1]
    assert_describes(read_interactions(graph, edge_type=("user", "to", "item")), LOG)


def test_order_replaces_times():
    for source in LOG, read_interactions(LOG):
        data = read_interactions(source, in_order=True)
        assert data.is_row_order
        assert_describes(data, LOG.assign(time=LOG.index))


def test_events(write):
    path = write("user,item,kind\n1,a,view\n1,b,buy\n2,a,cart\n")
    unnamed = write("user,item,kind\n1,a,x\n", "other.csv")
    data = read_interactions(path, event_column="kind", events=["buy", "cart"])
    assert pairs_of(data) == [("1", "b"), ("2", "a")]
    assert skips_of(data) == [("another kind of event", 1, "line 2")]
    assert data.summary.describe() == [
        f"{path}: user = user, item = item, event = kind",
        "  3 rows = 2 used + 1 with another kind of event (first at line 2)",
    ]
    with pytest.raises(InputError, match="'event_column'"):
        read_interactions(unnamed, events="buy")


def test_options_apply_to_the_files_that_can_follow_them(write):
    plain = write("user,item\n1,a\n1,b\n", "plain.csv")
    rated = write("user,item,mark,day\n1,c,1,5\n1,d,0,6\n", "rated.csv")
    options = {"rating_column": "mark", "min_rating": 1}
    held_out = read_held_out(plain, time_column="day", k_core=9, **options)
    assert held_out.num_edges == 2
    assert "no rating to filter by" in held_out.summary.describe()[0]
    train, val, test = read_with_held_out(plain, None, rated, **options)
    assert (train.num_edges, val, pairs_of(test)) == (2, None, [("1", "c")])
    with pytest.raises(InputError, match=r"rating.column"):
        read_with_held_out(plain, plain, min_rating=1)
