"""Adding later rows to a log."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.signals import Signals


def join_logs(first: Log, second: Log) -> Log:
    """The rows of both, in the size of ``second``. On a shared row its value wins."""
    logs = first.widened(*second.size), second
    users, items = torch.cat([log.row_index for log in logs], 1).numpy()
    # Without times, a pair's n-th row in one log is the same as its n-th in the other.
    time = torch.cat(
        [_row_places(log) if log.time is None else log.time for log in logs]
    )
    signals = None
    if first.signals is not None and second.signals is not None:
        signals = Signals.joined(first.signals, second.signals)
        if first.time is None and signals.meaning.scale == "amounts":
            time = torch.from_numpy(_places_by_amount(logs, signals))
    both = Log.of(users, items, second.size, time.numpy(), signals, latest_wins=True)
    if first.time is None:
        return both.without_times(repeats=True)
    return replace(both, is_row_order=first.is_row_order)


def times_for_new_rows(
    log: Log, count: int, time: np.ndarray | None
) -> np.ndarray | None:
    """Times on the log's scale. Rows without one follow its last in order."""
    if log.time is None:
        return None
    order = np.arange(count)
    if log.is_row_order:
        if time is not None:
            order = np.unique(time, return_inverse=True)[1]
        return log.now + (order + 1.0)
    step = max(log.time_scale * 1e-9, 4 * float(np.spacing(abs(log.now))))
    latest = log.now + (order + 1) * step
    if time is None:
        return latest
    return np.where(np.isfinite(time), time, latest)


def _row_places(log: Log) -> Tensor:
    """For each row, how many rows of its pair and kind come before it."""
    if log.row_ptr is None:
        return torch.zeros(log.num_rows, dtype=torch.long)
    starts = log.starts_of_kinds
    lengths = np.diff(starts, append=log.num_rows)
    return torch.from_numpy(np.arange(log.num_rows) - starts.repeat(lengths))


def _places_by_amount(logs: tuple[Log, Log], signals: Signals) -> np.ndarray:
    """Stand-ins for times, under which only rows of equal amounts can match."""
    amount = np.unique(signals.known_values, return_inverse=True)[1]
    kind = 0 if signals.event is None else signals.event
    pair = torch.cat([log.per_row(torch.arange(len(log.pairs.col))) for log in logs])
    source = np.repeat([0, 1], [log.num_rows for log in logs])
    rows = pd.DataFrame({"log": source, "pair": pair, "kind": kind, "amount": amount})
    copy = rows.groupby(list(rows), sort=False).cumcount().to_numpy()
    return copy * len(amount) + amount
