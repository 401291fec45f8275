import errno
import json
from pathlib import Path

import pandas as pd
import pytest
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.clicks import FIXED, clicks
from tests.graphs import assert_close
from tests.release import format_2
from torch_geometric_cagcn import InputError, Recommender
from torch_geometric_cagcn.apps.recommender.model_file import FORMAT_VERSION
from torch_geometric_cagcn.storage import container

pytestmark = pytest.mark.usefixtures("kept_second_stage")
FIXTURES = Path(__file__).parent / "fixtures"
VERSION_1 = FIXTURES / "version-1.safetensors"
BOUND = format_2.JOBS["bounded"][0]["num_neighbors"]

ids = st.one_of(
    st.lists(st.integers(-(2**63), 2**63 - 1), min_size=4, max_size=4, unique=True),
    st.permutations(["007", "7", "NA", "=1+1", "<b>", 'é,"\n', "1e3"]),
)


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=15, deadline=None, derandomize=True)
@given(ids, ids, st.sampled_from([0, 0.5, 1]), st.integers(0, 2), st.integers(0, 99))
def test_a_loaded_model_is_the_saved_one(
    tmp_path_factory, users, items, blend, layers, seed
):
    pairs = [(0, 0), (0, 1), (1, 1), (1, 2), (2, 0), (2, 3), (3, 1)]
    log = pd.DataFrame(
        [(users[u], items[i]) for u, i in pairs], columns=["user", "item"]
    )
    options = {"blend": blend, "num_layers": layers, "gamma": 1, "seed": seed}
    saved = Recommender(**FIXED, **options).fit(log, titles={items[0]: "A title"})
    folder = tmp_path_factory.mktemp("model")
    saved.save(folder)
    loaded = Recommender.load(folder)
    assert (loaded.settings, loaded.metrics) == (saved.settings, saved.metrics)
    pd.testing.assert_frame_equal(
        loaded.recommend(), saved.recommend(), check_exact=True
    )
    assert loaded.explain(users[0], items[2]).equals(saved.explain(users[0], items[2]))


def test_equal_runs_give_equal_files(tmp_path):
    for name in "ab":
        Recommender(**FIXED).fit(clicks()).save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_a_version_1_file_serves_as_when_it_was_written():
    """The fixtures are synthetic, and must never be written again."""
    model = Recommender.load(VERSION_1)
    expected = json.loads((FIXTURES / "version-1.json").read_text())
    for name, table in {
        "known": model.recommend("u3", k=4),
        "new": model.recommend(history=["i5", "i9"], k=4),
        "similar": model.similar_items("i5", k=4),
        "explain": model.explain("u3", "i5", k=4).rename(
            columns={"contribution": "score"}
        ),
    }.items():
        assert table.title.tolist() == expected[name]["title"]
        assert_close(table.score.tolist(), expected[name]["score"], rtol=1e-4)


@pytest.mark.parametrize("kept", [0, 5, 200, -1])
def test_a_truncated_file(tmp_path, kept):
    (tmp_path / "model").write_bytes(VERSION_1.read_bytes()[:kept])
    with pytest.raises(InputError, match="cut short"):
        Recommender.load(tmp_path / "model")


def test_foreign_newer_and_damaged_files(tmp_path):
    path = tmp_path / "model"
    safetensors.torch.save_file({"weight": torch.ones(2)}, path)
    with pytest.raises(InputError, match="not a cagcn model"):
        Recommender.load(path)
    container.write(path, "model", 99, {}, {})
    with pytest.raises(InputError, match=r"format version 99.*upgrade"):
        Recommender.load(path)
    path.write_bytes(VERSION_1.read_bytes()[:-1] + b"?")
    with pytest.raises(InputError, match="checksum"):
        Recommender.load(path)


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("seen_items", lambda t: t + 1000),
        ("seen_items", lambda t: t.flip(0)),
        ("seen_ptr", lambda t: t.flip(0)),
        ("path_to_users", lambda t: t[1:]),
        ("item_embedding", lambda t: t.half()),
        ("user_ids", lambda t: t[1:]),
    ],
)
def test_inconsistent_contents_never_reach_a_kernel(tmp_path, name, edit):
    header, tensors = container.read(VERSION_1, "model", 1, "")
    container.write(
        tmp_path / "model", "model", 1, header, tensors | {name: edit(tensors[name])}
    )
    with pytest.raises(InputError, match="damaged"):
        Recommender.load(tmp_path / "model")


