import pytest

from tests.clicks import QUICK, shop
from torch_geometric_cagcn import InputError, Recommender


@pytest.fixture(scope="module")
def model(kept_second_stage):
    return Recommender(repeats=True, **QUICK).fit(shop())


@pytest.mark.parametrize("share", [0.5, 0.85, 1.0])
def test_new_items_get_their_share_of_every_start_of_a_list(model, share):
    found = model.recommend(k=10, new_share=share).groupby("user").item.agg(list)
    best = model.recommend(k=90).groupby("user").item.agg(list)
    for user, own in shop().groupby("user").item.agg(set).items():
        waiting, expected = best[user], []
        for place in range(1, 11):
            is_owed = sum(item not in own for item in expected) < int(
                share * place + 1e-9
            )
            expected.append(next(i for i in waiting if not (is_owed and i in own)))
            waiting = [item for item in waiting if item != expected[-1]]
        assert found[user] == expected
    assert not found.equals(best.str[:10])
    with pytest.raises(InputError, match="from 0 to 1"):
        model.recommend(new_share=30)


def test_a_session_is_not_shown_its_own_click(model):
    assert "i3" not in set(model.recommend(history=["i3"], k=90).item)
    assert "i3" in set(model.recommend(history=["i3"], exclude_seen=False).item)
