"""Bringing the models of earlier formats into the present one.

The names here are those of the old files, and must not follow a renamed feature.
"""

import re
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torch_geometric_cagcn.apps.recommender.saved_tables import (
    decode,
    decode_ids,
    decode_item_frame,
    encode,
    encode_items,
)
from torch_geometric_cagcn.apps.recommender.scorers.embeddings import EmbeddingScorer
from torch_geometric_cagcn.apps.recommender.scorers.graph import Graph
from torch_geometric_cagcn.data.guess.items import guess_kinds
from torch_geometric_cagcn.data.guess.names import (
    guess_browse_events,
    mentions,
    name_key,
)
from torch_geometric_cagcn.data.items import CATEGORIES, TITLE, Items
from torch_geometric_cagcn.ops.layer_sum import LayerSum
from torch_geometric_cagcn.ops.spmm import Matrix
from torch_geometric_cagcn.storage.container import Tensors

Header = dict[str, Any]

_RENAMED = {
    "item_message": "embeddings/item_message",
    "history_weight": "embeddings/history_weight",
    "ranker_items": "ranker/item_features",
}
_RENAMED_PREFIXES = {
    "ease_": "ease/",
    "path_": "paths/",
    "ranker_candidate_": "ranker/feature_",
    "ranker_user_": "ranker/context_",
    "ranker_": "ranker/",
}
_UNDOING = (
    r"(order|item|product|purchase)?(refund|return|cancell?)(s|ed|ation)?(order|item)?"
    r"|(dis|un)like[ds]?|thumbs?down|downvoted?|notinterested|chargeback"
)
_SUMMARIES = (
    "mean",
    "max",
    "top3",
    "reach",
    "norm",
    "salton_mean",
    "damped_mean",
    "damped_max",
)


def migrate(header: Header, tensors: Tensors) -> tuple[Header, Tensors]:
    if header["format_version"] == 1:
        header = _from_format_1(header)
    if header["format_version"] == 2:
        header, tensors = _from_format_2(header, tensors)
    if header["format_version"] == 3:
        header, tensors = _from_format_3(header, dict(tensors))
    return header, tensors


def _from_format_1(header: Header) -> Header:
    """It had paths and embeddings, as ``blend`` says, and kept ``tune`` as asked."""
    settings, scorers = dict(header["settings"]), []
    if settings["blend"] > 0:
        scorers.append("paths")
    if settings["blend"] < 1:
        scorers.append("embeddings")
    return header | {
        "format_version": 2,
        "settings": settings | {"tune": ()},
        "searched": {"tune": settings["tune"]},
        "scorers": scorers,
        "is_row_order": False,
        "ranker": None,
    }


def _from_format_2(header: Header, tensors: Tensors) -> tuple[Header, Tensors]:
    """Its tensors had one name space, and its ranker's features had no names."""
    owner = "module" if "module" in header["scorers"] else "embeddings"
    tables = {"user_embedding": f"{owner}/users", "item_embedding": f"{owner}/items"}
    renamed = {}
    for name, tensor in tensors.items():
        if tensor.dtype == torch.float64 and name != "row_time":
            tensor = tensor.float()  # It saved in torch's default type.
        renamed[tables.get(name) or _new_name(name)] = tensor
    ranker = None
    if header["ranker"] is not None:
        ranker = {"features": _feature_names(header), "hidden": (64, 32)}
    was_tested = "popularity" in header["metrics"]
    provenance = {"test_size": None if was_tested else 0.0}
    changes = {"format_version": 3, "ranker": ranker, "provenance": provenance}
    return header | changes, renamed


def _from_format_3(header: Header, tensors: Tensors) -> tuple[Header, Tensors]:
    """It had a meaning beside its reading, one value a row, and three item tables."""
    old, meaning = dict(header["provenance"]), header.get("meaning", {})
    profile = dict(old.pop("reading", None) or {}) | old.pop("item_columns", {})
    profile["ratings"] = old.pop("ratings", "ignore")
    if profile["ratings"] != "ignore" or meaning.get("events"):
        profile |= _move_values(meaning, profile.get("rating_column"), tensors)
    elif mentions("quantity", str(profile.get("rating_column"))):
        profile |= {"quantity_column": profile["rating_column"], "rating_column": None}
    profile["item_columns"] = _merge_item_tables(tensors)
    provenance: Header = {"forgotten": {}} | old | {"reading": profile}
    return header | {
        "provenance": provenance,
        "events": meaning.get("events", []),
    }, tensors


