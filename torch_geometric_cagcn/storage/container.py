"""The container of model files and checkpoints: safetensors with a JSON header."""

import json
import os
import re
import zlib
from pathlib import Path
from typing import Any, BinaryIO

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save_file
from torch import Tensor

from torch_geometric_cagcn.errors import InputError, is_out_of_memory
from torch_geometric_cagcn.storage.files import atomic_path, remove_leftovers

Tensors = dict[str, Tensor]

_MAX_INDEX_BYTES = 100_000_000  # The limit of the safetensors format.
_MALFORMED = (
    SafetensorError,
    AttributeError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)


def write(
    path: Path,
    kind: str,
    version: int,
    header: Any,
    tensors: Tensors,
    like: Path | None = None,
) -> None:
    """Replaces ``path`` in one step, or leaves it as it was.

    It keeps its permissions. A new file is no more readable than the file ``like``.
    """
    plain = _unshared({n: t.detach().cpu().contiguous() for n, t in tensors.items()})
    text = json.dumps(header, default=lambda number: number.item())  # NumPy's scalars.
    metadata = {
        "crc32": _checksum(version, text, plain),
        "format": f"cagcn-{kind}",
        "format_version": str(version),
        "header": text,
    }
    remove_leftovers(path.parent, [path.name])
    with atomic_path(path, like) as scratch:
        try:
            save_file(plain, scratch, metadata)
        except SafetensorError as error:  # It gives a full disk's errno only as text.
            if not (found := re.search(r"(?:os error|code:) (\d+)", str(error))):
                raise
            raise OSError(int(found[1]), os.strerror(int(found[1]))) from error
        _sort_keys(scratch)


def read(
    path: Path, kind: str, version: int, cure: str
) -> tuple[dict[str, Any], Tensors]:
    """The header and the tensors of a whole file of any version up to ``version``.

    The file's own version is ``header["format_version"]``.
    """
    # `safe_open` opens the path twice, and may find another file the second time.
    with path.open("rb") as file:
        try:
            metadata = _read_index(file).get("__metadata__", {})
            found = _checked_version(path, metadata, kind, version, cure)
            file.seek(0)
            tensors = load(file.read())
            text = metadata.get("header", "")
            checksum = _checksum(found, text, tensors)
        except InputError:
            raise
        except _MALFORMED as error:
            if is_out_of_memory(error):
                raise MemoryError(f"'{path}' does not fit in memory") from error
            raise InputError(
                f"'{path}' is cut short, or is not a cagcn {kind} ({error}); {cure}"
            ) from error
    if not found or metadata.get("crc32") != checksum:
        raise InputError(f"'{path}' is damaged: its checksum does not match; {cure}")
    try:
        return json.loads(text) | {"format_version": found}, tensors
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(
            f"'{path}' is damaged: its header is not JSON, or not an object; {cure}"
        ) from error


def peek(path: Path) -> dict[str, Any]:
    """The header alone, with its ``crc32`` unchecked; empty if there is none."""
    try:
        with path.open("rb") as file:
            metadata = _read_index(file)["__metadata__"]
        return json.loads(metadata["header"]) | {"crc32": metadata["crc32"]}
    except (FileNotFoundError, *_MALFORMED):
        return {}


def _read_index(file: BinaryIO) -> dict[str, Any]:
    """The JSON that starts a safetensors file, and holds its metadata."""
    size = int.from_bytes(file.read(8), "little")
    if size > _MAX_INDEX_BYTES:
        raise ValueError("it has no table of tensors")
    return json.loads(file.read(size))


def _checked_version(
    path: Path, metadata: dict[str, str], kind: str, newest: int, cure: str
) -> int:
    """The file's version, or 0 if that is damaged."""
    if metadata.get("format") != f"cagcn-{kind}":
        raise InputError(f"'{path}' is not a cagcn {kind}; {cure}")
    digits = metadata.get("format_version", "")
    found = int(digits) if digits.isdecimal() and len(digits) < 10 else 0
    if found > newest:
        raise InputError(
            f"'{path}' has format version {found}, but this release reads up "
            f"to {newest}; upgrade torch_geometric_cagcn"
        )
    return found


def _unshared(tensors: Tensors) -> Tensors:
    """Copies the tensors that share memory with another, which safetensors refuses."""
    owners = {t.untyped_storage().data_ptr(): name for name, t in tensors.items()}
    return {n: t if n in owners.values() else t.clone() for n, t in tensors.items()}


def _sort_keys(path: Path) -> None:
    """safetensors shuffles the metadata, and equal models should be equal files."""
    with path.open("rb+") as file:
        index = _read_index(file)
        size = file.tell() - 8
        text = json.dumps(
            index, ensure_ascii=False, sort_keys=True, separators=(",", ":")
        )
        file.seek(8)
        file.write(text.encode().ljust(size))


def _checksum(version: int, header: str, tensors: Tensors) -> str:
    # Starting from the version keeps a damaged number from passing for an older one.
    crc = zlib.crc32(header.encode(), version - 1)
    for name in sorted(tensors):
        crc = zlib.crc32(_as_bytes(tensors[name]), zlib.crc32(name.encode(), crc))
    return f"{crc:08x}"


def _as_bytes(tensor: Tensor) -> memoryview:
    if not tensor.numel():
        return memoryview(bytearray())
    # torch calls a lone element contiguous whatever its stride, which `view` refuses.
    return tensor.as_strided([tensor.numel()], [1]).view(torch.uint8).numpy().data
