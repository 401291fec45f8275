import numpy as np
import pandas as pd
import torch

from torch_geometric_cagcn import Recommender
from torch_geometric_cagcn.apps.ranker.learning import Examples, train_ranker
from torch_geometric_cagcn.apps.ranker.network import Ranker


def test_a_member_learns_nothing_from_the_lists_that_check_it():
    generator = torch.manual_seed(0)
    x, group = torch.randn(200, 8, 3, generator=generator), torch.arange(200) % 5
    target = torch.eye(8)[x[..., 1].argmax(1)]
    other = torch.where(group[:, None] == 0, target.roll(1, 1), target)
    scores = []
    for labels in target, other:
        ranker = Ranker(["a", "b", "c"], ["d", "e", "f"], num_members=2)
        examples = Examples(x, x[:, 0], labels, torch.zeros(200, 8), group)
        train_ranker(ranker, examples, epochs=4, weight_decay=0.1)
        scores.append(ranker(x, x[:, 0]))
    assert scores[0][0].equal(scores[1][0])
    assert not scores[0][1].allclose(scores[1][1])
    assert (scores[0][0].argmax(1) == target.argmax(1))[group == 0].float().mean() > 0.5
    assert ranker.member(1)(x, x[:, 0])[0].allclose(scores[1][1], atol=1e-5)


def test_it_needs_no_context():
    x = torch.randn(100, 4, 2, generator=torch.manual_seed(0))
    target, nothing = torch.eye(4)[x[..., 1].argmin(1)], torch.zeros(100, 0)
    examples = Examples(x, nothing, target, torch.zeros(100, 4), torch.ones(100))
    train_ranker(ranker := Ranker(["a", "b"]), examples, epochs=6, weight_decay=0.0)
    assert (
        ranker.predict(x, nothing).argmax(1) == target.argmax(1)
    ).float().mean() > 0.8


def test_on_a_planted_signal_the_second_stage_beats_the_first_unforced():
    """People take an item only in its first days. No scorer knows of an item's age, and
    the old ones of a taste have the most users.
    """
    rng = np.random.default_rng(0)
    user, day = rng.integers(400, size=8000), rng.random(8000) * 100
    taste, age = user % 4, rng.integers(20, size=8000)
    item = (np.floor(day) - age).astype(int) * 4 + taste
    log = pd.DataFrame({"user": user, "item": item, "time": day})
    log = log.drop_duplicates(["user", "item"])
    options = {"preset": "paths", "tune": (), "num_folds": 1}
    first, second = (
        Recommender(**options, rerank=rerank).fit(log, test_size=0.1, audit=False)
        for rerank in (False, True)
    )
    assert second.metrics["second_stage"]["kept"]
    assert second.metrics["recall@20"] > 1.5 * first.metrics["recall@20"]
