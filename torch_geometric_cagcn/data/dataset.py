"""The paper's data sets, as PyG datasets."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch_geometric.data import HeteroData, InMemoryDataset

from torch_geometric_cagcn.data.benchmarks import (
    BENCHMARKS,
    ORIGINS,
    fetch,
    load_benchmark,
    raw_folder,
)
from torch_geometric_cagcn.data.graph import interaction_graph
from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.errors import check_choice
from torch_geometric_cagcn.storage.files import atomic_path
from torch_geometric_cagcn.utils.relations import USER_TO_ITEM


class BenchmarkDataset(InMemoryDataset):
    r"""A data set of the `"Collaboration-Aware Graph Convolutional Network for
    Recommender Systems" <https://doi.org/10.1145/3543507.3583229>`_ paper, with its
    published split. The one graph holds the training edges, and the test edges as
    :obj:`edge_label_index`. Nodes have the numbers that the files give them.

    Args:
        root (str): The folder in which the data set is kept, under its name.
        name (str): :obj:`"gowalla"`, :obj:`"yelp2018"`, :obj:`"amazon-book"`,
            :obj:`"ml-1m"`, :obj:`"loseit"` or :obj:`"worldnews"`.
        transform (callable, optional): Applied to the graph on every access.
            (default: :obj:`None`)
        pre_transform (callable, optional): Applied once, before the graph is saved.
            (default: :obj:`None`)
        force_reload (bool, optional): Processes the files again.
            (default: :obj:`False`)
        log (bool, optional): Shows progress. (default: :obj:`True`)
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        name: str,
        transform: Callable | None = None,
        pre_transform: Callable | None = None,
        force_reload: bool = False,
        log: bool = True,
    ) -> None:
        check_choice("name", name, BENCHMARKS)
        self.name = name
        self._folder = Path(root).expanduser().absolute() / name
        super().__init__(
            str(self._folder.parent),
            transform,
            pre_transform,
            log=log,
            force_reload=force_reload,
        )
        if self.has_process:
            self.load(self.processed_paths[0], data_cls=HeteroData)
        else:
            self.data, self.slices = self.collate([self._read()])

    @property
    def raw_dir(self) -> str:
        return str(raw_folder(self.name, self._folder))

    @property
    def processed_dir(self) -> str:
        return str(self._folder / "processed")

    @property
    def raw_file_names(self) -> list[str]:
        return list(ORIGINS[self.name].md5)

    @property
    def processed_file_names(self) -> str:
        return "data.pt"

    @property
    def has_process(self) -> bool:
        # A read-only folder is read afresh each time.
        return os.access(self._folder, os.W_OK)

    def download(self) -> None:
        fetch(self.name, self._folder, self.log)

    def process(self) -> None:
        with atomic_path(self.processed_paths[0]) as scratch:
            self.save([self._read()], str(scratch))

    def _read(self) -> HeteroData:
        parts = load_benchmark(self.name, self._folder.parent, self.log)
        train, test = map(_numbered_as_in_file, parts)
        num_users, num_items = np.maximum(train.max(axis=1), test.max(axis=1)) + 1
        data = interaction_graph(train, num_users, num_items)
        data[USER_TO_ITEM].edge_label_index = torch.from_numpy(test)
        return data if self.pre_transform is None else self.pre_transform(data)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"


def _numbered_as_in_file(part: Interactions) -> np.ndarray:
    users, items = (ids.astype(np.int64) for ids in (part.user_ids, part.item_ids))
    return np.stack([users[part.edge_index[0]], items[part.edge_index[1]]])
