"""Getting ranked lists from a file, scores, embeddings or a model."""

import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from torch_geometric_cagcn.analysis.auditing.experiment import (
    HistoryExperiment,
    cut_histories,
)
from torch_geometric_cagcn.analysis.auditing.lists import (
    UNKNOWN,
    CleanLists,
    Entries,
    clean_lists,
    describe_faults,
    entries_of_lists,
    entries_of_table,
    positions_of,
)
from torch_geometric_cagcn.analysis.auditing.references import to_csr
from torch_geometric_cagcn.analysis.auditing.statistics import is_new_user
from torch_geometric_cagcn.data import match_ids, read_ranked_lists
from torch_geometric_cagcn.data.writing import unescape
from torch_geometric_cagcn.errors import InputError, warn
from torch_geometric_cagcn.metrics.ranking import checked_lists
from torch_geometric_cagcn.metrics.truth import GroundTruth
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.topk import top_products, top_scores
from torch_geometric_cagcn.utils.modules import in_mode
from torch_geometric_cagcn.utils.relations import EdgeType, interaction_type
from torch_geometric_cagcn.utils.stores import edges_of

Dense: TypeAlias = Tensor | np.ndarray | pd.DataFrame
PairScorer: TypeAlias = Callable[[Tensor], Tensor]

_SCORES_PER_BLOCK = 2**23
_PAIRS_PER_CALL = 2**17  # Of a user's function, which may need much memory for each.
_MAX_SCORED_PAIRS = 10**9


@dataclass(frozen=True)
class Split:
    """The ground truth with its ids. ``graph`` is set only if the caller gave one."""

    truth: GroundTruth
    user_ids: pd.Index
    item_ids: pd.Index
    graph: HeteroData | None = None
    edge_type: EdgeType | None = None
    time: np.ndarray | None = None  # Of each training pair.

    def require_graph(self) -> HeteroData:
        if self.graph is None:
            raise InputError(
                "tensors and PyG models use positions in a graph, not the ids of a "
                "file; pass that graph to 'audit_split', or frames indexed by id"
            )
        return self.graph


class ListsWithExperiment(NamedTuple):
    """What the audit needs of a model that is gone, such as one that was refitted."""

    lists: Tensor
    experiment: HistoryExperiment | None
    references: dict[str, pd.DataFrame] | None = None  # If a cluster has scored them.


@runtime_checkable
class FittedRecommender(Protocol):
    """What the audit needs of a ``Recommender``, which it cannot import."""

    def recommend(self, *args: Any, **kwargs: Any) -> pd.DataFrame: ...

    def interactions(self) -> Any: ...


def paths_among(*sources: Any) -> list[Path]:
    """The files and folders among ``sources``, which saving must not replace."""
    flat = [x for each in sources for x in (each if isinstance(each, list) else [each])]
    paths = [each for each in flat if isinstance(each, str | os.PathLike)]
    return [Path(path).expanduser().absolute() for path in paths]


def read_embeddings(path: Path) -> pd.DataFrame:
    """Reads a table whose first column holds the ids, as ``cagcn export`` writes it."""
    try:
        table = pd.read_csv(path, converters={0: unescape})
    except ValueError as error:
        raise InputError(f"'{path}' is not a table of embeddings: {error}") from None
    return table.set_index(table.columns[0])


def lists_of(name: str, source: Any, split: Split, k: int, depth: int) -> CleanLists:
    """The lists of the model ``name``. One that can rank is asked for ``depth`` items.

    Warns of faults in the lists.
    """
    truth = split.truth
    tested = truth.test_degree.nonzero().flatten()
    known = tested[~is_new_user(truth.train_degree[tested])]
    try:
        entries = _entries_of(source, split, min(depth, truth.num_items))
        lists = clean_lists(entries, truth, k)
        if len(lists.hits.users) == 0:
            raise InputError("none is for a user who has test interactions")
        if not torch.isin(lists.hits.users, known).any():
            raise InputError("none is for a test user who has training interactions")
    except InputError as error:
        raise InputError(f"The lists of {name!r}: {error}") from None
    if faults := " ".join(describe_faults(lists.counts)):
        warn(f"Check the lists of {name!r}. {faults}")
    return lists


