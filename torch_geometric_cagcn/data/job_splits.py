"""From what the user gave to the folds of a job."""

import itertools
import logging
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data import splitting
from torch_geometric_cagcn.data.auto_split import FUTURE_SHARE, suitable_kind
from torch_geometric_cagcn.data.fold import Fold
from torch_geometric_cagcn.data.interactions import (
    Interactions,
    align,
    in_order_from_end,
)
from torch_geometric_cagcn.data.learned_rows import unlearned_test
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.log_joining import join_logs, times_for_new_rows
from torch_geometric_cagcn.data.log_reading import log_of, rows_in_order
from torch_geometric_cagcn.data.pairs import is_among
from torch_geometric_cagcn.data.understanding import understood
from torch_geometric_cagcn.errors import InputError, check_choice, check_number
from torch_geometric_cagcn.ops.csr import Csr

logger = logging.getLogger(__name__)

SPLITS = ("auto", *splitting.KINDS)
_MANY_REPEATS = 0.1
COLD_SHARE = 0.1


@dataclass(frozen=True)
class Splits:
    """Under the published protocol, ``val`` is ``test``."""

    kind: str  # One of `splitting.KINDS`.
    val: Fold
    final: Log  # What the saved model learns.
    test: Fold | None = None
    repeats: bool = False
    left_out: Csr | None = None  # What a test file's lists hide, as served ones do.
    has_cold_items: bool = False  # Whether a ranker's folds simulate cold items.

    @property
    def known(self) -> Log:
        """What the tested model learns."""
        return self.final if self.test is None else self.test.past

    def further_folds(self, share: float, seed: int) -> Iterator[Fold]:
        """More folds like ``val``: other draws with the seeds after ``seed``, or ever
        earlier cuts. Their ``origin`` is in the past of ``val``.
        """
        log = self.known if self.kind == "random" else self.val.past
        for next_seed in itertools.count(seed + 1):
            fold = self._cut(log, share, next_seed)
            if fold is None:
                return
            taught = self._numbered_like_val(fold)
            if self.has_cold_items:
                taught = taught.with_cold_items(COLD_SHARE, next_seed)
            yield taught
            if self.kind != "random":
                log = fold.past

    def with_cold_items(self, seed: int) -> "Splits":
        val = self.val.with_cold_items(COLD_SHARE, seed)
        return replace(self, val=val, has_cold_items=True)

    def _cut(self, log: Log, share: float, seed: int) -> Fold | None:
        if self.kind == "random":
            log = log.without_times(self.repeats)
        if self.kind == "time":
            fold = splitting.latest_share(log, share)
        elif self.kind == "random" or (log.later_items > 0).any():
            fold, _ = splitting.split(log, self.kind, share, 0.0, seed, self.repeats)
        else:  # No user has a second basket.
            return None
        return fold if len(fold.scored_users(self.repeats)) else None

    def _numbered_like_val(self, fold: Fold) -> Fold:
        return fold if self.val.origin is None else fold.without_later_nodes()


