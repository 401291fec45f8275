import pandas as pd
import pytest

from tests.clicks import FIXED, QUICK, by_topic, catalogue, films
from torch_geometric_cagcn import InputError, Recommender

pytestmark = pytest.mark.usefixtures("kept_second_stage")


def rows():
    return by_topic().replace({"u3": "Zoe", "i7": "Recalled"})


def test_closed_form_scorers_end_as_if_never_fitted_on_them():
    options = {"tune": (), "ease_share": 0.5, "blend": 1.0, "dislike_share": 0.3}
    model = Recommender("paths", **options).fit(films()).forget(["u3", "u9"], "i7")
    others = films().query("user not in ['u3', 'u9'] and item != 'i7'")
    expected = Recommender("paths", **options).fit(others)
    pd.testing.assert_frame_equal(model.recommend(), expected.recommend(), atol=1e-5)


@pytest.mark.parametrize("refit", [False, True])
def test_no_id_or_text_stays_in_the_file(refit, tmp_path):
    items = catalogue().replace({"i7": "Recalled", "garden hose no7": "Poison"})
    model = Recommender(**QUICK).fit(
        rows(), items=items, titles={"i1": "a", "Soon": "Secret"}
    )
    secrets = b"Zoe", b"Recalled", b"Poison", b"Soon", b"Secret"
    model.save(tmp_path)
    assert all(
        each in (tmp_path / "model.safetensors").read_bytes() for each in secrets
    )
    model.forget("Zoe", ["Recalled", "Soon"], refit=refit).save(tmp_path)
    assert not any(
        each in (tmp_path / "model.safetensors").read_bytes() for each in secrets
    )
    lists = Recommender.load(tmp_path).recommend(k=5)
    same_topic = (
        lists.item.str[1:].astype(int) % 5 == lists.user.str[1:].astype(int) % 5
    )
    assert lists.user.nunique() == 199 and same_topic.mean() > 0.95
    with pytest.warns(
        UserWarning, match="1 items of the catalogue that were forgotten"
    ):
        assert "Recalled" not in model.update(items=items).item_ids


def test_old_files_do_not_bring_them_back_in_silence(tmp_path):
    Recommender(**FIXED).fit(rows()).forget("Zoe").save(tmp_path)
    for again in Recommender.update, Recommender.fit:
        with pytest.warns(UserWarning, match="Left out 8 rows of forgotten"):
            assert "Zoe" not in again(Recommender.load(tmp_path), rows()).user_ids
    model = Recommender.load(tmp_path).restore("Zoe").update(rows())
    assert "Zoe" in model.user_ids and not model.provenance.forgotten


def test_pairs_that_a_filter_left_out_go_too(tmp_path):
    grump = pd.DataFrame({"user": ["Zoe"], "item": "i1", "rating": 1, "time": 5})
    rated = pd.concat([films(), grump])
    model = Recommender("ease").fit(rated, min_rating=4)
    model.forget("Zoe").update(rated).save(tmp_path)
    assert b"Zoe" not in (tmp_path / "model.safetensors").read_bytes()


def test_a_refusal_leaves_the_model_whole():
    model = Recommender("ease").fit(rows())
    with pytest.raises(InputError, match="No interaction would be left"):
        model.forget(model.user_ids)
    with pytest.raises(InputError, match="to forget"):
        model.forget()
    assert len(model.user_ids) == 200 and not model.provenance.forgotten


def test_saving_into_the_folder_of_a_run_deletes_its_reports(tmp_path):
    model = Recommender("ease").fit(rows(), split="last", test_size=0.2)
    model.audit().save(tmp_path)
    model.save(tmp_path)
    assert b"Zoe" in (tmp_path / "per_user.csv").read_bytes()
    model.forget("Zoe").save(tmp_path)
    assert not any(b"Zoe" in path.read_bytes() for path in tmp_path.iterdir())
