"""Fitting several models with several seeds, on splits that they share."""

import os
import zlib
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.analysis.auditing.sources import Split, lists_of, paths_among
from torch_geometric_cagcn.analysis.auditing.statistics import (
    Grouping,
    check_grouping,
    make_groups,
)
from torch_geometric_cagcn.apps.compare.comparison import Comparison
from torch_geometric_cagcn.apps.recommender import Recommender
from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.data import Interactions, read_with_held_out
from torch_geometric_cagcn.data.feedback import Meaning
from torch_geometric_cagcn.data.job_splits import SPLITS, make_splits
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.errors import (
    InputError,
    check_choice,
    check_integer,
    check_number,
)
from torch_geometric_cagcn.metrics.chance import check_cutoff
from torch_geometric_cagcn.metrics.ranking import RankingMetrics
from torch_geometric_cagcn.metrics.truth import GroundTruth
from torch_geometric_cagcn.ops.backend import on_host
from torch_geometric_cagcn.progress import progress_bar
from torch_geometric_cagcn.training.store import Key, RunStore, key_of
from torch_geometric_cagcn.utils.relations import USER_TO_ITEM

Fit = Callable[[Interactions, int], Any]


@on_host()
def compare(
    interactions: Any,
    models: Iterable[str] | Mapping[str, str | Mapping[str, Any] | Fit],
    seeds: int | Iterable[int] = 3,
    *,
    test: Any = None,
    test_size: float | None = None,
    split: str = "auto",
    repeats: bool = False,
    k: int = 20,
    groups: Grouping = "equal_users",
    num_groups: int = 4,
    checkpoint: str | os.PathLike[str] | None = None,
    resume: bool = False,
    progress: bool = False,
    **reading: Any,
) -> Comparison:
    """Fits and scores each model once for each seed.

    A seed decides the split and the training, and all models share it. Scored users
    are those with both training and test items; one without a list scores 0.

    Args:
        interactions: What :func:`data.read_interactions` takes, or its result.
        models (list[str] or dict): Presets. Or for each model's name a preset, a dict
            of arguments for ``Recommender``, or a function ``fit(train, seed)`` that
            gets ``Interactions`` and returns anything that :func:`audit_split` takes.
        seeds (int or list[int]): How many, counted from 0, or which. (default: ``3``)
        test (optional): Interactions to score on, the same for every seed.
        test_size (float, optional): Without ``test``, the share to hold out, as in
            ``Recommender.fit``.
        split (str): As in ``Recommender.fit``. (default: ``"auto"``)
        repeats (bool): Whether a user's own items may be listed, and count. The split
            then cuts rows and not pairs. (default: ``False``)
        k (int): The cut-off. (default: ``20``)
        groups (str or list[float]): How to group users by training degree, as in
            :func:`audit`. (default: ``"equal_users"``)
        num_groups (int): How many groups a named scheme aims for. (default: ``4``)
        checkpoint (path, optional): A file that keeps the scores of finished runs.
        resume (bool): Whether to skip the runs that ``checkpoint`` has. A function is
            known only by its model's name. (default: ``False``)
        progress (bool): Whether to show progress bars. (default: ``False``)
        **reading: Options of :func:`data.read_interactions`.
    """
    check_cutoff(k)
    check_grouping(groups, num_groups)
    check_choice("split", split, SPLITS)
    if test_size is not None:
        check_number("test_size", test_size, positive=test is None)
    elif split != "auto":
        test_size = 0.2
    if (test_size or 0) >= 1:
        raise InputError(
            f"{argument('test_size')} must be a share below 1 (got {test_size})"
        )
    seed_list, specs = _checked_seeds(seeds), _checked_models(models)
    shared = {"k": k, "repeats": repeats, "progress": progress}
    for spec in specs.values():
        if not callable(spec):
            _check_settings(spec, shared)
    inputs = paths_among(interactions, test)
    for path in paths_among(checkpoint):
        if path.exists() and any(
            each.exists() and each.samefile(path) for each in inputs
        ):
            raise InputError(f"'{checkpoint}' is an input; choose another 'checkpoint'")
    store = RunStore(checkpoint, resume, kind="comparison")
    data, test = read_with_held_out(
        interactions, test, **reading, in_order=split == "order", progress=progress
    )
    summaries = {"train": data.summary}
    if test is not None:
        summaries["test"] = test.summary

    @lru_cache(maxsize=1)
    def split_of(seed: int) -> tuple[Interactions, str, Split]:
        train, held_out, kind, _ = split_rows(
            data, test, seed, split, test_size, repeats
        )
        truth = GroundTruth(held_out, exclude_seen=not repeats)
        graph = Log.from_rows(train, Meaning.of(train)).liked.to_data()
        return train, kind, Split(truth, train.user_ids, train.item_ids, graph)

    starts = _group_starts(split_of(0)[2].truth, groups, num_groups)
    job = {"split": split, "test_size": test_size, "k": k, "groups": starts}
    store.begin([data, test], job | {"repeats": repeats})
    store.save()  # A path that cannot be written should fail before any training.

    rows = []
    with progress_bar("Comparing", len(seed_list) * len(specs), progress) as bar:
        for seed, (name, spec) in product(seed_list, specs.items()):
            key = _run_key(name, spec, seed)
            if key not in store.results:
                train, kind, scored_on = split_of(seed)
                if callable(spec):
                    model = spec(train, seed)
                else:
                    model = Recommender(**{**shared, **spec}, seed=seed)
                    model.fit(train, split=kind)
                store.results[key] = _score_run(name, model, scored_on, k, starts)
                store.save()
            rows += [{"model": name, "seed": seed, **r} for r in store.results[key]]
            bar.update()
    return Comparison(pd.DataFrame(rows), k, summaries, inputs)


