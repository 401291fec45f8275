import pytest
import torch
import torch_geometric.transforms as T
from torch_geometric.data import HeteroData

from torch_geometric_cagcn import AddCIRWeights, InputError
from torch_geometric_cagcn.data import (
    GivenSplit,
    LeaveLastOutSplit,
    RandomUserSplit,
    TemporalSplit,
    interaction_graph,
    read_interactions,
    synthetic_graph,
)

EDGES = synthetic_graph(200, 150, 2_000)["user", "item"].edge_index
TIME = torch.randint(300, EDGES.shape[1:], generator=torch.Generator().manual_seed(0))
GRAPH = interaction_graph(EDGES, 200, 150, TIME)

each_split = pytest.mark.parametrize(
    "split",
    [
        RandomUserSplit(),
        TemporalSplit(),
        LeaveLastOutSplit(),
        GivenSplit(EDGES[:, ::7], num_val=0.1),
    ],
    ids=lambda split: type(split).__name__,
)


def as_set(edge_index):
    return set(map(tuple, edge_index.t().tolist()))


def parts(graphs):
    return [as_set(graph["user", "item"].edge_label_index) for graph in graphs]


@each_split
def test_the_three_graphs_partition_the_pairs(split):
    graphs = split(GRAPH)
    train, val, test = parts(graphs)
    assert train and val and test
    assert train | val | test == as_set(EDGES)
    assert len(train) + len(val) + len(test) == EDGES.size(1)
    time_of = dict(zip(map(tuple, EDGES.t().tolist()), TIME.tolist(), strict=True))
    for graph, visible in zip(graphs, [train, train, train | val], strict=True):
        store = graph["user", "item"]
        assert as_set(store.edge_index) == visible
        assert torch.equal(graph["item", "user"].edge_index, store.edge_index.flip(0))
        pairs = map(tuple, store.edge_index.t().tolist())
        assert store.time.tolist() == [time_of[pair] for pair in pairs]
    assert GRAPH["user", "item"].edge_index is EDGES


@each_split
def test_order_and_repeats_change_nothing(split):
    order = torch.randperm(3 * len(TIME)) % len(TIME)
    shuffled = interaction_graph(EDGES[:, order], 200, 150, TIME[order])
    state = torch.get_rng_state()
    assert parts(split(shuffled)) == parts(split(GRAPH))
    assert torch.equal(torch.get_rng_state(), state)


@each_split
def test_weights_come_from_each_graph_alone(split):
    pipeline = T.Compose([AddCIRWeights(attr_name="stale"), split, AddCIRWeights()])
    with pytest.warns(UserWarning, match=r"drops the edge attributes \['stale'\]"):
        train = pipeline(GRAPH)[0]
    alone = interaction_graph(train["user", "item"].edge_index, 200, 150)
    for name, expected in AddCIRWeights()(alone).edge_items():
        assert torch.equal(train[name].edge_weight, expected.edge_weight)
        assert "stale" not in train[name]


@pytest.mark.parametrize("split", [RandomUserSplit(0.4, 0.5), LeaveLastOutSplit(3, 3)])
def test_every_user_keeps_a_training_edge(split):
    assert {user for user, _ in parts(split(GRAPH))[0]} == set(range(200))


def test_light_users_are_held_out_in_proportion():
    users = torch.arange(2_000).repeat_interleave(2)
    graph = interaction_graph(torch.stack([users, torch.arange(4_000) % 2]), 2_000, 2)
    _, val, test = parts(RandomUserSplit(0.1, 0.2)(graph))
    assert (len(val), len(test)) == pytest.approx((400, 800), rel=0.12)
    assert sum(item for _, item in test) == pytest.approx(400, rel=0.12)
    assert parts(RandomUserSplit(0.1, 0.2, seed=1)(graph))[2] != test
    assert parts(RandomUserSplit(0, 0.2)(graph))[1:] == [set(), test]


def test_splits_by_time():
    edges = torch.tensor([[0, 0, 0, 1, 1, 2], [0, 1, 2, 0, 1, 0]])
    graph = interaction_graph(edges, 3, 3, torch.tensor([5, 1, 3, 3, 6, 4]))
    _, val, test = parts(TemporalSplit(2 / 6, 2 / 6)(graph))
    assert (val, test) == ({(2, 0)}, {(0, 0), (1, 1)})  # The tie at 3 is not cut.
    _, val, test = parts(LeaveLastOutSplit()(graph))
    assert (val, test) == ({(0, 2)}, {(0, 0), (1, 1)})


