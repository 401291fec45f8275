"""From a model's table of lists, scores or embeddings to the entries of its lists."""

import inspect
import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.analysis.auditing.experiment import (
    HistoryExperiment,
    HistoryServer,
)
from torch_geometric_cagcn.analysis.auditing.groups import is_apart
from torch_geometric_cagcn.analysis.auditing.lists import (
    UNKNOWN,
    CleanLists,
    Entries,
    clean_lists,
    entries_of_lists,
)
from torch_geometric_cagcn.analysis.auditing.references import (
    hidden_matrix,
    seen_matrix,
)
from torch_geometric_cagcn.analysis.auditing.wording import irregularities
from torch_geometric_cagcn.data import Interactions, match_ids, read_ranked_lists
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.metrics.ranking import checked_lists
from torch_geometric_cagcn.metrics.truth import GroundTruth
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.topk import row_blocks, top_products, top_scores
from torch_geometric_cagcn.utils.modules import in_mode
from torch_geometric_cagcn.utils.relations import (
    USER_TO_ITEM,
    EdgeType,
    interaction_type,
)
from torch_geometric_cagcn.utils.stores import edges_of

Dense: TypeAlias = Tensor | np.ndarray | pd.DataFrame

_PAIRS_PER_CALL = 2**17
_MAX_SCORED_PAIRS = 10**9


def entries_of_table(
    table: pd.DataFrame, user_ids: pd.Index, item_ids: pd.Index
) -> Entries:
    """From what :func:`read_ranked_lists` gives."""
    user, unknown_users = _positions(table["user"], user_ids)
    item, _ = _positions(table["item"], item_ids)
    if "rank" in table and not table["rank"].isna().all():
        rank = table["rank"].to_numpy()
    elif "score" in table:
        rank = -table["score"].to_numpy()
    else:
        rank = np.full(len(table), np.nan)
    order = _order(user, rank)[np.count_nonzero(user == UNKNOWN) :]
    return Entries(user[order], item[order], unknown_users, int(np.isnan(rank).sum()))


def _order(user: np.ndarray, rank: np.ndarray) -> np.ndarray:
    """By user and then by rank, with NaN last and ties in the order of the rows."""
    order = np.argsort(user, kind="stable")
    grouped, ranked = user[order], rank[order]
    is_sorted = (ranked[1:] >= ranked[:-1]) | (grouped[1:] != grouped[:-1])
    # Most files list each user's items in order, so the slower two-key sort is rare.
    return (
        order if is_sorted[grouped[1:] != UNKNOWN].all() else np.lexsort((rank, user))
    )


def _positions(column: pd.Series, known: pd.Index) -> tuple[np.ndarray, int]:
    """The position of each entry's id, and the number of ids that have none."""
    positions = positions_of(str(column.name), column.cat.categories, known)
    return positions[column.cat.codes.to_numpy()], int((positions == UNKNOWN).sum())


def positions_of(role: str, listed: pd.Index, known: pd.Index) -> np.ndarray:
    positions = match_ids(known, listed).astype(np.int32)
    if (positions == UNKNOWN).all():
        raise InputError(
            f"no {role} id matches. The lists have {_some(listed)}; the "
            f"training and test data have {_some(known)}. Write the lists with the "
            "data's own ids, and check which column is which"
        )
    return positions


def _some(ids: pd.Index) -> str:
    return ", ".join(repr(str(name)) for name in ids[:4]) or "none"