class RowSplit(NamedTuple):
    train: Interactions
    data: HeteroData  # The training graph, with the known users' test pairs as labels.
    kind: str  # What the split "auto" chose.
    num_new_users: int  # The test users without a training row, who are left out.


def split_rows(
    rows: Interactions,
    test: Interactions | None,
    seed: int,
    split: str = "random",
    test_size: float | None = 0.2,
    repeats: bool = False,
) -> RowSplit:
    """Holds out the test fold that ``Recommender.fit`` would, with these arguments."""
    num_val = Settings.num_val if split == "auto" else 0.0  # It can rule out "time".
    options: dict[str, Any] = {"num_val": num_val, "seed": seed, "repeats": repeats}
    splits, _, ids = make_splits(
        rows, None, test, split, test_size, **options, keep_numbering=True
    )
    fold = splits.test
    assert fold is not None
    train = fold.past.widened(*ids.size).to_rows(ids.user_ids, ids.item_ids)
    data = fold.to_data()
    pairs = data[USER_TO_ITEM].edge_label_index
    is_known = fold.has_past[pairs[0]]
    data[USER_TO_ITEM].edge_label_index = pairs[:, is_known]
    return RowSplit(train, data, splits.kind, len(pairs[0, ~is_known].unique()))


def runs_left_out(checkpoint: Path, models: Any, seeds: Iterable[int]) -> list[str]:
    """The runs in ``checkpoint`` that a comparison of ``models`` would not show."""
    specs = _checked_models(models)
    asked = {_run_key(name, specs[name], seed) for seed in seeds for name in specs}
    saved = RunStore(checkpoint, resume=True, kind="comparison")
    return [dict(key)["run"] for key in saved.results if key not in asked]


def _checked_seeds(seeds: Any) -> list[int]:
    if not isinstance(seeds, Iterable):
        check_integer("seeds", seeds)
        return list(range(seeds))
    given = list(seeds)
    for seed in given:
        check_integer("seeds", seed, minimum=0)
    if not given or len(set(given)) < len(given):
        raise InputError(
            f"{argument('seeds')} must be a count, or different seeds (got {given})"
        )
    return list(map(int, given))


def _checked_models(models: Any) -> dict[str, Any]:
    """Each model's function, or its arguments for ``Recommender``."""
    if not isinstance(models, Mapping):
        is_list = isinstance(models, Iterable) and not isinstance(models, str)
        models = {str(each): each for each in (models if is_list else [models])}
        if not all(isinstance(each, str) for each in models.values()):
            raise InputError("Name each of the 'models', as in {'mine': fit}")
    specs = {n: {"preset": m} if isinstance(m, str) else m for n, m in models.items()}
    if not specs or not all(
        isinstance(spec, Mapping) or (callable(spec) and not hasattr(spec, "forward"))
        for spec in specs.values()
    ):
        raise InputError(
            "'models' must hold presets, dicts of settings or functions "
            "fit(train, seed). A model that is already fitted goes to 'audit'"
        )
    return specs


def _check_settings(spec: Mapping[str, Any], shared: dict[str, Any]) -> None:
    """A bad setting should fail before any training."""
    if "seed" in spec:
        raise InputError(f"A model cannot have its own seed; pass {argument('seeds')}")
    if spec.get("repeats") and not shared["repeats"]:
        raise InputError(
            f"All models share one test; pass {argument('repeats')} to 'compare'"
        )
    Recommender(**{**shared, **spec})


def _run_key(name: str, spec: Any, seed: int) -> Key:
    settings = [] if callable(spec) else [s for s in spec.items() if s[0] != "device"]
    digest = zlib.crc32(repr(sorted(settings)).encode())
    return key_of({"run": f"{name}, settings {digest:08x}, seed {seed}"})


def _group_starts(truth: GroundTruth, groups: Grouping, num_groups: int) -> list[int]:
    """The degrees at which groups start, which then hold for every seed."""
    if not isinstance(groups, str):
        return sorted({1, *(int(np.ceil(start)) for start in groups if start > 1)})
    degree = pd.Series(truth.train_degree[truth.test_degree > 0].numpy())
    grouped = degree.groupby(make_groups(degree, groups, num_groups), observed=True)
    return [1, *grouped.min().tolist()[1:]]


def _score_run(
    name: str, model: Any, split: Split, k: int, starts: list[int]
) -> list[dict[str, Any]]:
    """Each metric's mean over all users, and over each group that has any."""
    truth = split.truth
    metrics = RankingMetrics(lists_of(name, model, split, k, 2 * k).hits, truth, [k])
    tested = np.flatnonzero(truth.test_degree.numpy())
    scores = pd.DataFrame(metrics.per_user, metrics.users.numpy())
    scores = scores.reindex(tested, fill_value=0)
    group = np.digitize(truth.train_degree.numpy()[tested], starts) - 1
    ends = [f"\N{EN DASH}{start - 1}" for start in starts[1:]] + ["+"]
    parts = {"all": scores}
    parts |= {f"{starts[at]}{ends[at]}": part for at, part in scores.groupby(group)}
    return [
        {"group": label, "users": len(part), "metric": metric, "value": value}
        for label, part in parts.items()
        for metric, value in part.mean().items()
    ]