def test_a_full_disk_leaves_the_earlier_file(tmp_path):
    resource = pytest.importorskip("resource")
    model, path = Recommender.load(VERSION_1), tmp_path / "model"
    path.write_text("earlier")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError) as caught:
            model.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (caught.value.errno, caught.value.filename) == (errno.EFBIG, str(path))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.usefixtures("kept_second_stage")
def test_a_file_without_usable_times_or_scorers_is_refused(tmp_path):
    path = tmp_path / "model"
    Recommender("paths", tune=(), rerank=True).fit(clicks(), split="last").save(path)
    header, tensors = container.read(path, "model", FORMAT_VERSION, "")
    time = tensors.pop("row_time")
    for cause, contents in {
        "lacks 'row_time'": (header, tensors),
        "not finite": (header, tensors | {"row_time": time * torch.nan}),
        "no scorer": (header | {"scorers": []}, tensors | {"row_time": time}),
    }.items():
        container.write(path, "model", FORMAT_VERSION, *contents)
        with pytest.raises(InputError, match=f"damaged.*{cause}"):
            Recommender.load(path)


def spoilt_forms(tensor):
    for value in torch.nan, torch.inf, -3e38:
        spoilt = tensor.clone()
        spoilt.view(-1)[-1] = value
        yield spoilt
    for dim in range(tensor.dim()):
        yield tensor.narrow(dim, 0, 0)
        if tensor.size(dim) != BOUND:  # Any number of neighbours is in order.
            yield tensor.narrow(dim, 0, tensor.size(dim) - 1)


@pytest.mark.parametrize("job", ["repeats", "bounded", "module"])
def test_any_tensor_with_a_wrong_shape_or_value_is_refused_on_loading(job, tmp_path):
    source = format_2.FIXTURES / f"{job}-model.safetensors"
    header, tensors = container.read(source, "model", FORMAT_VERSION, "")
    floats = {name: t for name, t in tensors.items() if t.dtype == torch.float32}
    assert floats
    for name, tensor in floats.items():
        for spoilt in spoilt_forms(tensor):
            path = tmp_path / name
            container.write(path, "model", 2, header, tensors | {name: spoilt})
            with pytest.raises(InputError, match="damaged"):
                Recommender.load(path)


@pytest.mark.parametrize(
    "change", [{"candidate_cir": "means"}, {"repeats": False}, {"ease_share": 2}]
)
def test_settings_that_do_not_fit_the_tensors_are_refused_on_loading(change, tmp_path):
    source = format_2.FIXTURES / "repeats-model.safetensors"
    header, tensors = container.read(source, "model", FORMAT_VERSION, "")
    header["settings"] |= change
    container.write(tmp_path / "model", "model", 2, header, tensors)
    with pytest.raises(InputError, match="damaged"):
        Recommender.load(tmp_path / "model")


@pytest.mark.parametrize("candidate_cir", ["means", "none"])
@pytest.mark.parametrize("split", ["time", "random"])
def test_a_ranker_with_fewer_features_is_loaded(candidate_cir, split, tmp_path):
    options = {"rerank": True, "repeats": True, "candidate_cir": candidate_cir}
    saved = Recommender("paths", tune=(), **options).fit(clicks(), split=split)
    saved.save(tmp_path)
    assert saved.settings.rerank
    assert Recommender.load(tmp_path).recommend().equals(saved.recommend())


def test_a_model_that_is_not_finite_never_replaces_a_good_one(tmp_path):
    Recommender(**FIXED, blend=0.0).fit(clicks()).save(tmp_path)
    before = (tmp_path / "model.safetensors").read_bytes()
    with pytest.raises(InputError, match="lower 'lr'"):
        Recommender(**FIXED, blend=0.0, popularity=40.0).fit(clicks()).save(tmp_path)
    assert (tmp_path / "model.safetensors").read_bytes() == before