class MatrixRanker:
    """Ranks for the tested users. Frames go by their labels, and arrays by position."""

    def __init__(
        self, truth: GroundTruth, user_ids: pd.Index, item_ids: pd.Index, depth: int
    ) -> None:
        self._truth, self._depth = truth, depth
        self._ids = {"user": user_ids, "item": item_ids}

    def by_scores(self, scores: Dense) -> Entries:
        user, item = self._axis("user", scores, 0), self._axis("item", scores, 1)
        values = scores.to_numpy() if isinstance(scores, pd.DataFrame) else scores
        rows, hidden = self._rows_to_rank(user, item)
        lists = []
        for block in row_blocks(len(rows), len(item), torch.device("cpu")):
            part = _as_tensor(values[rows[block.numpy()]])
            part = part.to(torch.promote_types(part.dtype, torch.float32))
            lists.append(top_scores(part, self._depth, hidden.select(block)[0])[0])
        return _entries(torch.cat(lists), user, rows, item)

    def by_embeddings(self, users: Dense, items: Dense) -> Entries:
        user, item = self._axis("user", users, 0), self._axis("item", items, 0)
        x, y = _as_tensor(users).float(), _as_tensor(items).float()
        if x.size(1) != y.size(1):
            raise InputError(
                f"the user embeddings are {x.size(1)} wide and the item embeddings "
                f"{y.size(1)}; pass two tables of one width"
            )
        if not (x.isfinite().all() and y.isfinite().all()):
            raise InputError(
                "the embeddings hold NaN or infinity; did training diverge?"
            )
        rows, hidden = self._rows_to_rank(user, item)
        return _entries(
            top_products(x[rows], y, self._depth, hidden)[0], user, rows, item
        )

    def by_function(self, score: Callable[[Tensor], Tensor]) -> Entries:
        """``score`` gets each tested user with every item, as ``[2, pairs]``."""
        user, item = (np.arange(len(ids)) for ids in self._ids.values())
        rows, hidden = self._rows_to_rank(user, item)
        if len(rows) * len(item) > _MAX_SCORED_PAIRS:
            raise InputError(
                f"a function would have to score {len(rows):,} nodes against "
                f"{len(item):,}; keep a sample of the test edges, or pass embeddings"
            )
        size = max(_PAIRS_PER_CALL // len(item), 1)
        lists = []
        for block in torch.arange(len(rows)).split(size):
            users = torch.from_numpy(rows)[block]
            scores = score(torch.cartesian_prod(users, torch.from_numpy(item)).T)
            scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
            own = hidden.select(block)[0]
            lists.append(top_scores(scores.view(len(block), -1), self._depth, own)[0])
        return _entries(torch.cat(lists), user, rows, item)

    def by_stored_scores(self, scores: Any) -> Entries:
        """A sparse matrix lists just the items that it stores a score for."""
        self._check_shape("user", scores, 0)
        self._check_shape("item", scores, 1)
        if isinstance(scores, Tensor):
            stored = scores.detach().cpu().to_sparse_coo().coalesce()
            scores = sparse.coo_array((stored.values(), stored.indices()), scores.shape)
        stored = scores.tocsr().tocoo()
        order = np.lexsort((-stored.data.astype(np.float64), stored.row))
        order = order[~np.isnan(stored.data[order])]
        return Entries(stored.row[order], stored.col[order])

    def _axis(self, role: str, table: Any, axis: int) -> np.ndarray:
        """The position in the split of each row, or each column, of ``table``."""
        known = self._ids[role]
        if isinstance(table, pd.DataFrame):
            found = positions_of(role, table.axes[axis], known)
            if pd.Index(found[found != UNKNOWN]).has_duplicates:
                raise InputError(f"a {role} has several rows or columns; give each one")
            return found
        self._check_shape(role, table, axis)
        return np.arange(len(known))

    def _check_shape(self, role: str, table: Any, axis: int) -> None:
        known = self._ids[role]
        if len(table.shape) != 2 or table.shape[axis] != len(known):
            raise InputError(
                f"expected a {('row', 'column')[axis]} for each of the {len(known):,} "
                f"{role}s (got the shape {list(table.shape)}); floats are read as "
                "scores or embeddings, and lists must be integers"
            )

    def _rows_to_rank(
        self, user: np.ndarray, item: np.ndarray
    ) -> tuple[np.ndarray, Csr]:
        """The rows of tested users, by rising user, and the columns that each hides."""
        truth = self._truth
        rows = np.flatnonzero((user != UNKNOWN) & (truth.test_degree.numpy()[user] > 0))
        rows = rows[user[rows].argsort()]
        hidden = hidden_matrix(truth).select(torch.from_numpy(user[rows]).long())[0]
        column = np.full(truth.num_items, UNKNOWN)
        column[item[item != UNKNOWN]] = np.flatnonzero(item != UNKNOWN)
        pairs = torch.stack([hidden.row, torch.from_numpy(column)[hidden.col]])
        pairs = pairs[:, pairs[1] != UNKNOWN]
        return rows, Csr.from_edges(pairs, (len(rows), len(item)))[0]


def _as_tensor(table: Dense) -> Tensor:
    if isinstance(table, Tensor):
        return table.detach().cpu().contiguous()
    values = np.asarray(table)
    if values.dtype.kind not in "iuf":
        raise InputError(
            "scores and embeddings must be numbers, with the ids as the index"
        )
    return torch.from_numpy(np.array(values, order="C"))


def _entries(
    best: Tensor, user: np.ndarray, rows: np.ndarray, item: np.ndarray
) -> Entries:
    is_filled = (best >= 0).numpy()
    return Entries(
        np.repeat(user[rows], is_filled.sum(1)),
        item[best.numpy()[is_filled]],
        unknown_users=int((user == UNKNOWN).sum()),
    )


@dataclass(frozen=True)
class NamedSplit:
    """What lists are scored against. ``graph`` is there only if the caller knows it."""

    truth: GroundTruth
    user_ids: pd.Index
    item_ids: pd.Index
    graph: HeteroData | None = None
    edge_type: EdgeType | None = None
    time: np.ndarray | None = None  # Of each seen pair.

    @staticmethod
    def of(
        seen: Interactions, held_out: Interactions, exclude_seen: bool
    ) -> "NamedSplit":
        """From two sets of interactions that have the same ids."""
        data = seen.to_data()
        data[USER_TO_ITEM].edge_label_index = torch.as_tensor(held_out.edge_index)
        truth = GroundTruth(data, None, exclude_seen)
        return NamedSplit(truth, seen.user_ids, seen.item_ids, time=seen.time)

    @property
    def rules(self) -> dict[str, bool]:
        """Arguments for ``recommend``, less the default, which a model may not take."""
        return {} if self.truth.exclude_seen else {"exclude_seen": False}

    def known_graph(self) -> HeteroData:
        if self.graph is None:
            raise InputError(
                "tensors and PyG models know positions in a graph, not the ids of a "
                "file; pass that graph to 'audit_split', or frames indexed by id"
            )
        return self.graph


class ListsWithExperiment(NamedTuple):
    """Stands for a model that no longer exists, such as one that was then refitted."""

    lists: Tensor
    experiment: HistoryExperiment | None
    references: dict[str, pd.DataFrame] | None = None  # If a cluster has scored them.


def paths_among(*sources: Any) -> list[Path]:
    """The files and folders among ``sources``, which saving must not replace."""
    flat = [x for each in sources for x in (each if isinstance(each, list) else [each])]
    paths = [each for each in flat if isinstance(each, str | os.PathLike)]
    return [Path(path).expanduser().absolute() for path in paths]


def checked_clean_lists(
    name: str, source: Any, split: NamedSplit, k: int, depth: int
) -> CleanLists:
    """A model is asked for lists of ``depth``. Errors and warnings give its name."""
    depth = min(depth, split.truth.num_items)
    try:
        lists = clean_lists(_entries_of(source, split, depth), split.truth, k)
        if len(lists.hits.users) == 0:
            raise InputError("none is for a user who has test interactions")
        if not _has_known_user(lists, split.truth):
            raise InputError("none is for a test user who has training interactions")
    except InputError as error:
        raise InputError(f"The lists of {name!r}: {error}") from None
    if faults := irregularities(lists.counts):
        warnings.warn(
            " ".join([f"Check the lists of {name!r}.", *faults]), stacklevel=4
        )
    return lists


@runtime_checkable
class FittedRecommender(Protocol):
    """What the audit needs of a ``Recommender``, which it cannot import."""

    def recommend(self, *args: Any, **kwargs: Any) -> pd.DataFrame: ...

    def interactions(self) -> Any: ...


def history_server(source: Any, split: NamedSplit) -> HistoryServer | None:
    """For a model that takes ``recommend(history={name: items}, k=)``, oldest first."""
    if not _serves_ids(source, split) or "history" not in _arguments(source.recommend):
        return None

    seen = seen_matrix(split.truth)
    can_block = "block" in _arguments(source.recommend)

    def serve(users: Tensor, is_kept: Tensor, depth: int) -> Entries:
        whole, pairs = seen.select(users)
        names = pd.Index([f"cut history {row}" for row in range(len(users))])
        table = pd.DataFrame(
            {
                "name": names[whole.row.numpy()],
                "item": split.item_ids[whole.col.numpy()],
            }
        )
        table["is_kept"] = is_kept.numpy()
        if split.time is not None:
            table = table.iloc[split.time[pairs.numpy()].argsort(kind="stable")]
        kept, cut = (
            table[table["is_kept"] == side].groupby("name")["item"].agg(list).to_dict()
            for side in (True, False)
        )
        rules: dict[str, Any] = dict(split.rules)
        if cut and split.truth.exclude_seen and can_block:
            rules["block"] = cut
        else:
            depth += max(map(len, cut.values()), default=0)
        lists = source.recommend(history=kept, k=depth, **rules)
        return entries_of_table(_as_table(lists), names, split.item_ids)

    return serve


def pair_scorer(model: Any, device: torch.device) -> Callable[[Tensor], Tensor] | None:
    """A user's function or its ``predict``, which then gives a vector on the CPU.

    ``None`` if ``model`` is neither.
    """
    function = getattr(model, "predict", model)
    if not callable(function):
        return None

    def score(pairs: Tensor) -> Tensor:
        with torch.no_grad(), in_mode(model, training=False):
            found = function(pairs.to(device))
        scores = torch.as_tensor(found).detach().cpu().flatten()
        if len(scores) != pairs.size(1):
            raise InputError(
                f"Got {len(scores):,} scores for {pairs.size(1):,} pairs; return one "
                "for each column of 'edge_label_index'"
            )
        return scores

    return score


def _has_known_user(lists: CleanLists, truth: GroundTruth) -> bool:
    tested = truth.test_degree.nonzero().flatten()
    known = tested[~is_apart(truth.train_degree[tested].numpy())]
    return bool(torch.isin(lists.hits.users, known).any())


def _entries_of(source: Any, split: NamedSplit, depth: int) -> Entries:
    if isinstance(source, ListsWithExperiment):
        source = source.lists
    ranker = MatrixRanker(split.truth, split.user_ids, split.item_ids, depth)
    with torch.no_grad(), in_mode(source, training=False):
        if split.truth.is_homogeneous and hasattr(source, "top_k"):
            tested = split.truth.test_degree.nonzero()[:, 0]
            found = entries_of_lists(source.top_k(tested, k=depth)[0])
            return Entries(tested.numpy()[found.user], found.item)
        if hasattr(source, "recommend") or hasattr(source, "get_embedding"):
            source = _output_of(source, split, depth)
        elif split.truth.is_homogeneous and (
            score := pair_scorer(source, split.truth.device)
        ):
            return ranker.by_function(score)
    if isinstance(source, tuple) and len(source) == 2 and hasattr(source[0], "shape"):
        if not all(isinstance(table, pd.DataFrame) for table in source):
            split.known_graph()
        if not _is_lists(source[0]):
            return ranker.by_embeddings(*source)
        source = source[0]  # Lists with their scores.
    if isinstance(source, pd.DataFrame) and _is_score_frame(source, split):
        return ranker.by_scores(source)
    if isinstance(source, str | os.PathLike | pd.DataFrame | Mapping):
        return entries_of_table(_as_table(source), split.user_ids, split.item_ids)
    if not (isinstance(source, Tensor | np.ndarray | list) or sparse.issparse(source)):
        raise InputError(
            "expected a file, a data frame, lists, a matrix of scores, a pair of "
            f"embedding tables or a trained model (got {type(source).__name__!r})"
        )
    split.known_graph()
    if isinstance(source, list):  # Its rows may differ in length.
        rows = [np.asarray(row).tolist() for row in source]
        width = max(map(len, rows), default=0)
        source = np.array([row + [-1] * (width - len(row)) for row in rows])
    if (
        sparse.issparse(source)
        or getattr(source, "layout", torch.strided) != torch.strided
    ):
        return ranker.by_stored_scores(source)
    if _is_lists(source):
        return entries_of_lists(checked_lists(source, None, split.truth)[0])
    return ranker.by_scores(source)


def _output_of(model: Any, split: NamedSplit, depth: int) -> Any:
    if isinstance(model, FittedRecommender):
        return _lists_in_service(model, split, depth)
    if _serves_ids(model, split):
        return model.recommend(k=depth, **split.rules)
    graph, truth = split.known_graph(), split.truth
    if truth.is_homogeneous and hasattr(model, "get_embedding"):
        nodes = model.get_embedding(edges_of(graph))
        return nodes, nodes
    if hasattr(model, "recommend") and "edge_index" not in _arguments(model.recommend):
        return model.recommend(graph, k=depth, **split.rules)
    if not hasattr(model, "get_embedding"):
        raise InputError(
            "this model takes an 'edge_index'; pass its lists or its scores"
        )
    if "edge_index" not in _arguments(model.get_embedding):
        return tuple(model.get_embedding(graph))
    # As PyG's LightGCN, which numbers the items after the users.
    edges = edges_of(graph[interaction_type(graph, split.edge_type)])
    edges = edges + edges.new_tensor([[0], [truth.num_users]])
    nodes = model.get_embedding(torch.cat([edges, edges.flip(0)], dim=1))
    return nodes[: truth.num_users], nodes[truth.num_users :]


def _lists_in_service(model: Any, split: NamedSplit, depth: int) -> pd.DataFrame:
    """For the test users. New ones get what is popular now, as in ``fit``."""
    truth = split.truth
    is_in_model = np.zeros(truth.num_users, bool)
    found = positions_of("user", model.user_ids, split.user_ids)
    is_in_model[found[found >= 0]] = True
    is_new, is_tested = truth.train_degree.numpy() == 0, truth.test_degree.numpy() > 0
    users = split.user_ids[is_tested & (is_in_model | is_new)]
    if len(users) == 0:
        raise InputError("none is for a user who has test interactions")
    lists = model.recommend(
        users=users, k=depth, exclude_seen=truth.exclude_seen, unknown="popular"
    )
    return lists[["user", "item", "rank"]]


def _serves_ids(model: Any, split: NamedSplit) -> bool:
    """Whether ``model.recommend`` speaks in ids, and needs no graph."""
    is_plain = split.graph is None and not isinstance(model, torch.nn.Module)
    return hasattr(model, "recommend") and (hasattr(model, "user_ids") or is_plain)


def _arguments(function: Any) -> Mapping[str, Any]:
    return inspect.signature(function).parameters


def _as_table(lists: Any) -> pd.DataFrame:
    if isinstance(lists, Mapping):
        rows = [
            (user, item, rank)
            for user, items in lists.items()
            for rank, item in enumerate(np.atleast_1d(items).tolist(), start=1)
        ]
        lists = pd.DataFrame(rows, columns=["user", "item", "rank"])
    return read_ranked_lists(lists)


def _is_lists(table: Any) -> bool:
    if isinstance(table, Tensor):
        return not table.is_floating_point()
    return isinstance(table, np.ndarray) and table.dtype.kind != "f"


def _is_score_frame(frame: pd.DataFrame, split: NamedSplit) -> bool:
    """Whether it holds only floats, in columns of which most are named after items."""
    if frame.empty or not all(dtype.kind == "f" for dtype in frame.dtypes):
        return False
    return bool((match_ids(split.item_ids, frame.columns) >= 0).mean() > 0.5)
