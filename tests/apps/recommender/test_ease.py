import numpy as np
import pandas as pd
import pytest

from tests.clicks import clicks
from tests.graphs import assert_close
from torch_geometric_cagcn import Recommender

WIDE = clicks().drop(columns="time")  # Fewer users than items.
TALL = WIDE.rename(columns={"user": "item", "item": "user"})
OPTIONS = {"ease_ridge": 7.0, "ease_activity": 0.5, "ease_ridge_power": 0.5}


def regressions(x):
    """Each item on all the others, by its own normal equations."""
    users, items = x.sum(1), x.sum(0)
    weight = users**-0.5 / np.average(users**-0.5, weights=users)
    ridge = 7.0 * items**0.5 / np.mean(items**0.5)
    b = np.zeros((x.shape[1],) * 2)
    for j in range(len(b)):
        rest = np.arange(len(b)) != j
        a = x[:, rest].T * weight
        b[rest, j] = np.linalg.solve(a @ x[:, rest] + np.diag(ridge[rest]), a @ x[:, j])
    return b * items**0.2


@pytest.mark.parametrize("log", [WIDE, TALL], ids=["wide", "tall"])
def test_scores_equal_separate_regressions(log, device, tmp_path):
    model = Recommender("ease", tune=(), ease_popularity=0.2, device=device, **OPTIONS)
    model.fit(log).save(tmp_path)
    model = Recommender.load(tmp_path, device=device)
    x = pd.crosstab(log.user, log.item)
    b = pd.DataFrame(regressions(x.to_numpy(float)), x.columns, x.columns)
    found = model.recommend(k=1000, exclude_seen=False)
    found = found.pivot(index="user", columns="item", values="score")
    assert_close(
        found.loc[x.index, x.columns].values.tolist(),
        (x @ b).values.tolist(),
        atol=1e-4,
    )
    parts = model.explain(x.index[3], x.columns[5], k=None)
    assert_close(
        parts.contribution.tolist(), b.iloc[:, 5][parts.item].tolist(), atol=1e-5
    )


def test_a_catalogue_beyond_memory_is_refused_with_the_estimate():
    ids = np.arange(400_000)
    log = pd.DataFrame({"user": ids, "item": ids})
    with pytest.raises(
        ValueError, match=r"needs about 2,5\d\d.* GB.*other than 'ease'"
    ):
        Recommender("ease").fit(log)
