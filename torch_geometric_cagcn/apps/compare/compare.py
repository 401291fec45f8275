"""Fitting several models with several seeds, on splits that they share."""

import os
import zlib
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from torch_geometric_cagcn.analysis.auditing.groups import (
    Grouping,
    check_grouping,
    make_groups,
)
from torch_geometric_cagcn.analysis.auditing.sources import (
    NamedSplit,
    checked_clean_lists,
    paths_among,
)
from torch_geometric_cagcn.apps.compare.comparison import Comparison
from torch_geometric_cagcn.apps.compare.seed_splits import SeedSplit, split_of_seed
from torch_geometric_cagcn.apps.recommender import Recommender
from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data import Interactions, read_with_held_out
from torch_geometric_cagcn.data.job_splits import SPLITS
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.meaning import Meaning
from torch_geometric_cagcn.errors import (
    InputError,
    check_choice,
    check_integer,
    check_number,
)
from torch_geometric_cagcn.metrics.chance import check_cutoff
from torch_geometric_cagcn.metrics.ranking import RankingMetrics
from torch_geometric_cagcn.metrics.truth import GroundTruth
from torch_geometric_cagcn.progress import progress_bar
from torch_geometric_cagcn.training.store import Key, RunStore, key_of

Fit = Callable[[Interactions, int], Any]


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
    fits = {name: _fit_of(spec, shared) for name, spec in specs.items()}
    inputs = paths_among(interactions, test)
    store = _open_store(checkpoint, resume, inputs)
    data, test = read_with_held_out(
        interactions, test, **reading, in_order=split == "order", progress=progress
    )
    summaries = {"train": data.summary}
    if test is not None:
        summaries["test"] = test.summary

    @lru_cache(maxsize=1)
    def split_of(seed: int) -> tuple[SeedSplit, NamedSplit]:
        found = split_of_seed(data, test, seed, split, test_size, repeats)
        truth, train = GroundTruth(found.data, exclude_seen=not repeats), found.train
        graph = Log.from_rows(train, Meaning.of(train)).liked.to_data()
        return found, NamedSplit(truth, train.user_ids, train.item_ids, graph)

    starts = _first_degrees(split_of(0)[1], groups, num_groups)
    job = {"split": split, "test_size": test_size, "k": k, "groups": starts}
    store.begin([data, test], job | {"repeats": repeats})
    store.save()  # A path that cannot be written should fail before any training.

    rows = []
    with progress_bar("Comparing", len(seed_list) * len(fits), progress) as bar:
        for seed in seed_list:
            for name, fit in fits.items():
                key = _run_key(name, specs[name], seed)
                if key not in store.results:
                    found, named = split_of(seed)
                    model = fit(found.train, seed, found.kind)
                    store.results[key] = _score_run(name, model, named, k, starts)
                    store.save()
                rows += [{"model": name, "seed": seed, **r} for r in store.results[key]]
                bar.update()
    return Comparison(pd.DataFrame(rows), k, summaries, inputs)


def runs_left_out(checkpoint: Path, models: Any, seeds: Iterable[int]) -> list[str]:
    """The runs in ``checkpoint`` that a comparison of ``models`` would not show."""
    specs = _checked_models(models)
    asked = {_run_key(name, specs[name], seed) for seed in seeds for name in specs}
    saved = RunStore(checkpoint, resume=True, kind="comparison")
    return [dict(key)["run"] for key in saved.results if key not in asked]


def _open_store(path: Any, resume: bool, inputs: list[Path]) -> RunStore:
    is_there = path is not None and Path(path).exists()
    if is_there and any(each.exists() and each.samefile(path) for each in inputs):
        raise InputError(f"'{path}' is an input; choose another 'checkpoint'")
    return RunStore(path, resume, kind="comparison")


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
    is_usable = (isinstance(spec, Mapping) or callable(spec) for spec in specs.values())
    if (
        not specs
        or not all(is_usable)
        or any(hasattr(s, "forward") for s in specs.values())
    ):
        raise InputError(
            "'models' must hold presets, dicts of settings or functions "
            "fit(train, seed). A model that is already fitted goes to 'audit'"
        )
    return specs


def _fit_of(
    spec: Any, shared: dict[str, Any]
) -> Callable[[Interactions, int, str], Any]:
    if callable(spec):
        return lambda train, seed, split: spec(train, seed)
    if "seed" in spec:
        raise InputError(
            f"A model cannot have a seed of its own; pass {argument('seeds')}"
        )
    if spec.get("repeats") and not shared["repeats"]:
        raise InputError(
            f"All models are scored alike; pass {argument('repeats')} to 'compare'"
        )
    options = {**shared, **spec}
    Recommender(**options)  # A bad setting should fail before any training.
    return lambda train, seed, split: Recommender(**options, seed=seed).fit(
        train, split=split
    )


def _run_key(name: str, spec: Any, seed: int) -> Key:
    settings = (
        {} if callable(spec) else {n: v for n, v in spec.items() if n != "device"}
    )
    digest = zlib.crc32(repr(sorted(settings.items())).encode())
    return key_of({"run": f"{name}, settings {digest:08x}, seed {seed}"})


def _first_degrees(split: NamedSplit, groups: Grouping, num_groups: int) -> list[int]:
    """The degrees at which groups start, which then hold for every seed."""
    degree = split.truth.train_degree[split.truth.test_degree > 0].numpy()
    if not isinstance(groups, str):
        return sorted({1, *(int(np.ceil(start)) for start in groups if start > 1)})
    index = make_groups(degree, groups, num_groups, degree).index
    return [1, *pd.Series(degree).groupby(index).min().tolist()[1:]]


def _score_run(
    name: str, model: Any, split: NamedSplit, k: int, starts: list[int]
) -> list[dict[str, Any]]:
    """Each metric's mean over all users, and over each group that has any."""
    truth = split.truth
    metrics = RankingMetrics(
        checked_clean_lists(name, model, split, k, 2 * k).hits, truth, [k]
    )
    tested = np.flatnonzero(truth.test_degree.numpy())
    scores = pd.DataFrame(metrics.per_user, metrics.users.numpy())
    scores = scores.reindex(tested, fill_value=0)
    group = (
        np.searchsorted(starts, truth.train_degree.numpy()[tested], side="right") - 1
    )
    ends = [f"\N{EN DASH}{start - 1}" for start in starts[1:]] + ["+"]
    parts = {"all": scores}
    parts |= {f"{starts[at]}{ends[at]}": part for at, part in scores.groupby(group)}
    return [
        {"group": label, "users": len(part), "metric": metric, "value": value}
        for label, part in parts.items()
        for metric, value in part.mean().items()
    ]
