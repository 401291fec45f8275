"""The container of model files and checkpoints: safetensors with a JSON header."""

import errno
import json
import os
import re
import zlib
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.files import atomic_path

Tensors = dict[str, Tensor]


def write(path: Path, kind: str, version: int, header: Any, tensors: Tensors) -> None:
    """Replaces ``path`` in one step, or leaves it as it was."""
    plain = _unshared(
        {name: t.detach().cpu().contiguous() for name, t in tensors.items()}
    )
    text = json.dumps(header, default=lambda number: number.item())  # NumPy's scalars.
    metadata = {
        "format": f"cagcn-{kind}",
        "format_version": str(version),
        "header": text,
        "crc32": _checksum(text, plain),
    }
    with atomic_path(path) as scratch:
        scratch.touch()
        mode = scratch.stat().st_mode  # safetensors makes its files private.
        try:
            safetensors.torch.save_file(plain, scratch, metadata)
        except SafetensorError as error:
            found = re.search(r"os error (\d+)", str(error))
            code = int(found[1]) if found else errno.EIO
            raise OSError(code, os.strerror(code)) from error
        scratch.chmod(mode)
        _sort_metadata(scratch)


def read(path: Path, kind: str, version: int, cure: str) -> tuple[Any, Tensors]:
    """The header and the tensors, if the file is whole and of a known version."""
    path.open("rb").close()  # For the usual errors, which name the file.
    try:
        with safe_open(path, framework="pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != f"cagcn-{kind}":
                raise InputError(f"'{path}' is not a cagcn {kind}; {cure}")
            found = metadata.get("format_version", "")
            if found.isdecimal() and len(found) < 10 and int(found) > version:
                raise InputError(
                    f"'{path}' has format version {found}, but this release reads up "
                    f"to {version}; upgrade torch_geometric_cagcn"
                )
            # Copied, so that the file may be replaced or cut while they are in use.
            tensors = {
                name: file.get_tensor(name).clone() for name in file.offset_keys()
            }
    except (SafetensorError, RuntimeError, UnicodeError) as error:
        raise InputError(
            f"'{path}' is cut short, or is not a cagcn {kind} ({error}); {cure}"
        ) from error
    text = metadata.get("header", "")
    if found != str(version) or metadata.get("crc32") != _checksum(text, tensors):
        raise InputError(f"'{path}' is damaged: its checksum does not match; {cure}")
    try:
        return json.loads(text), tensors
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"'{path}' is damaged: its header is not JSON; {cure}"
        ) from error


def _sort_metadata(path: Path) -> None:
    """safetensors orders it at random, and equal models should be equal files."""
    with path.open("rb+") as file:
        size = int.from_bytes(file.read(8), "little")
        table = json.loads(file.read(size))
        table["__metadata__"] = dict(sorted(table["__metadata__"].items()))
        file.seek(8)
        file.write(json.dumps(table, separators=(",", ":")).encode().ljust(size))


def _checksum(header: str, tensors: Tensors) -> str:
    crc = zlib.crc32(header.encode())
    for name in sorted(tensors):
        crc = zlib.crc32(name.encode(), crc)
        if tensors[name].numel():
            crc = zlib.crc32(
                tensors[name].reshape(-1).view(torch.uint8).numpy().data, crc
            )
    return f"{crc:08x}"


def _unshared(tensors: Tensors) -> Tensors:
    """safetensors refuses two tensors in one piece of memory."""
    out, used = {}, set()
    for name, tensor in tensors.items():
        memory = tensor.untyped_storage()
        is_part = memory.nbytes() != tensor.nbytes
        out[name] = tensor.clone() if is_part or memory.data_ptr() in used else tensor
        used.add(memory.data_ptr())
    return out