def _move_values(meaning: Header, column: Any, tensors: Tensors) -> Header:
    """Turns ``row_value`` into ratings or quantities. Returns the profile's fields."""
    fields: Header = {}
    events, targets = meaning.get("events", []), meaning.get("targets", [])
    negative = [
        k for k in events if k not in targets and re.fullmatch(_UNDOING, name_key(k))
    ]
    if events:
        refunds = [kind for kind in negative if mentions("refund", kind)]
        fields = {"negative_events": negative, "refund_events": refunds}
        fields["target_events"] = targets or ["*"]
        fields["browse_events"] = guess_browse_events(events, negative)
    scale, value = meaning.get("scale"), None
    if scale is not None:
        value, unrated, neutral = (
            tensors.pop("row_value"),
            meaning["unrated"],
            meaning["neutral"],
        )
        value = (
            value if unrated is None else value.masked_fill(value == unrated, torch.nan)
        )
    if negative or scale == "amounts":
        tensors["row_verdict"] = _verdicts(meaning, negative, value, tensors)
    if value is not None and scale == "ratings":
        low = min(
            float(value.nan_to_num().min()), -meaning["best"] if neutral <= 0 else 0
        )
        tensors["row_rating"] = value
        fields |= {"rating_column": column or "weight", "like_above": neutral}
        fields |= {
            "rating_range": [low, meaning["best"]],
            "unrated": [unrated] * (unrated is not None),
        }
    elif value is not None:  # A filter may have made likes of amounts of 0 or less.
        tensors["row_quantity"] = value.masked_fill(
            (value > neutral) & (value <= 0), 1e-3
        )
        fields |= {"rating_column": None, "quantity_column": column or "weight"}
    return fields


def _verdicts(
    meaning: Header, negative: list[str], value: Tensor | None, tensors: Tensors
) -> Tensor:
    """1 for each row of a pair that format 3 took for a dislike."""
    num_pairs = len(tensors["seen_items"])
    count = tensors.get("row_ptr", torch.arange(num_pairs + 1)).diff()
    rows = pd.DataFrame({"pair": np.arange(num_pairs).repeat(count.numpy())})
    is_timed, is_disliked = "row_time" in tensors, np.zeros(num_pairs, bool)

    def by_pair(values: Any) -> Any:
        return pd.Series(values).groupby(rows["pair"])

    if value is not None:
        values, neutral = by_pair(value.numpy()), meaning["neutral"]
        if meaning["scale"] == "ratings":
            is_low = (values.last() if is_timed else values.mean()) <= neutral
        else:
            is_low = (values.sum(min_count=1) <= neutral) & (
                not is_timed or values.last() <= neutral
            )
        is_disliked |= is_low.to_numpy()
    if negative:
        kinds, event = np.array(meaning["events"]), tensors["row_event"].numpy()
        is_negative = np.isin(kinds, negative)
        renews = np.isin([*map(name_key, kinds)], [*map(name_key, meaning["targets"])])
        if not meaning["targets"]:
            renews = ~is_negative
            renews[is_negative.argmin()] = renews.sum() == 1
        time = tensors["row_time"].numpy() if is_timed else np.zeros(len(rows))
        back, bought = (
            by_pair(np.where(k[event], time, np.nan)).max()
            for k in (is_negative, renews)
        )
        is_undone = back.notna() & ~(bought > back)
        if value is not None and meaning["scale"] == "amounts":
            size = value.abs().numpy()
            returned = by_pair(np.where(is_negative[event], size, 0))
            is_whole = by_pair(is_negative[event] & np.isnan(size)).any()
            is_undone &= is_whole | ~(
                returned.sum() < by_pair(np.where(renews[event], size, 0)).max()
            )
        is_disliked |= is_undone.to_numpy()
    return torch.from_numpy(is_disliked).float().repeat_interleave(count)


