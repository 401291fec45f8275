"""A second device, for machines that have none.

Its tensors compute on the CPU, but refuse what a real accelerator refuses: operands on
two devices, NumPy, and, as Apple's GPUs do, float64.
"""

from functools import partial

import pytest
import torch
from torch.utils import backend_registration
from torch.utils._python_dispatch import return_and_correct_aliasing

aten = torch.ops.aten
_register = getattr(
    backend_registration, "_setup_privateuseone_for_python_backend", None
)

# It would displace a real accelerator, and older releases of torch cannot register it.
IS_AVAILABLE = _register is not None and not torch.accelerator.is_available()
NAME = "simulated:0"

# These make tensors, or bypass `__torch_dispatch__`.
_ENTRY_POINTS = (
    aten.empty.memory_format,
    aten.empty_strided.default,
    aten.arange.default,
    aten.arange.start,
    aten.arange.start_step,
    aten.eye.default,
    aten._copy_from.default,
)
_ACROSS_DEVICES = {aten.copy_, aten._copy_from, aten._has_compatible_shallow_copy_type}
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


class SimulatedTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        if values.dtype == torch.float64:
            raise TypeError("The simulated device has no float64")
        if values.layout != torch.strided:
            pytest.skip("the simulated device has no sparse tensors")
        layout = values.shape, values.stride(), values.storage_offset()
        tensor = cls._make_wrapper_subclass(
            cls, *layout, dtype=values.dtype, device=NAME
        )
        tensor.on_cpu = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        out = _run(op, *args, **(kwargs or {}))
        if torch.Tag.inplace_view not in op.tags:
            return out
        return return_and_correct_aliasing(op, args, kwargs or {}, out)

    def __repr__(self):
        return f"simulated {self.on_cpu!r}"

    def tolist(self):
        return self.on_cpu.tolist()


def _run(op, *args, **kwargs):
    is_staying = torch.device(kwargs.get("device") or NAME).type != "cpu"
    if "device" in kwargs:
        kwargs["device"] = torch.device("cpu")
    elif op.overloadpacket in _INDEXING:  # As on CUDA, indices may come from the CPU.
        _each_tensor(_refuse_cpu, (args[0], *args[2:]))
    elif op.overloadpacket not in _ACROSS_DEVICES:
        _each_tensor(_refuse_cpu, (*args, *kwargs.values()))
    given = {}

    def unwrapped(tensor):
        values = tensor.on_cpu if isinstance(tensor, SimulatedTensor) else tensor
        given[id(values)] = tensor
        return values

    def placed(values):
        if op._schema.is_mutable and id(values) in given:
            return given[id(values)]
        return SimulatedTensor(values) if is_staying else values

    args = _each_tensor(unwrapped, args)
    kwargs = {name: _each_tensor(unwrapped, value) for name, value in kwargs.items()}
    if op is aten._copy_from.default:
        return given[id(args[1].copy_(args[0]))]
    return _each_tensor(placed, op(*args, **kwargs))


def _refuse_cpu(tensor):
    if tensor.is_cpu and tensor.dim() > 0:
        raise RuntimeError("Expected all tensors to be on the same device")


def _each_tensor(function, value):
    if isinstance(value, list | tuple):
        return type(value)([_each_tensor(function, part) for part in value])
    return function(value) if isinstance(value, torch.Tensor) else value


def _backend_module():
    """Random numbers come from the CPU's generator."""
    module = backend_registration._DummyBackendModule()
    module.get_rng_state = lambda device=None: torch.get_rng_state()
    module.set_rng_state = lambda state, device=None: torch.set_rng_state(state)
    return module


if IS_AVAILABLE:  # Before any backward pass, which counts the devices once.
    _register("simulated", _backend_module())
    _library = torch.library.Library("aten", "IMPL")
    for _op in _ENTRY_POINTS:
        _library.impl(_op, partial(_run, _op), "PrivateUse1")
