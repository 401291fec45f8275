"""Teaching the second stage, and checking that it beats the first."""

import logging
import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import torch
from torch import Generator, Tensor

from torch_geometric_cagcn.cluster import ONE_PROCESS, Cluster
from torch_geometric_cagcn.data.fold import Fold
from torch_geometric_cagcn.ops.keys import find_entries
from torch_geometric_cagcn.progress import progress_bar
from torch_geometric_cagcn.recommender.evaluation import served_by, validator_of
from torch_geometric_cagcn.recommender.model import Model
from torch_geometric_cagcn.recommender.reranking.candidates import (
    CONTEXT,
    candidate_count,
    propose,
)
from torch_geometric_cagcn.recommender.reranking.features import FeatureMaker, Features
from torch_geometric_cagcn.recommender.reranking.network import Network
from torch_geometric_cagcn.recommender.reranking.reranker import Ranker, Reranker
from torch_geometric_cagcn.recommender.rules import Rules
from torch_geometric_cagcn.recommender.tuning.workspace import JobOptions
from torch_geometric_cagcn.training.validation import sample_users

logger = logging.getLogger(__name__)

_MIN_USERS, _MAX_USERS = 50, 40_000  # Of a fold.
# Users fall into groups. Each member of the network leaves one out and is checked on
# it, until enough users have been checked.
_MIN_GROUPS, _ENOUGH_TO_CHECK = 5, 3000
_WIDTH = 64  # The candidates of a list that are learned from.
_USERS_PER_BATCH, _LISTS_PER_STEP = 4096, 128
_LEARNING_RATE, _EPOCHS, _FEW_LISTS = 8e-3, 6, 10_000  # Few get twice the epochs.
_MAX_DECAY, _DECAY_TIMES_LISTS = 2.0, 3000


class Examples(NamedTuple):
    """Lists of candidates, each with at least one target among them."""

    candidates: Tensor  # The two parts of `Features`.
    users: Tensor
    target: Tensor  # One over the user's number of targets, or 0.
    offset: Tensor  # The logarithm of how many candidates a sampled one stands for.
    group: Tensor  # That of the user.


