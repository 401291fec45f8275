import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.clicks import clicks, shop
from torch_geometric_cagcn import InputError, Recommender
from torch_geometric_cagcn.analysis import compare

NAME = "50% a_b|<i>"


def by_popularity(train, seed):
    counts = np.bincount(train.edge_index[1], minlength=train.num_items)
    return np.ones((train.num_users, 1)), counts[:, None] + 0.0


def at_random(train, seed):
    return np.random.default_rng(seed).random((train.num_users, train.num_items))


MODELS = {"random": at_random, NAME: by_popularity}


def pairs_of(train):
    users, items = train.edge_index
    return set(zip(train.user_ids[users], train.item_ids[items], strict=True))


@pytest.fixture(scope="module")
def compared():
    return compare(clicks(), MODELS, seeds=4, k=5, groups=[12])


def test_intervals_and_tests_equal_scipys(compared):
    runs = compared.runs.query("metric == 'recall@5' and group == 'all'")
    random, popular = (runs.loc[runs["model"] == name, "value"] for name in MODELS)
    row = compared.to_frame().set_index(["model", "metric"]).loc[NAME, "recall@5"]
    interval = stats.ttest_1samp(popular, 0).confidence_interval()
    assert row.tolist() == pytest.approx([popular.mean(), *interval])

    rows = compared.differences().query("metric == 'recall@5'")
    assert rows["group"].tolist() == ["all", "1\N{EN DASH}11", "12+"]
    paired, row = stats.ttest_rel(popular, random), rows.iloc[0]
    assert (row["model"], row["baseline"], row["significant"]) == (NAME, "random", True)
    assert row["p_adjusted"] == pytest.approx(3 * paired.pvalue)
    interval = paired.confidence_interval(1 - 0.05 / 3)
    assert (row["low"], row["high"]) == pytest.approx(interval)


def test_the_groups_add_up_to_all_users(compared):
    for _, rows in compared.runs.groupby(["model", "seed", "metric"]):
        totals = rows["users"] * rows["value"]
        assert totals.iloc[0] == pytest.approx(totals.iloc[1:].sum())


def test_the_renderings_agree_and_names_stay_text(compared, tmp_path):
    compared.save(tmp_path)
    table = pd.read_csv(tmp_path / "comparison.csv")
    assert list(table) == ["model", "metric", "mean", "low", "high"]
    mean = f"{table.set_index(['model', 'metric'])['mean'][NAME, 'recall@5']:.4f}"
    markdown, latex = (
        (tmp_path / f"comparison.{end}").read_text("utf-8") for end in ("md", "tex")
    )
    assert rf"| 50% a\_b\|\<i> | {mean} ±" in markdown
    assert (
        rf"50\% a\_b\textbar{{}}\textless{{}}i\textgreater{{}} & {mean} $\pm$" in latex
    )
    assert latex.isascii()


@pytest.mark.parametrize("split", ["random", "time", "last", "order"])
def test_models_share_a_split_and_never_see_its_test_pairs(split):
    log, seen = clicks(), []
    everything = set(zip(log["user"], log["item"], strict=True))

    def oracle(train, seed):
        seen.append(pairs_of(train))
        return pd.DataFrame(everything - seen[-1], columns=["user", "item"]).assign(
            rank=1
        )

    with pytest.warns(UserWarning, match="shorter than the cut-off"):
        result = compare(log, {"a": oracle, "b": oracle}, 2, split=split, k=50)
    assert seen[0] == seen[1] < everything and seen[2] == seen[3]
    assert (seen[0] != seen[2]) or split in ("time", "last")
    assert (result.runs.query("metric == 'recall@50'")["value"] == 1).all()
    assert not result.differences()["significant"].any()


@pytest.mark.parametrize("split", ["time", "last", "order"])
def test_with_repeats_a_later_row_of_a_seen_pair_is_a_target(split):
    """Each user has four items, and then the first of them again."""
    rows = [(u, (u + step % 4) % 9, step) for step in range(5) for u in range(9)]
    log = pd.DataFrame(rows, columns=["user", "item", "time"])

    def first_item(train, seed):
        assert train.count.tolist() == [1] * 36
        return np.eye(9)

    result = compare(log, {"m": first_item}, 1, split=split, repeats=True, k=1)
    assert (result.runs.query("metric == 'recall@1'")["value"] == 1).all()


@pytest.mark.parametrize("columns", [["user", "item"], ["user", "item", "time"]])
def test_with_repeats_a_random_split_holds_out_a_share_of_the_rows(columns):
    def counting(train, seed):
        assert train.count.sum() == pytest.approx(0.8 * len(shop()), rel=0.01)
        return at_random(train, seed)

    compare(shop()[columns], {"m": counting}, 1, split="random", repeats=True)


def test_a_preset_scores_as_it_does_alone():
    train, test = clicks()[::2], clicks()[1::2]
    test = test[test["user"].isin(train["user"])]
    settings = {"preset": "paths", "search_seconds": 0}
    found = compare(train, {"p": settings}, [3], test=test).to_frame().iloc[0]
    alone = Recommender(**settings, seed=3).fit(train).evaluate(test)
    assert found["mean"] == pytest.approx(alone["recall@20"], rel=0.02)
    assert np.isnan(found["low"])


def test_a_user_without_a_list_scores_nothing():
    def half(train, seed):
        users, items = by_popularity(train, seed)
        return pd.DataFrame(users, train.user_ids)[:40], pd.DataFrame(
            items, train.item_ids
        )

    with pytest.warns(UserWarning, match="without a list"):
        runs = compare(clicks(), {"all": by_popularity, "half": half}, 1).runs
    whole, part = runs.query("metric == 'recall@20' and group == 'all'")["value"]
    assert 0.3 < part / whole < 0.7


def test_resuming_fits_only_what_is_missing(compared, tmp_path):
    calls, path = [], tmp_path / "runs.json"
    options = {"k": 5, "groups": [12], "checkpoint": path, "resume": True}

    def stopping(train, seed):
        calls.append(seed)
        if calls == [0, 1, 2]:
            raise KeyboardInterrupt
        return by_popularity(train, seed)

    with pytest.raises(KeyboardInterrupt):
        compare(clicks(), MODELS | {NAME: stopping}, 4, **options)
    resumed = compare(clicks(), MODELS | {NAME: stopping}, 4, **options)
    assert calls == [0, 1, 2, 2, 3] and resumed.runs.equals(compared.runs)

    with pytest.raises(InputError, match="another k and data or split"):
        compare(clicks()[1:], MODELS, 4, **options | {"k": 6})
    path.write_text("[]")
    with pytest.raises(InputError, match="not a cagcn comparison"):
        compare(clicks(), MODELS, 4, **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"models": []}, "'models' must hold"),
        ({"models": [at_random]}, "Name each"),
        ({"models": ["paths", "nothing"]}, "no preset 'nothing'"),
        ({"models": {"m": {"seed": 1}}}, "pass 'seeds'"),
        ({"models": {"m": {"repeats": True}}}, "pass 'repeats' to 'compare'"),
        ({"seeds": 0}, "'seeds' must be"),
        ({"seeds": [1, 1]}, "different seeds"),
        ({"test_size": 0}, "'test_size' must be"),
        ({"resume": True}, "needs the path"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        compare(clicks(), **{"models": MODELS, **arguments})
