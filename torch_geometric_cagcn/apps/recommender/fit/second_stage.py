"""Training the second stage, and checking that it beats the first."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch import Generator, Tensor
from torch.nn.functional import pad

from torch_geometric_cagcn.apps.ranker.learning import Examples, train_ranker
from torch_geometric_cagcn.apps.ranker.network import Ranker
from torch_geometric_cagcn.apps.recommender.features.candidates import CONTEXT, propose
from torch_geometric_cagcn.apps.recommender.features.extractor import (
    Extractor,
    FeatureNames,
)
from torch_geometric_cagcn.apps.recommender.fit import costs
from torch_geometric_cagcn.apps.recommender.fit.evaluation import (
    Ranked,
    served_by,
    validator_of,
)
from torch_geometric_cagcn.apps.recommender.fit.planning import (
    lists_own_items,
    scorers_to_fit,
)
from torch_geometric_cagcn.apps.recommender.fit.sessions import cut_sessions
from torch_geometric_cagcn.apps.recommender.fit.stage import Stage
from torch_geometric_cagcn.apps.recommender.model import Model
from torch_geometric_cagcn.apps.recommender.rules import Rules
from torch_geometric_cagcn.apps.recommender.scorers.users import Users
from torch_geometric_cagcn.cluster import Cluster
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.data.fold import Fold
from torch_geometric_cagcn.data.job_splits import Splits
from torch_geometric_cagcn.metrics.validation import sample_users
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.keys import find_entries
from torch_geometric_cagcn.progress import progress_bar

DISLIKE_WEIGHT = 2000.0  # A disliked candidate counts as this many negatives.
GRADE_POWER = 2  # The best likes count far more than the mild ones.

MIN_USERS, MAX_USERS = 50, 40_000  # Of a fold.
# The ranker is a cross-validated ensemble: users fall into groups, and each member
# leaves one out and is checked on it.
_MIN_GROUPS, _ENOUGH_TO_CHECK, _MAX_MEMBERS = 5, 3000, 2
_WIDTH = 40  # The candidates of a list that are learned from.
_COLD_CANDIDATES = 44
_USERS_PER_BATCH = 4096
_SESSIONS, _MIN_SESSIONS = 2000, 50
EPOCHS = 2
_FEW_LISTS = 10_000  # With fewer, a ranker trains for 1.5 times the epochs.
_LATEST_LISTS = 1500
_MAX_DECAY, _DECAY_TIMES_LISTS = 2.0, 3000


class CandidateLabels:
    def __init__(self, fold: Fold, repeats: bool) -> None:
        self._fold, self._targets = fold, fold.targets(repeats)
        grade = torch.from_numpy(fold.future.wanted.grades) ** GRADE_POWER
        grade = grade if repeats else grade[~fold.is_repeat]
        row = self._targets.row
        self._share = grade / row.bincount(grade)[row]

    def of(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """For a row of ``items`` for each user: each one's share of the user's targets,
        and its weight among the candidates.
        """
        targets, entries = self._targets.select(users)
        place, is_target = find_entries(targets.to(items.device), items)
        target = is_target.float()
        if len(entries):
            target *= self._share[entries].to(target)[place]
        weight = (items >= 0).float()
        if (disliked := self._fold.future.disliked) is not None:
            weight.masked_fill_(_holds(disliked, users, items), DISLIKE_WEIGHT)
        if (removed := self._fold.removed) is not None:
            weight.masked_fill_(_holds(removed, users, items) & ~is_target, 0)
        return target, weight


def _holds(pairs: Csr, users: Tensor, items: Tensor) -> Tensor:
    return find_entries(pairs.select(users)[0].to(items.device), items)[1]


class _FoldContext(NamedTuple):
    model: Model
    extractor: Extractor
    labels: CandidateLabels
    users_at: Callable[[Tensor], Users]
    group: Tensor  # Of each user.
    examples: list[Examples]  # Their lists are appended.


@dataclass
class RankerTrainer:
    """Collects the examples of several folds, and trains a ranker on them."""

    names: FeatureNames
    settings: Settings
    cluster: Cluster
    progress: bool
    num_users: int  # Who are scored in the validation fold.
    is_timed: bool
    parts: list[Examples] = field(default_factory=list)
    sessions: list[Examples] = field(default_factory=list)
    ranker: Ranker = field(init=False)
    session_ranker: Ranker | None = None

    @property
    def num_groups(self) -> int:
        return max(_MIN_GROUPS, min(self.num_users, MAX_USERS) // _ENOUGH_TO_CHECK)

    def extractor(self, stage: Stage, model: Model) -> Extractor:
        return Extractor(
            stage.graph, model.blend, self.names, self.settings.num_neighbors
        )

    def attach(self, stage: Stage, model: Model) -> Model:
        """The first stage ``model``, with the ranker behind it."""
        extractor = self.extractor(stage, model)
        return model.ranked_by(self.ranker, extractor, self.session_ranker)

    @torch.no_grad()
    def add(
        self, fold: Fold, stage: Stage, model: Model, extractor: Extractor
    ) -> Ranked | None:
        """``model`` was fitted on the fold's past. If it has a second stage, its lists
        come of the same features, and are returned.
        """
        settings, labels = self.settings, CandidateLabels(fold, self.settings.repeats)
        group = self._group_of(stage.origin[0])
        fold_context = _FoldContext(
            model, extractor, labels, model.users, group, self.parts
        )
        scored = fold.scored_users(settings.repeats)
        rules = Rules(exclude_seen=not settings.repeats)
        if model.content is not None:
            self._add_cold_lists(fold_context, fold, scored, rules)
        everyone = sample_users(scored, MAX_USERS, settings.seed)
        places = model.batches_of_similar_users(everyone, _USERS_PER_BATCH)
        everyone = everyone[torch.cat(places)]
        lists = self._add_lists(fold_context, everyone, rules, model.num_candidates)
        return Ranked(everyone, torch.cat(lists)) if lists else None

    @torch.no_grad()
    def add_sessions(self, fold: Fold, model: Model, extractor: Extractor) -> None:
        """Stored users do not show what comes next after a few items. Without times
        nothing does, and the users' own ranker serves short histories as well.
        """
        if not (self.is_timed and model.serves_histories):
            return
        sessions = cut_sessions(fold, _SESSIONS, self.settings.seed)
        past, rules = sessions.past, Rules()
        if past.meaning.targets:  # A session has seen what it only viewed.
            rules = rules.blocking(past.pairs.to(model.device))
        rows = torch.arange(past.size[0])
        fold_context = _FoldContext(
            replace(model, second_stage=None),
            extractor,
            CandidateLabels(sessions, repeats=False),
            lambda rows: model.new_users(past.select(rows)),
            torch.full_like(rows, -1),
            self.sessions,
        )
        self._add_lists(fold_context, rows, rules, model.num_candidates)

    def _add_cold_lists(
        self, fold_context: _FoldContext, fold: Fold, scored: Tensor, rules: Rules
    ) -> None:
        """Few cold items reach an ordinary list, so they get lists of their own."""
        model = fold_context.model
        if model.num_candidates < CONTEXT + _COLD_CANDIDATES:
            return
        targets = fold.targets(self.settings.repeats)
        is_cold = pad(model.is_cold, (0, targets.num_cols - len(model.is_cold)))
        users = scored[targets.where(is_cold[targets.col]).degree[scored] > 0]
        users = sample_users(users, MAX_USERS // 4, self.settings.seed)
        cold = model.is_cold.nonzero()[:, 0].to(model.device)
        first_stage = fold_context._replace(model=replace(model, second_stage=None))
        only_cold = replace(rules, items=cold)
        self._add_lists(first_stage, users, only_cold, _COLD_CANDIDATES)

    def _add_lists(
        self, fold_context: _FoldContext, users: Tensor, rules: Rules, count: int
    ) -> list[Tensor]:
        model, extractor, labels, users_at, group, examples = fold_context
        cluster, device, repeats = self.cluster, model.device, self.settings.repeats
        generator = Generator().manual_seed(self.settings.seed)
        batches = users.split(_USERS_PER_BATCH) if len(users) else ()
        lists = []
        with progress_bar("Candidates", len(users), self.progress) as bar:
            for batch in batches:
                rows = cluster.share(batch)
                asked = users_at(rows)
                candidates, _ = propose(
                    model.blend, asked, count, count, rules.select(rows), repeats
                )
                width = candidates.items.size(1)
                noise = cluster.share(
                    torch.rand(len(batch), width, generator=generator)
                )
                target, weight = labels.of(rows, candidates.items)
                # Candidates before the last `count` are only the context.
                target[:, :-count] = 0
                weight[:, :-count] = 0
                is_known = (target > 0) | (weight > 1)
                index, offset = sample_candidates(is_known, noise.to(device))
                if model.second_stage is None:
                    features, context = extractor(candidates.columns(index))
                else:
                    features, context = extractor(candidates)
                    ordered = model.second_stage.order(
                        asked, candidates.items, features, context
                    )
                    lists.append(cluster.all_rows(ordered[0], len(batch)).cpu())
                    features = features.take_along_dim(index[..., None], 1)
                own = Examples(
                    features,
                    context,
                    target.gather(1, index),
                    offset + weight.gather(1, index).log(),
                    group[rows].to(device),
                )
                whole = Examples(*(cluster.all_rows(each, len(batch)) for each in own))
                examples.append(whole.select(whole.target.any(1)))
                bar.update(len(batch))
        return lists

    def fit_ranker(self) -> bool:
        """Returns whether any list holds a target to learn from."""
        if not (count := sum(len(part.group) for part in self.parts)):
            return False
        wanted = math.ceil(_ENOUGH_TO_CHECK * self.num_groups / self.num_users)
        members = min(wanted, _MAX_MEMBERS)
        self.ranker = Ranker(self.names.candidates, self.names.context, members)
        epochs = EPOCHS * 3 // 2 if count < _FEW_LISTS else EPOCHS
        self.parts = [Examples.joined(self.parts)]
        self._train(self.ranker, self.parts[0], epochs, reset=True)
        return True

    def fine_tune_ranker(self) -> None:
        """Trains a copy of the ranker on the lists added since it was fitted.

        Those are the most like what it will serve. Earlier ones join them if they are
        few, if they are from one window of time, or for their cold items.
        """
        self.ranker, examples = copy.deepcopy(self.ranker), Examples.joined(self.parts)
        if self.is_timed or self.settings.content_share:
            self._train(self.ranker, examples, math.ceil(EPOCHS / 2), reset=False)
        else:
            added = len(examples.group) - len(self.parts[0].group)
            latest = examples.select(slice(-max(added, _LATEST_LISTS), None))
            self._train(self.ranker, latest, EPOCHS, reset=False)

    def fit_session_ranker(self) -> None:
        """Trains a copy of the ranker, so that stored users lose nothing by it."""
        if sum(len(part.group) for part in self.sessions) >= _MIN_SESSIONS:
            self.session_ranker = copy.deepcopy(self.ranker.member(0)).requires_grad_()
            examples = Examples.joined(self.sessions)
            self._train(self.session_ranker, examples, EPOCHS, reset=False)

    def check(
        self, fold: Fold, stage: Stage, model: Model, extractor: Extractor
    ) -> dict[str, Any]:
        """Scores both stages, each member on the users whom it did not learn from."""
        ranker, cluster = self.ranker, self.cluster
        users = fold.scored_users(self.settings.repeats)
        group = self._group_of(stage.origin[0][users])
        first, second = [], []
        for index in range(ranker.num_members):
            if validator := validator_of(fold, self.settings, users[group == index]):
                ranked = model.ranked_by(ranker.member(index), extractor)
                first.append(validator.per_user(served_by(model, cluster)))
                second.append(validator.per_user(served_by(ranked, cluster)))
        if not first:
            return {"kept": False, "users": 0}
        before, after = _joined(first), _joined(second)
        gain = torch.stack([after[name] - before[name] for name in after]).sum(0)
        # A second stage helps on nearly all data, so only a significant loss drops it.
        error = gain.std(correction=0) / math.sqrt(len(gain))
        return {
            "kept": bool(gain.mean() + 2 * error > 0),
            "users": len(gain),
            "first_stage": {name: float(each.mean()) for name, each in before.items()},
            "second_stage": {name: float(each.mean()) for name, each in after.items()},
        }

    def _train(
        self, ranker: Ranker, examples: Examples, epochs: int, reset: bool
    ) -> None:
        decay = min(_DECAY_TIMES_LISTS / len(examples.group), _MAX_DECAY)
        if self.is_timed:  # One window's lists share its trends, and count for less.
            decay = _MAX_DECAY

        def train() -> None:
            seed = self.settings.seed
            train_ranker(ranker, examples, epochs, decay, seed, self.progress, reset)

        self.cluster.train_once(ranker.to(examples.group.device), train)

    def _group_of(self, users: Tensor) -> Tensor:
        """By their places in the final log, so that it is the same in every fold."""
        hashed = (users + self.settings.seed) * 2654435761 >> 16
        return hashed % self.num_groups


def fit_second_stage(
    stage: Stage, model: Model | None, splits: Splits, settings: Settings
) -> tuple[RankerTrainer | None, dict[str, Any]]:
    """The trainer of a ranker that passes its check, and that check. ``model`` is the
    validated first stage.
    """
    fold, graph, scorers = splits.val, stage.graph, scorers_to_fit(settings)
    num_users = len(fold.scored_users(settings.repeats))
    if model is None or num_users < MIN_USERS:
        return None, {"kept": False, "users": num_users}
    repeats, is_timed = lists_own_items(settings, fold.past), fold.past.time is not None
    names = FeatureNames.for_new_ranker(
        graph, model.blend, settings.candidate_cir, repeats
    )
    trainer = RankerTrainer(
        names, settings, graph.cluster, graph.progress, num_users, is_timed
    )
    extractor = trainer.extractor(stage, model)
    trainer.add(fold, stage, model, extractor)
    _add_extra_folds(trainer, stage, splits, scorers)
    if not trainer.fit_ranker():
        return None, {"kept": False, "users": 0}
    check = trainer.check(fold, stage, model, extractor)
    if not check["kept"]:
        return None, check
    trainer.add_sessions(fold, model, extractor)
    trainer.fit_session_ranker()
    return trainer, check


def _add_extra_folds(
    trainer: RankerTrainer, validated: Stage, splits: Splits, scorers: list[str]
) -> None:
    """Each gets a first stage whose weights never saw its held-out pairs. Earlier cuts
    lie within later ones, so those continue from the earliest.
    """
    settings, start = trainer.settings, None
    count = costs.extra_folds(splits, scorers, settings)
    folds = list(islice(splits.extra_folds(settings.num_val, settings.seed), count))
    for number, fold in reversed(list(enumerate(folds))):
        origin = validated.origin
        if fold.past_origin is not None:
            users, items = fold.past_origin
            origin = origin[0][users], origin[1][items]
        stage = validated.on(f"fold {number}", fold.past, origin)
        model = stage.fit(settings, scorers, start)
        trainer.add(fold, stage, model, trainer.extractor(stage, model))
        if splits.kind != "random":
            start = stage.start_from(model)


def sample_candidates(is_target: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """The places of the top 20, of the targets and of some other candidates, with the
    offsets under which a softmax over these estimates the one over all.
    """
    width = min(_WIDTH, is_target.size(1))
    target_rank = (is_target * noise).argsort(1, descending=True).argsort(1)
    is_sure = is_target & (target_rank < width // 3)
    is_sure[:, :CONTEXT] = True
    index = noise.masked_fill(is_sure, -1).topk(width, largest=False)[1].sort()[0]
    sure = is_sure.sum(1, keepdim=True)
    importance_weight = (is_target.size(1) - sure) / (width - sure).clamp(min=1)
    return index, importance_weight.log().float().where(~is_sure.gather(1, index), 0)


def _joined(parts: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
