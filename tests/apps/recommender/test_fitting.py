import io

import pandas as pd
import pytest
import torch
from torch_geometric.transforms import RandomLinkSplit
from tqdm import tqdm

from tests.clicks import FIXED, QUICK, clicks
from tests.graphs import TO
from torch_geometric_cagcn import InputError, Recommender, progress
from torch_geometric_cagcn.apps.recommender.fit import costs, planning
from torch_geometric_cagcn.apps.recommender.fit.stage import Stage, WarmStart
from torch_geometric_cagcn.config.scorers import PopularityConfig, ScorerSpec
from torch_geometric_cagcn.data import synthetic_graph
from torch_geometric_cagcn.training import PRESETS

pytestmark = pytest.mark.usefixtures("kept_second_stage")
TIMED = clicks()
LOG = TIMED.drop(columns="time")
TRAIN, TEST = LOG.drop(LOG.index[::5]), LOG[::5]


@pytest.mark.real_device
def test_the_search_improves_on_its_start_and_keeps_what_was_given(device):
    start = Recommender(**FIXED, path_gamma=2.0, device=device).fit(LOG)
    tuned = Recommender(**QUICK, path_gamma=2.0, device=device).fit(LOG)
    assert tuned.settings.path_gamma == 2.0
    assert sum(tuned.metrics["validation"].values()) > sum(
        start.metrics["validation"].values()
    )


def test_a_search_keeps_the_gamma_of_paths_that_are_fused_by_replace():
    model = Recommender(**QUICK, path_fusion="replace", rerank=False).fit(LOG)
    assert model.settings.path_gamma == 1


def test_a_search_with_no_time_tries_nothing():
    bounded = Recommender(**QUICK, search_seconds=0, rerank=False).fit(LOG)
    fixed = Recommender(**FIXED, rerank=False).fit(LOG)
    assert bounded.recommend().equals(fixed.recommend())


def test_test_data_shapes_nothing():
    other = pd.concat([TEST[::2], pd.DataFrame({"user": ["new"], "item": ["unseen"]})])
    models = [
        Recommender(**QUICK).fit(TRAIN, test=test) for test in (None, TEST, other)
    ]
    assert models[0].recommend().equals(models[1].recommend())
    assert models[0].recommend().equals(models[2].recommend())
    assert models[1].metrics["recall@20"] == models[0].evaluate(TEST)["recall@20"]
    assert models[1].metrics["recall@20"] > models[1].metrics["popularity"]["recall@20"]


def test_repeated_rows_and_their_order_change_nothing():
    noisy = pd.concat([LOG] * 3).sample(frac=1, random_state=0)
    models = [Recommender(**FIXED).fit(log, test_size=0.2) for log in (LOG, noisy)]
    assert models[0].metrics == models[1].metrics


@pytest.mark.parametrize("split", ["random", "time", "last", "order"])
def test_each_stage_trains_on_more_edges_and_the_last_on_all(split, monkeypatch):
    sizes, train = [], Stage.train

    def spy(self, *args, **options):
        sizes.append(self.graph.log.num_rows)
        return train(self, *args, **options)

    monkeypatch.setattr(Stage, "train", spy)
    model = Recommender(**FIXED, rerank=False).fit(TIMED, test_size=0.2, split=split)
    assert sizes == sorted(sizes)
    assert len(set(sizes)) == 3
    assert sizes[-1] == len(LOG)
    assert model.audit().counts["train_interactions"] == sizes[-2]


def test_a_split_by_order_holds_out_the_end_of_each_users_rows():
    log = LOG.sample(frac=1, random_state=0).groupby("user").head(10)
    log = log[log.groupby("user").item.transform("size") == 10]
    end = log.groupby("user").tail(1)
    cut = Recommender("paths", tune=()).fit(log, split="order")
    given = Recommender("paths", tune=()).fit(log.drop(end.index), val=end)
    assert cut.metrics["validation"] == pytest.approx(given.metrics["validation"])


def test_a_validation_file():
    model = Recommender("paths", tune=()).fit(TRAIN, val=TEST)
    expected = Recommender("paths", tune=()).fit(TRAIN).evaluate(TEST)
    assert model.metrics["validation"]["recall@20"] == pytest.approx(
        expected["recall@20"]
    )
    assert model.recommend().merge(TEST, on=["user", "item"]).empty


def test_the_published_protocol_picks_on_test_and_says_so(tmp_path):
    options = {"protocol": "published", "lr": 0.05, "epochs": 6, "eval_every": 1}
    model = Recommender("loseit-cagcn-star-sc", **options).fit(TRAIN, test=TEST)
    best = max(record["recall@20"] for record in model.history)
    assert model.metrics["recall@20"] == pytest.approx(best)
    assert model.metrics["protocol"] == "published"
    model.audit().save(tmp_path)
    assert "Published protocol" in (tmp_path / "report.html").read_text()
    with pytest.raises(ValueError, match="needs a test file"):
        Recommender(**options).fit(TRAIN)


def test_published_presets():
    settings = PRESETS["yelp2018-cagcn-star-sc"]
    assert (settings.gamma, settings.l2, settings.metric) == (1.7, 1e-3, "sc")
    assert (PRESETS["ml-1m-cagcn-jc"].gamma, PRESETS["ml-1m-cagcn-jc"].fusion) == (
        2,
        "replace",
    )
    assert PRESETS["loseit-lightgcn"].num_layers == 1


