"""The forms in which other systems write their lists."""

import pandas as pd
import pytest

from torch_geometric_cagcn.data import read_ranked_lists

pytestmark = pytest.mark.filterwarnings("error")

LISTS = {"1": ["c9", "a7", "b8"], "2": ["b8", "c9"]}
PACKED = pd.DataFrame({"user_id": list(LISTS), "recs": list(LISTS.values())})


def rows(line, header=""):
    """Worst first, so that the order of the file misleads."""
    return header + "".join(
        line.format(user=user, item=item, rank=rank, score=5 - rank / 2) + "\n"
        for user, items in LISTS.items()
        for rank, item in reversed(list(enumerate(items, 1)))
    )


FORMS = {
    "TREC": rows("{user} Q0 {item} {rank} {score} mine"),
    "TREC without ranks": rows("{user}\tQ0\t{item}\t0\t{score}\tmine"),
    "one rank": rows("{user},{item},1,{score}", "user,item,rank,score\n"),
    "Surprise": rows("{user},{item},3,{score}", "uid,iid,r_ui,est\n"),
    "Kaggle": "customer_id,prediction\n1,c9 a7 b8\n2,b8 c9\n3,\n",
    "commas": 'user,items,model\n1,"c9,a7,b8",x\n2,"b8, c9",x\n',
    "pandas": PACKED.to_csv(index=False),
    "Parquet": PACKED.to_parquet(),
    "JSON": PACKED.to_json(orient="records"),
    "nested": '{"in": {"userId": 1}, "out": {"items": ["c9", "a7", "b8"]}}\n'
    '{"in": {"userId": 2}, "out": {"items": ["b8", "c9"]}}\n',
    "Spark": pd.DataFrame(
        [(u, [{"itemId": i, "rating": 1.0} for i in top]) for u, top in LISTS.items()],
        columns=["userId", "recommendations"],
    ).to_parquet(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_order(write, form):
    table = read_ranked_lists(write(FORMS[form]))
    order = table["rank"] if "rank" in table else -table["score"]
    table = table.iloc[order.argsort()].astype(str)
    assert table.groupby("user").item.agg(list).to_dict() == LISTS


def test_scores_in_a_list_of_their_own():
    table = read_ranked_lists(PACKED.assign(scores=[[3, 2, 1], [9, 8]]))
    assert table.score.tolist() == [3, 2, 1, 9, 8]


def test_a_title_is_no_list(write):
    table = read_ranked_lists(write("user,item\n1,Big Fish\n2,Toy Story 2\n"))
    assert table.item.tolist() == ["Big Fish", "Toy Story 2"]


def test_an_unknown_score_column_is_asked_for(write):
    path = write(rows("{user},{item},{score}", "user,item,affinity\n"))
    with pytest.warns(UserWarning, match="order of its rows.*'score_column'"):
        read_ranked_lists(path)
    assert read_ranked_lists(path, score_column="affinity").score.max() == 4.5