def make_splits(
    train: Interactions,
    val: Interactions | None = None,
    test: Interactions | None = None,
    split: str = "auto",
    test_size: float | None = None,
    *,
    num_val: float = 0.1,
    seed: int = 0,
    repeats: bool = False,
    protocol: str = "clean",
    keep_numbering: bool = False,
) -> tuple[Splits, Interactions, Interactions]:
    """The folds, the ids that the model knows, and those of the test fold.

    Without ``keep_numbering``, the past of a split by time has no later user or item.
    """
    check_choice("split", split, SPLITS)
    check_number("test_size", test_size or 0)
    if test is None and val is not None and test_size != 0:
        raise InputError(
            f"With {argument('val')}, pass {argument('test')} too, or a "
            f"{argument('test_size')} of 0"
        )
    if protocol == "published":
        return _published_splits(train, val, test, repeats)

    if split == "last" and train.time is None and train.first_row is not None:
        logger.warning("There are no times, so each user's rows count in their order")
        train = in_order_from_end(train)
    if val is not None:
        train, val = align(train, val)
    tested_ids = train
    if test is not None:
        tested_ids, test = align(train, test)
    kind = split
    if split == "auto" and val is not None:
        kind = suitable_kind(train, val, num_val, test_size, repeats)
    elif split == "auto":
        kind = suitable_kind(tested_ids, test, num_val, test_size, repeats)
    elif split != "random" and val is None:
        splitting.check_times(train)
    if test is not None:
        test_size = 0.0
    elif test_size is None:
        test_size = FUTURE_SHARE if split == "auto" and kind == "time" else 0.2
    final = log_of(train, split != "random", repeats)
    log = final.without_times(repeats) if kind == "random" else final

    test_fold: Fold | None = None
    if val is not None:
        val_fold, final = _given_validation(log, final, val, repeats)
        if val_fold.past.time is None:
            kind = "random"
    elif kind == "time" and (split == "auto" or repeats):
        val_fold, test_fold = splitting.split_rows_by_time(
            log, train, num_val, test_size
        )
    else:
        val_fold, test_fold = splitting.split(
            log, kind, num_val, test_size, seed, repeats
        )
    if kind == "time" and not keep_numbering:
        val_fold = val_fold.without_later_nodes()
        if test_fold is not None:
            test_fold = test_fold.without_later_nodes()

    if test is not None:
        learned = final
        if split == "random" and val is None and repeats:
            learned = log_of(train, True, True)  # Times tell which rows it shares.
        test_fold = Fold(final, unlearned_test(learned, test, repeats))
    elif test_fold is not None and not len(test_fold.targets(repeats).col):
        raise InputError(
            f"The interactions ({train.num_edges:,}) are too few to hold out a test "
            "slice, since each user keeps one to train on; add data, or pass a "
            f"{argument('test_size')} of 0"
        )
    elif test_fold is not None and test_fold.origin is not None:
        users, items = (positions.numpy() for positions in test_fold.origin)
        tested_ids = replace(
            train, user_ids=train.user_ids[users], item_ids=train.item_ids[items]
        )
    if not repeats:
        _warn_of_repeats(train)
    return Splits(kind, val_fold, final, test_fold, repeats), train, tested_ids


def _published_splits(
    train: Interactions,
    val: Interactions | None,
    test: Interactions | None,
    repeats: bool,
) -> tuple[Splits, Interactions, Interactions]:
    if test is None:
        raise InputError(
            f"The published protocol needs a test file; pass {argument('test')}"
        )
    if val is not None:
        warnings.warn(
            f"The published protocol validates on the test data, so {argument('val')} "
            "is unused",
            stacklevel=5,
        )
    train, test = align(train, test)
    future = unlearned_test(log_of(train, repeats, repeats), test, repeats)
    fold = Fold(log_of(train, False, repeats), future)
    return Splits("random", fold, fold.past, fold, repeats), train, train


def _given_validation(
    log: Log, final: Log, val: Interactions, repeats: bool
) -> tuple[Fold, Log]:
    """The validation fold, and all rows together."""
    val = understood(val, final.meaning, is_held_out=True)
    later = log_of(val, final.time is not None, repeats)
    if final.is_row_order:  # Its rows follow those of the training file.
        (users, items), time = rows_in_order(val)
        time = times_for_new_rows(final, len(users), time)
        later = Log.of(users, items, final.size, time, val.signals)
    if later.time is None:
        log, final = log.without_times(repeats), final.without_times(repeats)
    # The training file may hold the validation rows too.
    is_shared = torch.from_numpy(is_among(log.keys, later.keys))
    is_held_out = log.per_row(is_shared)
    if log.time is not None and not log.is_row_order:
        place = torch.from_numpy(later.keys.searchsorted(log.keys))
        place[~is_shared] = 0  # Any valid position, since these rows stay anyway.
        is_held_out = is_held_out & (log.time >= log.per_row(later.first_time[place]))
    elif repeats:  # Without times, a shared pair counts as a repeat.
        is_held_out = torch.zeros_like(is_held_out)
    else:
        is_held_out = is_held_out & log.is_target_row
    if is_held_out.all():
        raise InputError(
            "Every training row is in the validation data too; leave out "
            f"{argument('val')}, or pass only a part of the rows"
        )
    return Fold(log.where(~is_held_out), later), join_logs(final, later)


def _warn_of_repeats(train: Interactions) -> None:
    if train.count is None or (train.signals and len(train.signals.meaning.events) > 1):
        return
    rows = int(train.count.sum())
    if (share := 1 - train.num_edges / rows) >= _MANY_REPEATS:
        warnings.warn(
            f"{share:.0%} of the rows repeat a user's earlier item, and such items "
            f"are never recommended or scored; pass {argument('repeats')} if they "
            "should be",
            stacklevel=4,
        )
