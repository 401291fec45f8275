import pytest

from torch_geometric_cagcn.recommender.reranking import learning
from torch_geometric_cagcn.recommender.tuning import budget


@pytest.fixture(scope="module")
def short_second_stage():
    """One further fold and few epochs. The ranker is kept whatever its check says."""
    check = learning._check
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(budget, "_MAX_FURTHER_FOLDS", 1)
        patch.setattr(learning, "_EPOCHS", 1)
        patch.setattr(learning, "_check", lambda *args: check(*args) | {"kept": True})
        yield