def _merge_item_tables(tensors: Tensors) -> dict[str, str] | None:
    """Makes one table of the content, titles and categories. Returns its kinds."""
    tensors["content_ids"] = tensors["item_ids"]
    frame, ids = (
        decode_item_frame(tensors),
        decode_ids(tensors.pop("content_ids")).astype(str),
    )
    kinds = {n: k.replace("available", "label") for n, k in guess_kinds(frame).items()}
    for name, column in ("titles", TITLE), ("categories", CATEGORIES):
        if name in tensors:
            spare = decode(tensors.pop(f"spare_{name}", encode({})))
            texts = dict(spare) | dict(zip(ids, decode(tensors.pop(name)), strict=True))
            if {*map(type, texts.values())} - {str}:
                raise ValueError(f"its {name} are not all text")
            frame = pd.concat(
                [frame, pd.Series(texts, dtype="string", name=column)], axis=1
            )
    tensors |= encode_items(Items(frame))
    return kinds or None


def _new_name(name: str) -> str:
    if name in _RENAMED:
        return _RENAMED[name]
    for old, new in _RENAMED_PREFIXES.items():
        if name.startswith(old):
            return new + name.removeprefix(old)
    return name


def _feature_names(header: Header) -> dict[str, list[str]]:
    """The columns of a ranker of format 2, in their order."""
    scorers, is_timed = header["scorers"], header["ranker"]["is_timed"]
    cir, repeats = header["settings"]["candidate_cir"], header["settings"]["repeats"]
    items, pairs = ["item_degree", "degree_of_its_users"], []
    users = [f"scale_{name}" for name in scorers]
    users += ["user_degree", "degree_of_their_items"]
    if cir != "none":
        items += ["cir_of_edges_to_item", "cir_of_edges_to_users"]
    if "embeddings" in scorers or "module" in scorers:
        items += ["cosine_of_its_users", "cosine_of_10_users", "cosine_of_50_users"]
        pairs += ["cosine_user", "cosine_top_20", "cosine_history_max"]
        pairs += ["cosine_history_power_4", "cosine_history_power_8"]
    summaries = {"terms": _SUMMARIES, "means": ("mean", "salton_mean"), "none": ()}[cir]
    pairs += [f"cir_{side}_{each}" for side in ("item", "user") for each in summaries]
    if is_timed:
        items += [f"time_trend_{divisor}" for divisor in (256, 64, 16, 4, 1)]
        items += ["time_item_age", "time_item_idle"]
        users += ["time_user_idle", "time_age_of_their_items"]
    if is_timed and cir == "terms":
        for recency in "last_1", "last_8", "by_age":
            pairs += [f"time_cir_{recency}_sum", f"time_cir_{recency}_max"]
    if repeats:
        items.append("repeat_rate")
        pairs += ["repeat_is_own", "repeat_count"]
        users.append("repeat_user_count")
    if repeats and is_timed:
        own = "count_8", "count_1", "idle", "age", "later_items"
        pairs += [f"time_repeat_{name}" for name in own]
    scores = ["score", *(f"score_{name}" for name in scorers)]
    scores += [f"log_{name}" for name in scores]
    return {"candidates": scores + items + pairs, "items": items, "users": users}


def solve_for_table(scorer: EmbeddingScorer, graph: Graph) -> Tensor:
    """The trained table, which earlier formats lack, for a model's first update.

    The embeddings are linear in it, but for the scales of their rows.
    """
    from scipy.sparse.linalg import LinearOperator, bicgstab

    config, pairs, message = scorer.config, scorer.pairs, scorer.item_message
    matrix = graph.fused(config, config.gamma, config.fusion)
    share, fused = 1 / (config.num_layers + 1), matrix.value[: len(pairs.col)]
    scale = message.new_ones(pairs.num_rows)
    scale[pairs.row] = scorer.history_weight / fused
    from_items = Matrix(pairs, fused).matmul(message)
    users = (scorer.user_table / scale[:, None] - from_items) / share
    table = torch.cat([users, scorer.item_table])
    if not config.num_layers:
        return table
    layers = LayerSum(matrix, [share] * config.num_layers, table)

    def messages(user_rows: Tensor, item_rows: Any) -> Any:
        item_rows = torch.as_tensor(item_rows).to(message).view_as(message)
        total = layers.forward(torch.cat([user_rows, item_rows]))
        return total[pairs.num_rows :].flatten().cpu().numpy().copy()

    from_users = messages(users, torch.zeros_like(message))
    wanted = message.flatten().cpu().numpy() - from_users
    product = partial(messages, torch.zeros_like(users))
    operator = LinearOperator((len(wanted), len(wanted)), product, dtype=wanted.dtype)
    items = bicgstab(operator, wanted, rtol=1e-5, maxiter=100)[0]
    table[pairs.num_rows :] = torch.from_numpy(items).view_as(message)
    return table
