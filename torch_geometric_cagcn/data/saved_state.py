"""Saved tensors. Every shape, index and value is checked, since kernels trust them."""

import numpy as np
import torch
from torch import Tensor

from torch_geometric_cagcn.data.pairs import pair_keys
from torch_geometric_cagcn.ops.csr import Csr, check_index
from torch_geometric_cagcn.ops.spmm import Matrix
from torch_geometric_cagcn.storage import container
from torch_geometric_cagcn.utils.modules import sub_state_dict

_LARGEST_VALUE = 1e18


class SavedState:
    """Reads tensors by name. In a shape, ``None`` means any length."""

    def __init__(self, tensors: container.Tensors, device: torch.device) -> None:
        self._tensors, self._device = tensors, device

    def __contains__(self, name: str) -> bool:
        return name in self._tensors

    def part(self, name: str) -> "SavedState":
        return SavedState(sub_state_dict(f"{name}/", self._tensors), self._device)

    def floats(self, name: str, *shape: int | None) -> Tensor:
        """A tensor of finite floats, on the device."""
        tensor = self.take(name, torch.float32, *shape)
        if not is_in_range(tensor):
            raise ValueError(f"{name!r} holds NaN, or a number out of all range")
        return tensor.to(self._device)

    def load_into(self, module: torch.nn.Module) -> None:
        """Loads every tensor of the module's ``state_dict``, and checks its shape."""
        expected = module.state_dict().items()
        module.load_state_dict({n: self.floats(n, *t.shape) for n, t in expected})

    def indices(self, name: str, size: int, *shape: int | None) -> Tensor:
        """A tensor of indices below ``size``, on the device."""
        tensor = self.take(name, torch.int32, *shape)
        check_index(name, tensor, size)
        return tensor.to(self._device)

    def pairs(self, name: str, num_users: int, num_items: int) -> Csr:
        """Each user's items, on the CPU."""
        ptr = self.pointers(f"{name}_ptr", num_users, least=0)
        items = self.take(f"{name}_items", torch.int32, int(ptr[-1]))
        check_index(f"{name}_items", items, num_items)
        pairs = Csr(ptr, items, num_items)
        if (np.diff(pair_keys(pairs.row.numpy(), items.numpy(), num_items)) <= 0).any():
            raise ValueError(f"a user's '{name}_items' do not rise")
        return pairs

    def matrix(self, name: str, num_rows: int, num_cols: int | None = None) -> Matrix:
        """What :func:`matrix_state` gave, on the device. No value may be negative."""
        if num_cols is None:  # Then each column is in use.
            columns = self.take(f"{name}_items", torch.int32, None)
            num_cols = max(len(columns.unique()), 1)
        pattern = self.pairs(name, num_rows, num_cols)
        value = self.floats(name, len(pattern.col))
        if (value < 0).any():  # It could overrun a kernel's buffer.
            raise ValueError(f"{name!r} has a negative value")
        return Matrix(pattern, value).to(self._device)

    def pointers(self, name: str, count: int, least: int) -> Tensor:
        """CSR offsets of ``count`` runs, each with a length of ``least`` or more."""
        ptr = self.take(name, torch.int64, count + 1)
        if ptr[0] != 0 or (ptr[1:] - least < ptr[:-1]).any():
            raise ValueError(f"{name!r} does not rise from 0")
        return ptr

    def take(self, name: str, dtype: torch.dtype, *shape: int | None) -> Tensor:
        tensor = self._tensors[name]
        fits = tensor.dim() == len(shape) and all(
            wanted in (None, found)
            for wanted, found in zip(shape, tensor.shape, strict=True)
        )
        if not fits or tensor.dtype != dtype:
            raise ValueError(f"{name!r} is not {dtype} of shape {list(shape)}")
        return tensor


def matrix_state(name: str, matrix: Matrix) -> container.Tensors:
    names = f"{name}_ptr", f"{name}_items", name
    return dict(zip(names, matrix.arrays, strict=True))


def is_in_range(tensor: Tensor) -> bool:
    """Whether the values can be multiplied in pairs without overflow. NaN cannot."""
    if not tensor.numel():
        return True
    low, high = tensor.aminmax()
    return bool(low > -_LARGEST_VALUE and high < _LARGEST_VALUE)
