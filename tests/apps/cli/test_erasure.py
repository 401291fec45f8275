"""Once a `forget` has returned, nothing holds or serves the id until it is restored."""

import errno
import json
import os
import random
import shutil
from pathlib import Path

import pandas as pd
import pytest

from tests.apps.cli.test_faults import contents, raising
from tests.clicks import shop
from tests.kills import after_each_step, states_during
from torch_geometric_cagcn import InputError, Recommender
from torch_geometric_cagcn.analysis import Audit
from torch_geometric_cagcn.storage import container

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NAMES = ["Annika", "Bashir", "Carmen", "Dmitri"]
LOG = shop(num_users=40, num_items=30, num_rows=600).replace(
    {f"u{n}": name for n, name in enumerate(NAMES)}
)
TRAIN = "train", "log.csv", "--preset=paths", "--search-seconds=0", "--out=shop"


@pytest.fixture(autouse=True)
def trained(cagcn, tmp_path, monkeypatch):
    def save_quickly(audit, folder, spreadsheet_safe):
        notes = [each.warnings for each in audit.reading.values()]
        Path(folder, "audit.json").write_text(json.dumps([spreadsheet_safe, notes]))
        Path(folder, "per_user.csv").write_text("\n".join(audit.per_user["user"]))

    monkeypatch.setattr(Audit, "save", save_quickly)
    monkeypatch.chdir(tmp_path)
    LOG.to_csv("log.csv", index=False)
    assert cagcn(*TRAIN, "--spreadsheet-safe")[0] == 0


def holders(name, folder="shop"):
    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    return [path for path in files if name.encode() in path.read_bytes()]


def listing(name):
    Path("ids.csv").write_text(f"customer_id,requested\n{name},2025-06-01\n")
    return "ids.csv"


def day(number):
    """Everybody buys. A note of the reader quotes one name in two letter cases."""
    users = [*NAMES, NAMES[number % 4].upper()]
    time = LOG.time.max() + 60 * (number + 1)
    rows = pd.DataFrame({"user": users, "item": f"i{number % 30}", "time": time})
    rows.to_csv("day.csv", index=False)
    return "day.csv"


class Shop:
    """Does random work on the folder, and keeps track of who must stay out."""

    def __init__(self, cagcn, seed):
        self.cagcn, self.draw, self.out = cagcn, random.Random(seed), set()
        self.days = iter(range(10_000))
        self.early_reader = Recommender.load("shop")

    def update(self):
        flags = self.draw.choice([[], ["--no-check"], ["--refit"]])
        return self.cagcn("update", "shop", day(next(self.days)), "--out=shop", *flags)

    def train(self):
        self.cagcn(*TRAIN, "--overwrite")

    def forget(self):
        name = self.draw.choice(NAMES)
        if self.draw.random() < 0.5:
            is_done = (
                self.cagcn("update", "shop", "--forget-users", listing(name))[0] == 0
            )
        else:
            is_done = self.saves(lambda: Recommender.load("shop").forget(name))
        if is_done:
            self.out.add(name)

    def restore(self):
        if self.out:
            name = self.draw.choice(sorted(self.out))
            self.out.remove(name)
            self.cagcn("update", "shop", "--restore-users", listing(name))

    def save_a_new_fit(self):
        self.saves(lambda: Recommender("paths", tune=()).fit(LOG))

    def save_an_early_copy(self):
        self.saves(lambda: self.early_reader.update(day(next(self.days))))
        self.early_reader = Recommender.load("shop")

    def kill(self):
        before = set(self.out)
        job = self.draw.choice([self.update, self.train, self.forget])
        states = states_during(job, Path("shop"))
        if states:
            shutil.rmtree("shop")
            shutil.copytree(self.draw.choice(states), "shop")
            self.out = before
        for state in states:
            shutil.rmtree(state)

    def forget_during_an_update(self):
        steps, at = iter(range(10_000)), self.draw.randrange(20)
        name = self.draw.choice(NAMES)

        def interfere():
            if next(steps) == at and self.saves(
                lambda: Recommender.load("shop").forget(name)
            ):
                self.out.add(name)

        with after_each_step(interfere):
            self.update()

    def saves(self, make):
        try:
            make().save("shop")
        except InputError:
            return False
        return True


