"""Fetching a file, so that it is either whole or absent."""

import hashlib
from http.client import HTTPException, IncompleteRead
from pathlib import Path
from urllib.request import urlopen

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.progress import progress_bar
from torch_geometric_cagcn.storage.files import atomic_path

_TIMEOUT_SECONDS = 30
_BLOCK_BYTES = 1 << 16


def download(url: str, path: Path, md5: str | None, progress: bool) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(path) as scratch:
            _fetch(url, scratch, progress)
            if not has_checksum(scratch, md5):
                raise OSError("its checksum is wrong")
    except (OSError, HTTPException) as error:
        reason = "it stopped early" if type(error) is IncompleteRead else error
        raise InputError(
            f"The download failed ({reason}). Try again, or fetch {url} "
            f"yourself and save it as '{path}'"
        ) from None


def has_checksum(path: Path, md5: str | None) -> bool:
    if md5 is None:
        return True
    return hashlib.md5(path.read_bytes(), usedforsecurity=False).hexdigest() == md5


def _fetch(url: str, path: Path, progress: bool) -> None:
    with urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
        # Some files have no checksum that would give away a proxy's answer.
        is_page = response.headers.get("Content-Type", "").startswith("text/html")
        if is_page or response.headers.get("Content-Length") == "0":
            raise OSError("the server sent a web page or nothing instead")
        bar = progress_bar("Downloading", None, progress, unit="B", unit_scale=True)
        with bar, path.open("wb") as file:
            while block := response.read(_BLOCK_BYTES):
                bar.update(file.write(block))
        if response.length:  # The bytes that were announced, and never came.
            raise IncompleteRead(b"", response.length)
