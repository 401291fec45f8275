import io
import json

import pandas as pd
import pytest

from tests.clicks import by_topic, catalogue, films, funnel
from torch_geometric_cagcn import Recommender

EASE = "--preset", "ease"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    by_topic().replace({"u3": "Zoe"}).to_csv("log.csv", index=False)
    items = catalogue()
    items.assign(title="<b>" + items.title).to_csv("items.csv", index=False)


def test_one_line_says_how_ratings_and_events_were_understood(cagcn):
    films().to_csv("films.csv", index=False)
    funnel().to_csv("funnel.csv", index=False)
    line = "ratings of up to 5: above 2.5 is a like"
    assert line in cagcn("inspect", "films.csv")[1]
    assert line in cagcn("train", "films.csv", *EASE, "--out", "a")[1]
    status, out, _ = cagcn(
        "train", "films.csv", *EASE, "--ratings=ignore", "--out", "b"
    )
    assert status == 0 and "Understood" not in out
    train = "train", "funnel.csv", *EASE, "--out", "c", "--target-event"
    assert "'buy' of --target-event" in cagcn(*train, "buy")[2]
    assert "purchase to predict" in cagcn(*train, "purchase")[1]


def test_a_catalogue_gives_titles_cold_items_and_files_of_lists(cagcn, tmp_path):
    assert (
        cagcn("train", "log.csv", *EASE, "--items", "items.csv", "--out", "m")[0] == 0
    )
    top = json.loads((tmp_path / "m/audit.json").read_text())["top_items"][0]
    assert top["title"].endswith(f" no{top['item'][1:]}")
    assert (
        top["title"].replace("<b>", "&lt;b&gt;")
        in (tmp_path / "m/report.html").read_text()
    )

    catalogue(131).tail(1).to_csv("more.csv", index=False)
    assert "and 1 item" in cagcn("update", "m", "--items", "more.csv", "--out", "m")[1]
    assert cagcn("similar", "m", "-k", 2, "--out", "similar.parquet")[:2] == (0, "")
    assert pd.read_parquet("similar.parquet")["query"].nunique() == 131
    cagcn("recommend", "m", "--out", "lists.parquet")
    printed = pd.read_csv(io.StringIO(cagcn("recommend", "m")[1]))
    assert pd.read_parquet("lists.parquet").item.tolist() == printed.item.tolist()
    assert "an input" in cagcn("recommend", "m", "--out", "m/model.safetensors")[2]


def test_a_forgotten_user_leaves_every_file_and_stays_away(cagcn, tmp_path):
    def files_with_her():
        return {p.name for p in (tmp_path / "m").iterdir() if b"Zoe" in p.read_bytes()}

    train = "train", "log.csv", *EASE, "--split", "last", "--out", "m", "--overwrite"
    cagcn(*train)
    assert files_with_her() == {"model.safetensors", "per_user.csv"}
    (tmp_path / "gone.txt").write_text("Zoe\n")
    assert "Forgot 1 user " in cagcn("update", "m", "--forget-users", "gone.txt")[1]
    assert not files_with_her()
    for command in ("update", "m", "log.csv", "--out", "m"), train:
        with pytest.warns(UserWarning, match="Left out 8 rows of forgotten"):
            assert cagcn(*command)[0] == 0
        assert not files_with_her() and len(Recommender.load("m").user_ids) == 199


def test_a_later_catalogue_is_read_by_the_remembered_columns(cagcn):
    items = catalogue().rename(columns={"title": "blurb", "category": "shelf"})
    items.to_csv("items.csv", index=False)
    items[:1].assign(item="fresh", blurb="black tea").to_csv("more.csv", index=False)
    flags = "--items", "items.csv", "--title-column", "blurb"
    cagcn("train", "log.csv", *EASE, *flags, "--category-column", "shelf", "--out", "m")
    assert cagcn("update", "m", "--items", "more.csv", "--out", "m")[0] == 0
    model = Recommender.load("m")
    lists = model.recommend("u0", allow=["fresh"])
    assert lists.title.tolist() == ["black tea"]
    assert len(model.recommend("u0", allow=["fresh", "i125"], max_per_category=1)) == 1


def test_a_stated_kind_keeps_a_column_of_sales(cagcn):
    items = pd.read_csv("items.csv")
    sales = items.iloc[:, 0].map(by_topic()["item"].value_counts())
    items.assign(sales=sales).to_csv("sales.csv", index=False)
    stated = "--items", "sales.csv", "--item-kind", "sales=number"
    for folder, flags in ("guessed", stated[:2]), ("stated", stated), ("late", ()):
        assert cagcn("train", "log.csv", *EASE, *flags, "--out", folder)[0] == 0
    status, _, errors = cagcn("update", "late", *stated, "--refit", "--out", "late")
    assert status == 0 and "No usable rows" not in errors
    kinds = [
        Recommender.load(folder).profile.item_columns["sales"]
        for folder in ("guessed", "stated", "late")
    ]
    assert kinds == ["ignore", "number", "number"]


def test_an_unused_column_comes_with_the_flags_that_would_use_it(cagcn):
    films().rename(columns={"rating": "verdict"}).to_csv("films.csv", index=False)
    train = "train", "films.csv", *EASE, "--out"
    assert "pass --rating-column" in cagcn(*train, "a")[1]
    assert "pass --rating" not in cagcn(*train, "b", "--ignore-column=verdict")[1]
