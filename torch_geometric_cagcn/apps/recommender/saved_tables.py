"""Ids and the table of items, as tensors of a model's file."""

import json
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torch_geometric_cagcn.data.items import Items, as_text, is_number_column
from torch_geometric_cagcn.storage.container import Tensors


def encode(values: Any) -> Tensor:
    return torch.from_numpy(np.frombuffer(json.dumps(values).encode(), np.uint8).copy())


def decode(tensor: Tensor) -> Any:
    return json.loads(tensor.numpy().tobytes())


def decode_ids(tensor: Tensor) -> pd.Index:
    values = decode(tensor)
    kinds = set(map(type, values))
    if not isinstance(values, list) or kinds not in ({int}, {str}, set()):
        raise ValueError("a list of ids is neither all text nor all integers")
    ids = pd.Index(values, dtype=np.int64 if kinds == {int} else "str")
    if not ids.is_unique:
        raise ValueError("its ids repeat")
    return ids


def encode_items(items: Items) -> Tensors:
    if not len(items.frame.columns):
        return {}
    frame = items.frame
    numbers = [name for name in frame if is_number_column(frame[name])]
    return {
        "content_ids": encode(frame.index.tolist()),
        "content_columns": encode(frame.columns.tolist()),
        "content_texts": encode(
            {n: as_text(frame[n]).tolist() for n in frame if n not in numbers}
        ),
        "content_numbers": torch.tensor(frame[numbers].to_numpy(np.float64)),
    }


def decode_item_frame(tensors: Tensors) -> pd.DataFrame:
    if "content_columns" not in tensors:
        return Items().frame
    ids = decode_ids(tensors["content_ids"]).astype(str)
    names, texts = (
        decode(tensors["content_columns"]),
        dict(decode(tensors["content_texts"])),
    )
    if any({*map(type, column)} - {str} for column in texts.values()):
        raise ValueError("its titles, categories or texts are not all text")
    numbers = [name for name in names if name not in texts]
    parts = (
        pd.DataFrame(tensors["content_numbers"].numpy(), ids, numbers, np.float64),
        pd.DataFrame(texts, ids, dtype="string"),
    )
    return pd.concat(parts, axis=1)[names]
