"""Test users without a history are scored separately."""

import json
import re

import pandas as pd
import pytest
import torch

from tests.graphs import TO
from torch_geometric_cagcn import InputError
from torch_geometric_cagcn.analysis import audit_split

NEW = 90  # The first users.


@pytest.fixture(scope="module")
def with_new(data):
    data = data.clone()
    seen = data[TO].edge_index
    data[TO].edge_index = seen[:, seen[0] >= NEW]
    return data


def only(data, is_chosen):
    data = data.clone()
    pairs = data[TO].edge_label_index
    data[TO].edge_label_index = pairs[:, is_chosen(pairs[0])]
    return data


@pytest.fixture(scope="module")
def both(with_new, lists):
    return audit_split(with_new, lists, k=5)


def test_they_change_nothing_that_is_said_of_known_users(with_new, lists, both):
    known = audit_split(only(with_new, lambda user: user >= NEW), lists, k=5)
    assert both.verdicts == known.verdicts and both.findings == known.findings
    assert both.causes == known.causes
    for table in (
        *("overall", "exposure", "concentration", "item_breakdown"),
        *("novelty_curve", "cir_breakdown"),
    ):
        pd.testing.assert_frame_equal(getattr(both, table)(), getattr(known, table)())
    for by in "train_degree", "test_degree", "mean_cir":
        table = both.breakdown(by).query("group != 'new'").reset_index(drop=True)
        pd.testing.assert_frame_equal(table, known.breakdown(by))
        differences = both.compare(by).query("group != 'new'")["difference"]
        assert differences.tolist() == known.compare(by)["difference"].tolist()
    assert known.new_users().empty and known.new_user_exposure().empty


def test_they_get_the_tables_of_an_audit_of_them_alone(with_new, lists, both):
    new = audit_split(only(with_new, lambda user: user < NEW), lists, k=5)
    pd.testing.assert_frame_equal(both.new_users(), new.overall())
    pd.testing.assert_frame_equal(both.new_user_exposure(), new.exposure())
    count = both.counts["test_only_users"]
    assert set(both.compare().query("group == 'new'")["users"]) == {count}
    assert (both.per_user["train_degree"] == 0).sum() == 2 * count > 100
    assert "No test user has a history" in str(new)


def test_the_page_the_file_and_the_text_show_both_groups(both, tmp_path):
    both.save(tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    header = re.search("<header>.*</header>", page, re.DOTALL)[0]
    facts = json.loads((tmp_path / "audit.json").read_text())
    for who, key in ("known", "overall"), ("new", "new_users"):
        row = facts[key][0]
        line = f"{row['users']} {who} users: Recall@5 {row['mean']:.4f}"
        assert line in header and line in str(both)
    assert "For new users" in page


@pytest.mark.filterwarnings("ignore:Check the lists")
def test_lists_for_one_group_only(with_new, lists, tmp_path):
    is_new = torch.arange(300)[:, None] < NEW
    recs = {"known": lists["good"].masked_fill(is_new, -1), "all": lists["good"]}
    result = audit_split(with_new, recs, k=5)
    result.save(tmp_path)
    assert result.verdicts["known"] == result.verdicts["all"]
    count = result.counts["test_only_users"]
    assert f"New users without a list: {count}." in str(result)
    with pytest.raises(InputError, match="who has training interactions"):
        audit_split(with_new, {"new": lists["good"].masked_fill(~is_new, -1)}, k=5)
