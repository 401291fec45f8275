import pytest

from tests.clicks import shop
from torch_geometric_cagcn.data import read_interactions
from torch_geometric_cagcn.data.fold import KINDS, split_log
from torch_geometric_cagcn.data.job_splits import make_splits
from torch_geometric_cagcn.data.log import Log

pytestmark = pytest.mark.filterwarnings("ignore:.*repeat a user's earlier item")
ROWS = read_interactions(shop())


def rows_of(log):
    return set(zip(*log.row_index.tolist(), log.time.tolist(), strict=True))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("repeats", [False, True])
def test_each_row_is_in_one_part(kind, repeats):
    log = Log.from_rows(ROWS, None, True, repeats)
    val, test = split_log(log, kind, 0.1, 0.2, seed=3, repeats=repeats)
    train, validated, tested = map(rows_of, (val.past, val.future, test.future))
    assert validated and tested and rows_of(test.past) == train | validated
    assert train | validated | tested == rows_of(log)
    assert len(train) + len(validated) + len(tested) == log.num_rows
    if kind == "random" and not repeats:
        assert not test.is_repeat.any()


@pytest.mark.parametrize("kind", KINDS)
def test_a_further_fold_is_cut_in_the_same_way(kind):
    splits = make_splits(ROWS, split=kind)[0]
    whole = splits.known if kind == "random" else splits.val.past
    fold = next(splits.extra_folds(share=0.3, seed=5))
    new_pairs = len(fold.targets(repeats=False).col)
    assert len(fold.past.pairs.col) + new_pairs == len(whole.pairs.col)
    if kind == "time":
        assert fold.past.now < fold.future.start and fold.origin is not None
        assert fold.future.num_rows / whole.num_rows == pytest.approx(0.3, 0.05)
    elif kind == "random":
        assert new_pairs / len(whole.pairs.col) == pytest.approx(0.3, 0.1)
    else:
        users = fold.future.pairs.row
        assert (fold.past.user_last_time[users] < fold.future.first_time).all()
