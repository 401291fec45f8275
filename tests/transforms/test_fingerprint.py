"""A transform's text tells PyG whether a processed data set is out of date."""

import os
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest
import torch
import torch_geometric.transforms as T
from torch_geometric.data import InMemoryDataset

from tests.graphs import random_undirected
from torch_geometric_cagcn import AddCIRWeights, CAGCNNorm


def power(a, b=1, exponent=1):
    return (a * b) ** exponent


def closure(value):
    return lambda a, b=1: a * value


def with_global(value):
    return eval("lambda a, b=1: [a * VALUE for _ in b]", {"VALUE": value})


def recursive(a, b=1):
    return a if b in {"x", "y", "z"} else recursive(a, "x")


class Scale:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, a, b=1):
        return a * self.factor

    def divide(self, a, b=1):
        return a / self.factor


def linear(seed):
    torch.manual_seed(seed)
    return torch.nn.Linear(2, 1)


def functions():
    long = torch.zeros(5000)
    return [
        *(torch.maximum, torch.minimum, torch.Tensor.add, np.maximum, np.minimum),
        lambda a, b=1: a + b,
        lambda a, b=1: a * b,
        lambda a, b=2: a * b,
        lambda a, b=1: a**0.5,
        lambda a, b=1: a**0.6,
        lambda a, b=1: a.sqrt(),
        lambda a, b=1: a.log1p(),
        *(partial(power, exponent=2), partial(power, exponent=3), partial(power, 2)),
        *map(closure, [1, 2, long, long.index_fill(0, torch.tensor(2500), 1e-9)]),
        *map(closure, [np.arange(3), np.arange(4), closure(1), closure(2)]),
        *map(with_global, [1, 2, closure(1), closure(2)]),
        *(cache(closure(1)), cache(closure(2)), recursive),
        *(Scale(1), Scale(2), Scale(1).divide, Scale(2).divide, linear(0), linear(1)),
        *(torch.no_grad()(closure(1)), torch.no_grad()(closure(2))),
    ]


def texts():
    transforms = [AddCIRWeights(metric=function) for function in functions()]
    transforms += [AddCIRWeights(inner=function) for function in functions()]
    transforms += [CAGCNNorm(fusion=function) for function in functions()]
    for gamma in torch.eye(2000)[1000:1002]:  # They would print alike.
        transforms += [CAGCNNorm(gamma), CAGCNNorm({"user": gamma, "item": 1.0})]
    return [repr(transform) for transform in transforms]


def test_different_functions_print_differently():
    assert len(set(texts())) == len(texts())


def test_another_process_prints_the_same():
    script = f"from {__name__} import texts; print(*texts(), sep='\\n')"
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONHASHSEED": "12345"},
        capture_output=True,
        text=True,
    )
    assert done.stdout.splitlines() == texts(), done.stderr


class Processed(InMemoryDataset):
    processed_file_names = "data.pt"

    def process(self):
        self.save([self.pre_transform(random_undirected())], self.processed_paths[0])


def test_pyg_warns_of_another_function(tmp_path, recwarn):
    def load(metric):
        transform = AddCIRWeights(metric=metric, inner=lambda degree: degree)
        Processed(str(tmp_path), pre_transform=T.Compose([transform]))

    load(lambda a, b: a + b)
    load(lambda a, b: a + b)
    assert not [each for each in recwarn if "pre_transform" in str(each.message)]
    with pytest.warns(UserWarning, match="`pre_transform` argument differs"):
        load(lambda a, b: a * b)
