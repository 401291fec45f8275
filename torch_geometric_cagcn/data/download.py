"""Fetching a file, so that it is either whole or absent."""

import hashlib
from http.client import HTTPException
from pathlib import Path
from urllib.error import URLError
from urllib.request import urlopen

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.files import atomic_path
from torch_geometric_cagcn.progress import progress_bar

TIMEOUT_SECONDS = 30
CHUNK_BYTES = 1 << 16


def download(url: str, path: Path, md5: str | None, progress: bool) -> None:
    try:
        with urlopen(url, timeout=TIMEOUT_SECONDS) as response:
            size = response.length
            if response.headers.get_content_type() == "text/html":
                raise HTTPException("the server sent a web page instead")
            path.parent.mkdir(parents=True, exist_ok=True)
            bar = progress_bar(path.name, size, progress, unit="B", unit_scale=True)
            with bar, atomic_path(path) as scratch:
                with scratch.open("wb") as file:
                    while chunk := response.read(CHUNK_BYTES):
                        bar.update(file.write(chunk))
                    received = file.tell()
                if not received or size not in (None, received):
                    raise HTTPException(f"it stopped after {received:,} bytes")
                if not has_checksum(scratch, md5):
                    raise HTTPException("its checksum is wrong")
    except (OSError, HTTPException) as error:
        reason = error.reason if type(error) is URLError else error
        raise InputError(
            f"The download failed ({reason}). Try again, or fetch {url} yourself and "
            f"save it as '{path}'"
        ) from None


def has_checksum(path: Path, md5: str | None) -> bool:
    if md5 is None:
        return True
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False))
    return digest.hexdigest() == md5