def _entries_of(source: Any, split: Split, depth: int) -> Entries:
    truth = split.truth
    if isinstance(source, ListsWithExperiment):
        source = source.lists
    with torch.no_grad(), in_mode(source, training=False):
        if split.graph is not None and hasattr(source, "top_k"):
            tested = truth.test_degree.nonzero().flatten()
            found = entries_of_lists(source.top_k(tested, k=depth)[0])
            return Entries(tested.numpy()[found.user], found.item)
        if hasattr(source, "recommend") or hasattr(source, "get_embedding"):
            source = _call_model(source, split, depth)
        elif split.graph is not None and (score := pair_scorer(source, truth.device)):
            return _rank_pairs(score, truth, depth)

    if isinstance(source, tuple) and len(source) == 2 and hasattr(source[0], "shape"):
        if not all(isinstance(table, pd.DataFrame) for table in source):
            split.require_graph()
        if not _holds_integers(source[0]):
            return _rank_embeddings(source[0], source[1], split, depth)
        source = source[0]  # Lists, without their scores.
    if isinstance(source, pd.DataFrame) and _is_score_frame(source, split.item_ids):
        return _rank_scores(source, split, depth)
    if isinstance(source, str | os.PathLike | pd.DataFrame | Mapping):
        return entries_of_table(_as_table(source), split.user_ids, split.item_ids)
    if not (isinstance(source, Tensor | np.ndarray | list) or sparse.issparse(source)):
        raise InputError(
            "expected a file, a data frame, lists, a matrix of scores, a pair of "
            f"embedding tables or a trained model (got {type(source).__name__!r})"
        )

    split.require_graph()
    if isinstance(source, list):  # Its rows may differ in length.
        rows = [np.asarray(row).tolist() for row in source]
        width = max(map(len, rows), default=0)
        source = np.array([row + [-1] * (width - len(row)) for row in rows])
    layout = getattr(source, "layout", torch.strided)
    if sparse.issparse(source) or layout != torch.strided:
        return _rank_sparse_scores(source, split)
    if _holds_integers(source):
        return entries_of_lists(checked_lists(source, None, truth)[0])
    return _rank_scores(source, split, depth)


def _holds_integers(table: Any) -> bool:
    if isinstance(table, Tensor):
        return not table.is_floating_point()
    return isinstance(table, np.ndarray) and table.dtype.kind != "f"


def _is_score_frame(frame: pd.DataFrame, item_ids: pd.Index) -> bool:
    """Whether it holds only floats, and most of its columns are named after items."""
    if frame.empty or not all(dtype.kind == "f" for dtype in frame.dtypes):
        return False
    return bool((match_ids(item_ids, frame.columns) >= 0).mean() > 0.5)


def _as_table(lists: Any) -> pd.DataFrame:
    if isinstance(lists, Mapping):
        rows = [
            (user, item, rank)
            for user, items in lists.items()
            for rank, item in enumerate(np.atleast_1d(items).tolist(), start=1)
        ]
        lists = pd.DataFrame(rows, columns=["user", "item", "rank"])
    return read_ranked_lists(lists)


def _call_model(model: Any, split: Split, depth: int) -> Any:
    """A model's lists, or its embeddings of users and of items."""
    truth = split.truth
    if isinstance(model, FittedRecommender):
        return _call_recommender(model, split, depth)
    if _recommends_by_id(model, split):
        return model.recommend(k=depth, **_exclude_seen(truth))

    graph = split.require_graph()
    if isinstance(graph, Data) and hasattr(model, "get_embedding"):
        nodes = model.get_embedding(edges_of(graph))
        return nodes, nodes
    if hasattr(model, "recommend") and not _takes(model.recommend, "edge_index"):
        return model.recommend(graph, k=depth, **_exclude_seen(truth))
    if not hasattr(model, "get_embedding"):
        raise InputError("this model takes an 'edge_index'; pass its lists or scores")
    if not _takes(model.get_embedding, "edge_index"):
        return tuple(model.get_embedding(graph))
    # As PyG's LightGCN, which numbers the items after the users.
    edges = edges_of(graph[interaction_type(graph, split.edge_type)])
    edges = edges + edges.new_tensor([[0], [truth.num_users]])
    nodes = model.get_embedding(torch.cat([edges, edges.flip(0)], dim=1))
    return nodes[: truth.num_users], nodes[truth.num_users :]


def _call_recommender(model: Any, split: Split, depth: int) -> pd.DataFrame:
    """Lists for the test users. New ones get what is popular, as in ``fit``."""
    truth = split.truth
    in_model = positions_of("user", model.user_ids, split.user_ids)
    can_serve = truth.train_degree.numpy() == 0
    can_serve[in_model[in_model != UNKNOWN]] = True
    users = split.user_ids[can_serve & (truth.test_degree.numpy() > 0)]
    if len(users) == 0:
        raise InputError("none is for a user who has test interactions")
    lists = model.recommend(
        users=users, k=depth, exclude_seen=truth.exclude_seen, unknown="popular"
    )
    return lists[["user", "item", "rank"]]


def _recommends_by_id(model: Any, split: Split) -> bool:
    """Whether ``model.recommend`` returns ids, and takes no graph."""
    is_plain = split.graph is None and not isinstance(model, torch.nn.Module)
    return hasattr(model, "recommend") and (hasattr(model, "user_ids") or is_plain)