@pytest.mark.parametrize(
    "split", [TemporalSplit(), LeaveLastOutSplit(), LeaveLastOutSplit(0.2, 0.3)]
)
def test_a_basket_is_never_cut_in_two(split):
    time = TIME // 30
    time_of = dict(zip(map(tuple, EDGES.t().tolist()), time.tolist(), strict=True))
    found = parts(split(interaction_graph(EDGES, 200, 150, time)))
    train, val, test = ({(pair[0], time_of[pair]) for pair in part} for part in found)
    assert train and val and test
    assert not (train & val or train & test or val & test)


def test_the_last_basket_is_held_out_whole():
    edges = torch.tensor([[0, 0, 0, 0, 0, 1, 1], [0, 1, 2, 3, 4, 0, 1]])
    graph = interaction_graph(edges, 2, 5, torch.tensor([9, 1, 9, 4, 4, 7, 7]))
    _, val, test = parts(LeaveLastOutSplit()(graph))
    assert (val, test) == ({(0, 3), (0, 4)}, {(0, 0), (0, 2)})
    with pytest.raises(InputError, match="one time"):
        LeaveLastOutSplit()(interaction_graph(EDGES, 200, 150, TIME * 0))


def test_given_pairs_leave_the_training_graph():
    graph = interaction_graph(torch.tensor([[0, 0, 1], [0, 1, 0]]), 2, 3)
    split = GivenSplit(torch.tensor([[0, 1], [1, 2]]), torch.tensor([[1, 1], [1, 2]]))
    assert parts(split(graph)) == [{(0, 0), (1, 0)}, {(1, 1)}, {(0, 1), (1, 2)}]
    assert repr(split) != repr(GivenSplit(torch.tensor([[0, 1], [1, 1]])))


def test_any_names_and_other_attributes():
    data = HeteroData()
    data["fan"].x, data["film"].x = torch.ones(200, 1), torch.ones(150, 1)
    data["fan", "rates", "film"].edge_index = EDGES
    data["film", "rated_by", "fan"].edge_index = EDGES.flip(0, 1)
    train, _, _ = RandomUserSplit()(data)
    assert (
        as_set(train["rated_by"].edge_index.flip(0))
        == parts(RandomUserSplit()(GRAPH))[0]
    )
    assert train["fan"].x is data["fan"].x


@pytest.mark.parametrize("split", [RandomUserSplit(), LeaveLastOutSplit()])
def test_no_edges(split):
    empty = interaction_graph(EDGES[:, :0], 2, 2, TIME[:0])
    assert parts(split(empty)) == [set()] * 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: RandomUserSplit(0.5, 0.5), "less than 1"),
        (lambda: TemporalSplit(-0.1), "num_val"),
        (lambda: LeaveLastOutSplit(-1), "num_val"),
        (lambda: GivenSplit(EDGES, EDGES, num_val=0.1), "not both"),
        (lambda: GivenSplit(EDGES + 100)(GRAPH), "holds the user 299"),
        (lambda: TemporalSplit()(synthetic_graph(5, 5, 9)), "'time_column'"),
        (lambda: TemporalSplit()(interaction_graph(EDGES, 200, 150, TIME * 0)), "few"),
        (lambda: interaction_graph(EDGES.t(), 200, 150), "shape"),
        (lambda: interaction_graph(EDGES, 200, 150, TIME[:5]), "one value for each"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_the_last_shares_of_a_file_in_order(tmp_path):
    (tmp_path / "lists.txt").write_text("a 5 3 9 0 5 8 1 7 2 6 4\nb 4 9\n")
    found = read_interactions(tmp_path / "lists.txt", format="lists", in_order=True)
    _, val, test = parts(LeaveLastOutSplit(0.1, 0.2)(found.to_data()))
    assert {found.item_ids[item] for user, item in val if user == 0} == {"2"}
    assert {found.item_ids[item] for user, item in test if user == 0} == {"6", "4"}
    with pytest.raises(InputError, match="shares"):
        LeaveLastOutSplit(0.1, 1)