@pytest.mark.parametrize("seed", range(6))
def test_any_sequence_of_writers_and_kills(cagcn, seed):
    work = Shop(cagcn, seed)
    steps = [work.update, work.train, work.restore, work.save_a_new_fit, work.kill]
    steps += [work.save_an_early_copy, work.forget_during_an_update, work.kill]
    steps += [work.forget] * 3
    num_checked = 0
    for step in [*work.draw.sample(steps, len(steps)), *work.draw.sample(steps, 6)]:
        step()
        served = set(Recommender.load("shop").recommend(k=1)["user"])
        for name in work.out:
            assert not holders(name) and name not in served, step.__name__
            num_checked += 1
    assert num_checked


def test_only_restoring_by_name_brings_a_user_back(cagcn):
    assert (
        "Forgot 1 user"
        in cagcn("update", "shop", "--forget-users", listing("Annika"))[1]
    )
    assert cagcn("update", "shop", day(1), "--out=shop", "--no-check")[0] == 0
    assert not holders("Annika")
    out = cagcn("update", "shop", day(2), "--restore-users", listing("Annika"))[1]
    assert "Restored 1 user" in out and "Annika" in Recommender.load("shop").user_ids


def test_a_list_of_nobody_known_changes_nothing(cagcn):
    before = contents(Path("shop"))
    status, _, err = cagcn("update", "shop", "--forget-users", listing("Nobody"))
    assert status == 2 and "--forget-users" in err and contents(Path("shop")) == before
    cagcn("update", "shop", "--forget-users", listing("Annika"))
    cagcn("update", "shop", "--refit", "--out=shop")
    before = contents(Path("shop"))
    assert cagcn("update", "shop", "--forget-users", listing("Annika"))[0] == 0
    assert "per_user.csv" in before and contents(Path("shop")) == before


def test_a_stale_model_is_not_saved_over_a_newer_one(tmp_path):
    Recommender.load("shop").save("copy.safetensors")
    for path in "shop", "copy.safetensors":
        first, second = Recommender.load(path), Recommender.load(path)
        first.forget("Annika").save(path)
        first.forget("Bashir").save(path)
        with pytest.raises(InputError, match="has changed since"):
            second.update(day(0)).save(path)
        assert not {"Annika", "Bashir"} & set(Recommender.load(path).user_ids)


def test_success_is_said_only_once_it_is_saved(cagcn, monkeypatch):
    before = contents(Path("shop"))
    monkeypatch.setattr(container, "write", raising(OSError(errno.ENOSPC, "Full")))
    status, out, _ = cagcn("update", "shop", "--forget-users", listing("Annika"))
    assert (status, out) == (2, "") and contents(Path("shop")) == before


def test_the_record_of_the_run_survives_any_kill(cagcn):
    update = "update", "shop", day(0), "--out=shop"
    states = states_during(lambda: cagcn(*update), Path("shop"))
    states = [each for each in states if "metrics.json" not in os.listdir(each)]
    assert len(states) >= 2
    for state in states:
        assert cagcn("update", state, "--refit", "--out", state)[0] == 0
        assert json.loads((state / "audit.json").read_text())[0] is True


def test_an_empty_rule_leaves_yesterdays_lists(cagcn):
    assert cagcn("recommend", "shop", "--out=lists.csv")[0] == 0
    before = Path("lists.csv").read_text()
    for text in "", "sku,stock\n", "gone\n":
        Path("stock.csv").write_text(text)
        assert (
            cagcn("recommend", "shop", "--allow=stock.csv", "--out=lists.csv")[0] == 2
        )
        assert Path("lists.csv").read_text() == before