def _takes(function: Any, parameter: str) -> bool:
    return parameter in inspect.signature(function).parameters


def _exclude_seen(truth: GroundTruth) -> dict[str, Any]:
    """The argument of ``recommend``, unless it is the default: a model may lack it."""
    return {} if truth.exclude_seen else {"exclude_seen": False}


def experiment_of(
    name: str, model: Any, split: Split, k: int, progress: bool
) -> HistoryExperiment | None:
    """Runs :func:`cut_histories` on a model that has ``recommend(history=, k=)``."""
    if isinstance(model, ListsWithExperiment):
        return model.experiment
    if not (_recommends_by_id(model, split) and _takes(model.recommend, "history")):
        return None
    truth = split.truth
    seen = to_csr(truth.seen_keys, truth)

    def serve(users: Tensor, is_kept: Tensor, depth: int) -> Entries:
        history, pairs = seen.select(users)
        names = pd.Index([f"cut history {row}" for row in range(len(users))])
        name, item = names[history.row.numpy()], split.item_ids[history.col.numpy()]
        table = pd.DataFrame({"name": name, "item": item, "is_kept": is_kept.numpy()})
        if split.time is not None:  # Histories go from the oldest item to the newest.
            table = table.iloc[split.time[pairs.numpy()].argsort(kind="stable")]
        kept, removed = (
            table[table["is_kept"] == side].groupby("name")["item"].agg(list).to_dict()
            for side in (True, False)
        )
        options = _exclude_seen(truth)
        if removed and truth.exclude_seen and _takes(model.recommend, "block"):
            options["block"] = removed
        else:
            depth += max(map(len, removed.values()), default=0)
        lists = model.recommend(history=kept, k=depth, **options)
        return entries_of_table(_as_table(lists), names, split.item_ids)

    try:
        return cut_histories(serve, truth, k, progress)
    except Exception as error:  # Another library's `history` may differ from ours.
        warn(
            f"{name!r} could not serve histories given by name, so the audit has no "
            f"experiment with shorter ones: {error}"
        )
        return None


def pair_scorer(model: Any, device: torch.device) -> PairScorer | None:
    """Wraps a function of ``[2, pairs]``, or a model's ``predict``, so that it returns
    a vector on the CPU. Returns ``None`` for anything else.
    """
    function = getattr(model, "predict", model)
    if not callable(function):
        return None

    def score(pairs: Tensor) -> Tensor:
        with torch.no_grad(), in_mode(model, training=False):
            scores = torch.as_tensor(function(pairs.to(device))).detach()
        if scores.numel() != pairs.size(1):
            raise InputError(
                f"Got {scores.numel():,} scores for {pairs.size(1):,} pairs; return "
                "one for each column of 'edge_label_index'"
            )
        return scores.cpu().flatten()

    return score


