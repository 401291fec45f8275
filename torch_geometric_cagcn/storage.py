"""The container of model files and checkpoints: safetensors with a JSON header."""

import json
import zlib
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from torch_geometric_cagcn.errors import InputError, is_out_of_memory
from torch_geometric_cagcn.files import atomic_path, remove_leftovers

Tensors = dict[str, Tensor]

_TYPES = {
    torch.float64: "F64",
    torch.float32: "F32",
    torch.float16: "F16",
    torch.bfloat16: "BF16",
    torch.int64: "I64",
    torch.int32: "I32",
    torch.int16: "I16",
    torch.int8: "I8",
    torch.uint8: "U8",
    torch.bool: "BOOL",
}


def write(path: Path, kind: str, version: int, header: Any, tensors: Tensors) -> None:
    """Replaces ``path`` in one step, or leaves it as it was.

    The library's own writer orders the metadata at random, loses the number of an
    ``OSError``, and when killed leaves a scratch file that nothing could recognise.
    """
    # Widest first, which aligns every tensor.
    names = sorted(tensors, key=lambda name: (-tensors[name].element_size(), name))
    plain = {name: tensors[name].detach().cpu().contiguous() for name in names}
    text = json.dumps(header, default=lambda number: number.item())  # NumPy's scalars.
    metadata = {
        "crc32": _checksum(version, text, plain),
        "format": f"cagcn-{kind}",
        "format_version": str(version),
        "header": text,
    }
    remove_leftovers(path.parent, path.name)
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        file.write(_table_of_contents(metadata, plain))
        file.writelines(map(_as_bytes, plain.values()))


def read(
    path: Path, kind: str, version: int, cure: str
) -> tuple[dict[str, Any], Tensors]:
    """The header and the tensors of a whole file of any version up to ``version``.

    The file's own version is ``header["format_version"]``.
    """
    path.open("rb").close()  # For the usual errors, which name the file.
    try:
        with safe_open(path, framework="pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != f"cagcn-{kind}":
                raise InputError(f"'{path}' is not a cagcn {kind}; {cure}")
            digits = metadata.get("format_version", "")
            found = int(digits) if digits.isdecimal() and len(digits) < 10 else 0
            if found > version:
                raise InputError(
                    f"'{path}' has format version {found}, but this release reads up "
                    f"to {version}; upgrade torch_geometric_cagcn"
                )
            # Copied, so that the file may be replaced or cut while they are in use.
            names = file.keys()
            tensors = {name: file.get_tensor(name).clone() for name in names}
    except (SafetensorError, RuntimeError, UnicodeError) as error:
        if isinstance(error, RuntimeError) and is_out_of_memory(error):
            raise MemoryError(f"'{path}' does not fit in memory") from error
        raise InputError(
            f"'{path}' is cut short, or is not a cagcn {kind} ({error}); {cure}"
        ) from error
    text = metadata.get("header", "")
    if not found or metadata.get("crc32") != _checksum(found, text, tensors):
        raise InputError(f"'{path}' is damaged: its checksum does not match; {cure}")
    try:
        return json.loads(text) | {"format_version": found}, tensors
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(
            f"'{path}' is damaged: its header is not JSON, or not an object; {cure}"
        ) from error


def _table_of_contents(metadata: dict[str, str], tensors: Tensors) -> bytes:
    table: dict[str, Any] = {"__metadata__": metadata}
    start = 0
    for name, tensor in tensors.items():
        table[name] = {
            "dtype": _TYPES[tensor.dtype],
            "shape": list(tensor.shape),
            "data_offsets": [start, start + tensor.nbytes],
        }
        start += tensor.nbytes
    text = json.dumps(table, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text


def _checksum(version: int, header: str, tensors: Tensors) -> str:
    # Starting from the version keeps a damaged number from passing for an older one.
    crc = zlib.crc32(header.encode(), version - 1)
    for name in sorted(tensors):
        crc = zlib.crc32(_as_bytes(tensors[name]), zlib.crc32(name.encode(), crc))
    return f"{crc:08x}"


def _as_bytes(tensor: Tensor) -> bytes | memoryview:
    if not tensor.numel():
        return b""
    # torch calls a lone element contiguous whatever its stride, which `view` refuses.
    return tensor.as_strided([tensor.numel()], [1]).view(torch.uint8).numpy().data