def learn_ranker(
    stages: Iterator[tuple[Fold, Model]], options: JobOptions
) -> tuple[Ranker | None, dict[str, Any]]:
    """Each model is a first stage that was fitted on its fold's past.

    Returns the second stage if it beats the first on users of the first fold whom it
    did not learn from, and the scores of that check.
    """
    fold, model = next(stages)
    settings, cluster = model.settings, options.cluster
    users = fold.scored_users(settings.repeats)
    if len(users) < _MIN_USERS:
        return None, {"kept": False, "users": len(users)}
    groups = max(_MIN_GROUPS, min(len(users), _MAX_USERS) // _ENOUGH_TO_CHECK)
    is_timed = fold.past.time is not None
    maker = FeatureMaker.of(model, is_timed, cluster)
    others = (
        (each, FeatureMaker.of(first, is_timed, cluster)) for each, first in stages
    )
    parts = [
        examples_of(*each, groups, cluster, options.progress)
        for each in chain([(fold, maker)], others)
    ]
    examples = Examples(*map(torch.cat, zip(*parts, strict=True)))
    del parts
    if not len(examples.group):
        return None, {"kept": False, "users": 0}
    members = min(math.ceil(_ENOUGH_TO_CHECK * groups / len(users)), groups)
    network = train_network(
        examples, members, settings.seed, is_timed, options.progress, cluster
    )
    reranker = Reranker(network, maker)
    facts = _check(reranker, fold, users, groups, cluster)
    logger.info("Second stage: %s", facts)
    return reranker.ranker if facts["kept"] else None, facts


@torch.no_grad()
def examples_of(
    fold: Fold, maker: FeatureMaker, groups: int, cluster: Cluster, progress: bool
) -> Examples:
    model = maker.first_stage
    settings, device = model.settings, model.device
    scored = fold.scored_users(settings.repeats)
    everyone = sample_users(scored, _MAX_USERS, settings.seed)
    count = candidate_count(model)
    generator = Generator().manual_seed(settings.seed)
    rules, parts = Rules(exclude_seen=not settings.repeats), []
    with progress_bar("Candidates", len(everyone), progress, unit="user") as bar:
        for batch in everyone.split(_USERS_PER_BATCH):
            users = cluster.share(batch)
            noise = cluster.share(torch.rand(len(batch), count, generator=generator))
            candidates = propose(model, model.users(users), count, count, rules)[0]
            targets = fold.targets(settings.repeats).select(users)[0].to(device)
            is_target = find_entries(targets, candidates.items)[1]
            index, offset = _sample(is_target, noise.to(device))
            candidates = candidates.columns(index)
            features = maker(candidates)
            own = (
                features.candidates,
                features.users,
                is_target.gather(1, index) / targets.degree[:, None],
                offset.masked_fill(candidates.items < 0, -torch.inf),
                _group_of(fold, users, groups, settings.seed).to(device),
            )
            whole = Examples(*(cluster.all_rows(each, len(batch)) for each in own))
            has_target = whole.target.any(1)
            parts.append([each[has_target] for each in whole])
            bar.update(len(batch))
    return Examples(*map(torch.cat, zip(*parts, strict=True)))


def _sample(is_target: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """The places of the context, of the targets and of some other candidates, with the
    offsets under which a softmax over these estimates the one over all.
    """
    width = min(_WIDTH, is_target.size(1))
    is_sure = is_target & ((is_target * noise).argsort(1, True).argsort(1) < width // 3)
    is_sure[:, :CONTEXT] = True
    index = noise.masked_fill(is_sure, -1).topk(width, largest=False)[1].sort()[0]
    sure = is_sure.sum(1, keepdim=True)
    stands_for = (is_target.size(1) - sure) / (width - sure).clamp(min=1)
    return index, stands_for.log().float().where(~is_sure.gather(1, index), 0)


def _group_of(fold: Fold, users: Tensor, groups: int, seed: int) -> Tensor:
    """A user is in the same group in every fold."""
    original = users if fold.origin is None else fold.origin[0][users]
    return ((original + seed) * 2654435761 >> 16) % groups


def train_network(
    examples: Examples,
    members: int,
    seed: int,
    is_timed: bool = False,
    progress: bool = False,
    cluster: Cluster = ONE_PROCESS,
) -> Network:
    """By a softmax over each list. Member ``m`` learns nothing from group ``m``."""
    generator, device = Generator().manual_seed(seed), examples.group.device
    count = len(examples.group)
    sample = Features(*(each[:: count // 4096 + 1] for each in examples[:2]))
    network = Network.untrained(sample, members, generator)
    parameters = [each.requires_grad_() for each in network.parameters().values()]
    # The last weighs the first stage's score, so decay draws toward that ranking.
    decayed: list[dict[str, Any]] = [
        {"params": parameters[:-1]},
        {"params": parameters[-1:], "weight_decay": 0},
    ]
    # The lists of one window of time share its trends, so they count for less.
    decay = _MAX_DECAY if is_timed else min(_DECAY_TIMES_LISTS / count, _MAX_DECAY)
    optimizer = torch.optim.AdamW(decayed, weight_decay=decay, fused=True)
    is_taught = examples.group != torch.arange(members, device=device)[:, None]
    size = min(_LISTS_PER_STEP, count // 32 + 1)
    steps = [
        cluster.share(rows).to(device)
        for _ in range(_EPOCHS * (2 if count < _FEW_LISTS else 1))
        for rows in torch.randperm(count, generator=generator).split(size)
    ]
    with progress_bar("Second stage", len(steps), progress) as bar, torch.enable_grad():
        for step, rows in enumerate(steps):
            for options in optimizer.param_groups:
                options["lr"] = _LEARNING_RATE * (1 - step / len(steps))
            batch = Examples(*(each[rows] for each in examples))
            logits = network(Features(*batch[:2])) + batch.offset
            surprise = -logits.log_softmax(2).where(batch.target > 0, 0)
            loss = ((surprise * batch.target).sum(2) * is_taught[:, rows]).sum() / size
            optimizer.zero_grad()
            loss.backward()
            cluster.add_up([each.grad for each in parameters if each.grad is not None])
            optimizer.step()
            bar.update()
    return replace(network, **{k: t.detach() for k, t in network.parameters().items()})


def _check(
    reranker: Reranker, fold: Fold, users: Tensor, groups: int, cluster: Cluster
) -> dict[str, Any]:
    model, settings = reranker.features.first_stage, reranker.features.settings
    group, first, second = _group_of(fold, users, groups, settings.seed), [], []
    for index in range(len(reranker.network.skip_weight)):
        if validator := validator_of(fold, settings, users[group == index]):
            alone = replace(reranker, network=reranker.network.member(index))
            first.append(validator.per_user(served_by(model, cluster)))
            reranked = replace(model, reranker=alone)
            second.append(validator.per_user(served_by(reranked, cluster)))
    before, after = (
        {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
        for parts in (first, second)
    )
    gain = torch.stack([after[name] - before[name] for name in after]).sum(0)
    return {
        "kept": bool(gain.mean() > 0),
        "users": len(gain),
        "first_stage": {name: float(each.mean()) for name, each in before.items()},
        "second_stage": {name: float(each.mean()) for name, each in after.items()},
    }
