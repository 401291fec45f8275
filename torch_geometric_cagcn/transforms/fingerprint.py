"""How a transform prints its arguments.

PyG compares that text to tell whether a processed data set is out of date. So it has to
differ between functions that compute different things, and stay the same from one
process to the next, which neither a function's name nor its address does.
"""

import hashlib
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from numbers import Number
from types import CodeType, FunctionType, ModuleType
from typing import Any

import torch
from torch import Tensor


def describe(option: Any) -> str:
    """A plain value as it is; a function or a tensor by its name and a digest."""
    if isinstance(option, str):
        return repr(option)
    if isinstance(option, Mapping):
        entries = [f"{key!r}: {describe(value)}" for key, value in option.items()]
        return "{" + ", ".join(entries) + "}"
    if not (callable(option) or isinstance(option, Tensor)):
        return str(option)
    # PyG drops the text between angle brackets, as in "<lambda>".
    name = getattr(option, "__name__", type(option).__name__).strip("<>")
    return f"{name}#{_digest(option, {})[:12]}"


def _digest(value: Any, known: dict[int, tuple[Any, str]]) -> str:
    """``known`` keeps each visited object alive, so that no id is reused."""
    if isinstance(value, str | Number | None):
        return repr(value)
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()
    if id(value) not in known:
        known[id(value)] = value, "itself"  # For a function that calls itself.
        parts = [_digest(part, known) for part in _parts(value)]
        if isinstance(value, set | frozenset):
            parts.sort()
        text = repr([type(value).__name__, *parts])
        known[id(value)] = value, _digest(text.encode(), known)
    return known[id(value)][1]


def _parts(value: Any) -> list[Any]:
    """The parts that determine the behaviour of ``value``."""
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, Tensor):
        flat = value.detach().cpu().to_dense().flatten()
        flat = flat.clone(memory_format=torch.contiguous_format)
        content = flat.view(torch.uint8).numpy().tobytes()
        return [str(value.dtype), value.shape, content]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, FunctionType):
        return _function_parts(value)
    if isinstance(value, ModuleType):
        return [value.__name__]
    if isinstance(value, type):
        return _class_parts(value)
    if isinstance(value, property):
        return [value.fget]
    if hasattr(type(value), "__get__") and hasattr(value, "__wrapped__"):
        return [value.__wrapped__]  # A static or a cached function.
    return _pickled_parts(value)


def _function_parts(function: FunctionType) -> list[Any]:
    parts = [function.__code__, function.__defaults__, function.__kwdefaults__]
    read = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The variable has no value yet.
            read.append(cell.cell_contents)
    if not _is_library(function.__globals__.get("__name__", "")):
        names = sorted(_names_in(function.__code__))
        read += [function.__globals__.get(name) for name in names]
        for module in [each for each in read if isinstance(each, ModuleType)]:
            if not _is_library(module.__name__):  # As in `config.POWER`.
                read += [vars(module).get(name) for name in names]
    return [*parts, read]


def _class_parts(kind: type) -> list[Any]:
    if _is_library(kind.__module__):
        return [kind.__module__, kind.__qualname__]
    members = {
        name: member
        for name, member in vars(kind).items()
        if isinstance(member, FunctionType) or not name.startswith("__")
    }
    return [kind.__bases__, members]


def _pickled_parts(value: Any) -> list[Any]:
    """For partials, bound methods, modules, arrays and other objects."""
    try:
        recipe = value.__reduce_ex__(4)
    except Exception:  # Such as a lock, or a TorchScript function, which has `code`.
        return [getattr(value, "code", None)]
    if isinstance(recipe, str):  # A built-in function goes by its name.
        return [getattr(value, "__module__", None), recipe]
    return [list(part) if isinstance(part, Iterator) else part for part in recipe]


def _names_in(code: CodeType) -> set[str]:
    inner = [each for each in code.co_consts if isinstance(each, CodeType)]
    return set(code.co_names).union(*map(_names_in, inner))


def _is_library(module_name: str) -> bool:
    """Whether it is an installed library, whose globals are caches, not settings."""
    if module_name.partition(".")[0] in sys.stdlib_module_names:
        return True
    path = getattr(sys.modules.get(module_name), "__file__", None) or ""
    is_installed = "site-packages" in path or "dist-packages" in path
    return is_installed and module_name != "__main__"