class _Ranking:
    """Ranks a matrix for the test users. ``user`` and ``item`` are the positions in
    the split of its rows and of its columns.
    """

    def __init__(self, user: np.ndarray, item: np.ndarray, truth: GroundTruth) -> None:
        self.user, self.item, self.truth = user, item, truth
        rows = np.flatnonzero((user != UNKNOWN) & (truth.test_degree.numpy()[user] > 0))
        self.rows = rows[user[rows].argsort()]

        # For each of those rows, the columns that must not be recommended.
        users = torch.from_numpy(user[self.rows]).long()
        hidden = to_csr(truth.hidden_keys, truth).select(users)[0]
        column = np.full(truth.num_items, UNKNOWN)
        column[item[item != UNKNOWN]] = np.flatnonzero(item != UNKNOWN)
        self.column = torch.from_numpy(column)
        pairs = torch.stack([hidden.row, self.column[hidden.col]])
        pairs = pairs[:, pairs[1] != UNKNOWN]
        self.hidden = Csr.from_edges(pairs, (len(rows), len(item)))[0]

    def in_blocks(
        self,
        top: Callable[[np.ndarray, Csr, Tensor | None], Tensor],
        depth: int,
        block_size: int,
    ) -> Entries:
        """Asks ``top`` for the best columns of as many rows at a time as hold
        ``block_size``. It also gets their hidden columns, and the possible ones.
        """
        best = torch.full((len(self.rows), depth), -1)
        users = torch.from_numpy(self.user[self.rows]).long()
        for positions, items in self.truth.by_group(users):
            columns = None
            if items is not None:
                columns = self.column[items].sort().values
                columns = columns[columns != UNKNOWN]
            for block in positions.split(max(block_size // len(self.item), 1)):
                hidden = self.hidden.select(block)[0]
                best[block] = top(self.rows[block.numpy()], hidden, columns)
        return self.entries(best)

    def entries(self, best_columns: Tensor) -> Entries:
        found = entries_of_lists(best_columns)
        user, item = self.user[self.rows][found.user], self.item[found.item]
        return Entries(user, item, unknown_users=int((self.user == UNKNOWN).sum()))


def _rank_scores(scores: Dense, split: Split, depth: int) -> Entries:
    user = _axis_positions("user", scores, 0, split.user_ids)
    item = _axis_positions("item", scores, 1, split.item_ids)
    values = scores.to_numpy() if isinstance(scores, pd.DataFrame) else scores

    def top(rows: np.ndarray, hidden: Csr, columns: Tensor | None) -> Tensor:
        return top_scores(_widened(_as_tensor(values[rows])), depth, hidden, columns)[0]

    return _Ranking(user, item, split.truth).in_blocks(top, depth, _SCORES_PER_BLOCK)


def _rank_embeddings(users: Dense, items: Dense, split: Split, depth: int) -> Entries:
    user = _axis_positions("user", users, 0, split.user_ids)
    item = _axis_positions("item", items, 0, split.item_ids)
    x, y = _as_tensor(users).float(), _as_tensor(items).float()
    if x.size(1) != y.size(1):
        raise InputError(
            f"the user embeddings are {x.size(1)} wide and the item embeddings "
            f"{y.size(1)}; pass two tables of one width"
        )
    if not (x.isfinite().all() and y.isfinite().all()):
        raise InputError("the embeddings hold NaN or infinity; did training diverge?")

    def top(rows: np.ndarray, hidden: Csr, columns: Tensor | None) -> Tensor:
        return top_products(x[rows], y, depth, hidden, columns)[0]

    return _Ranking(user, item, split.truth).in_blocks(top, depth, len(x) * len(y))


def _rank_pairs(score: PairScorer, truth: GroundTruth, depth: int) -> Entries:
    """Scores each test node against all that it may lead to."""
    users, items = torch.arange(truth.num_users), torch.arange(truth.num_items)
    ranking = _Ranking(users.numpy(), items.numpy(), truth)
    if (count := int(truth.num_candidates[ranking.rows].sum())) > _MAX_SCORED_PAIRS:
        raise InputError(
            f"a function would have to score {count:,} pairs; keep a sample of the "
            "test edges, or pass embeddings"
        )

    def top(rows: np.ndarray, hidden: Csr, columns: Tensor | None) -> Tensor:
        own = items if columns is None else columns
        found = _widened(score(torch.cartesian_prod(users[rows], own).T))
        scores = found.new_empty(len(rows), len(items))
        scores[:, own] = found.view(len(rows), -1)
        return top_scores(scores, depth, hidden, columns)[0]

    return ranking.in_blocks(top, depth, _PAIRS_PER_CALL)


def _widened(scores: Tensor) -> Tensor:
    return scores.to(torch.promote_types(scores.dtype, torch.float32))


def _rank_sparse_scores(scores: Any, split: Split) -> Entries:
    """Lists only the items for which a score is stored."""
    _axis_positions("user", scores, 0, split.user_ids)
    _axis_positions("item", scores, 1, split.item_ids)
    if isinstance(scores, Tensor):
        stored = scores.detach().cpu().to_sparse_coo().coalesce()
        scores = sparse.coo_array((stored.values(), stored.indices()), scores.shape)
    stored = scores.tocsr().tocoo()
    order = np.lexsort((-stored.data.astype(np.float64), stored.row))
    order = order[~np.isnan(stored.data[order])]
    return Entries(stored.row[order], stored.col[order])


def _axis_positions(role: str, table: Any, axis: int, ids: pd.Index) -> np.ndarray:
    """Matches an axis to ``ids``: that of a frame by label, and others by position."""
    if isinstance(table, pd.DataFrame):
        found = positions_of(role, table.axes[axis], ids)
        if pd.Index(found[found != UNKNOWN]).has_duplicates:
            raise InputError(f"a {role} has several rows or columns; give each one")
        return found
    if len(table.shape) != 2 or table.shape[axis] != len(ids):
        raise InputError(
            f"expected a {('row', 'column')[axis]} for each of the {len(ids):,} "
            f"{role}s (got the shape {list(table.shape)}); floats are read as "
            "scores or embeddings, and lists must be integers"
        )
    return np.arange(len(ids))


def _as_tensor(table: Dense) -> Tensor:
    if isinstance(table, Tensor):
        return table.detach().cpu().contiguous()
    values = np.asarray(table)
    if values.dtype.kind not in "iuf":
        raise InputError("scores and embeddings must be numbers, with ids as the index")
    return torch.from_numpy(np.array(values, order="C"))