def test_a_k_core_leaves_held_out_data_whole():
    model = Recommender("paths", tune=()).fit(TRAIN, test=TEST, k_core=3)
    assert model.evaluate(TEST, k_core=3) == model.evaluate(TEST)
    assert model.metrics["recall@20"] == model.evaluate(TEST)["recall@20"]


def test_titles_in_any_form():
    frame = pd.DataFrame({"item": ["i1", "i2", "gone"], "title": ["One", None, "Gone"]})
    column = frame.set_index("item")["title"]
    for titles in frame, column.astype("category"), {"i1": "One"}:
        lists = Recommender("paths", tune=()).fit(LOG, titles=titles).recommend()
        assert lists.title.tolist() == ["One" * (item == "i1") for item in lists.item]


def test_too_little_data():
    one = pd.DataFrame({"user": ["a"], "item": ["x"]})
    with pytest.raises(ValueError, match="too few to hold out"):
        Recommender().fit(one, test_size=0.2)
    with pytest.warns(UserWarning, match="nothing is tuned"):
        assert Recommender(**QUICK).fit(one).recommend().empty


def test_a_run_that_cannot_fit_is_refused():
    with pytest.raises(ValueError, match=r"needs about .* GB"):
        Recommender(embedding_dim=10**10).fit(LOG)


def test_large_graphs_change_only_the_settings_that_were_left_open(monkeypatch):
    monkeypatch.setattr(planning, "PATH_STEPS", 0)
    monkeypatch.setattr(costs, "JACCARD_STEPS", 0)
    free = Recommender(**QUICK, rerank=False).fit(LOG).settings
    assert free.blend > 0 and free.num_neighbors == 100
    assert free.metric != "jc"
    given = Recommender(**QUICK, blend=0.3, metric="jc").fit(LOG).settings
    assert (given.blend, given.metric) == (0.3, "jc")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "best"}, "no preset"),
        ({"layers": 2}, "no setting"),
        ({"blend": 2}, "from 0 to 1"),
        ({"device": "cuda:99"}, "Cannot use the device"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        Recommender(**options)


def test_matrix_factorisation_is_scored_and_audited():
    model = Recommender("mf", epochs=2, embedding_dim=4).fit(LOG, test_size=0.2)
    assert model.audit().per_user["recall"].max() > 0


def test_a_graphs_supervision_pairs_are_learned_too():
    graph, reverse = synthetic_graph(80, 120, 1500), ("item", "rev_to", "user")
    split = RandomLinkSplit(
        0, 0, disjoint_train_ratio=0.3, edge_types=TO, rev_edge_types=reverse
    )
    with pytest.warns(UserWarning, match="Also learning"):
        model = Recommender("paths", tune=()).fit(split(graph)[0])
    expected = sorted(graph[TO].edge_index.T.tolist())
    assert model.interactions().edge_index.T.tolist() == expected


def test_a_table_goes_on_in_a_log_that_numbers_its_nodes_anew():
    table = torch.arange(1.0, 5.0)[:, None]  # Users 3 and 0, and items 1 and 2.
    start = WarmStart(table, (torch.tensor([3, 0]), torch.tensor([1, 2])))
    grown = start.table_for((torch.tensor([0, 2, 3]), torch.tensor([2, 0, 1])))
    assert grown.flatten().tolist() == pytest.approx([2, 0, 1, 4, 0, 3], abs=0.05)


@pytest.mark.parametrize("split", ["random", "time", "last"])
def test_no_stage_starts_from_weights_that_saw_rows_which_it_lacks(split, monkeypatch):
    rows_of, fit, start_from, starts = {}, Stage.fit, Stage.start_from, []

    def pairs(stage):
        users, items = stage.graph.log.edge_index
        ends = stage.origin[0][users].tolist(), stage.origin[1][items].tolist()
        return set(zip(*ends, strict=True))

    def spy_start(stage, model):
        starts.append(start_from(stage, model))
        rows_of[id(starts[-1])] = pairs(stage)
        return starts[-1]

    def spy_fit(stage, settings, scorers, start=None, *others):
        if start is not None:
            assert rows_of[id(start)] < pairs(stage)
            warm.append(stage.name)
        return fit(stage, settings, scorers, start, *others)

    warm = []
    monkeypatch.setattr(Stage, "start_from", spy_start)
    monkeypatch.setattr(Stage, "fit", spy_fit)
    Recommender(**FIXED | {"num_folds": 2}).fit(TIMED, test_size=0.1, split=split)
    assert warm == ["fold 0"] * (split != "random") + ["known", "everything"]


def test_a_fit_shows_one_bar_that_only_advances(monkeypatch):
    bars = []

    class Bar(tqdm):
        def __init__(self, **options):
            super().__init__(**options, file=io.StringIO())
            self.places = []
            bars.append(self)

        def update(self, n=1):
            super().update(n)
            self.places.append(self.n)

    monkeypatch.setattr(progress, "tqdm", Bar)
    graph = synthetic_graph(80, 120, 1500)
    Recommender(**FIXED, progress=True).fit(graph, test_size=0.2)
    (bar,) = bars
    assert bar.places == sorted(bar.places) and len(set(bar.places)) > 20
    assert 0.9 * bar.total < bar.places[-1] <= bar.total


def test_a_scorers_own_settings_are_searchable_by_default():
    assert ScorerSpec(PopularityConfig).searchable == ("half_life",)
    assert ScorerSpec(PopularityConfig, search=()).searchable == ()


def test_a_reading_option_is_sent_on_to_fit():
    with pytest.raises(InputError, match=r"'item_column' says how to read.*'fit'"):
        Recommender(item_column="sku")
