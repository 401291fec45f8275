"""A number in a file's title is not one of its ids."""

import pandas as pd
import pytest

from torch_geometric_cagcn import InputError, Recommender

ROWS = pd.DataFrame({"user": [n // 3 for n in range(30)], "item": [*range(5)] * 6})


@pytest.mark.parametrize(
    ("content", "forgotten"),
    [("user\n5\n6\n", {5, 6}), ("user\n", set()), ("5\n6\n", {5, 6})],
)
@pytest.mark.filterwarnings("ignore:The model does not know")
def test_a_title_with_a_known_id(write, content, forgotten):
    model = Recommender("ease", tune=()).fit(ROWS, test_size=0)
    model.forget(write("Export of 1 June\n" + content))
    assert set(range(10)) - set(model.user_ids) == forgotten


def test_a_title_that_splits_like_the_table(write):
    model = Recommender("ease", tune=()).fit(ROWS, test_size=0)
    with pytest.raises(InputError, match="above its header"):
        model.forget(write("1, June\nuser,day\n5,Monday\n"))
    model.forget(write("June, 1\nuser,day\n5,Monday\n"))
    model.forget(write("6,support\n7,user\n8,support\n"))
    assert set(range(10)) - set(model.user_ids) == {5, 6, 7, 8}
