"""Fetching a file, so that it is either whole or absent."""

from pathlib import Path
from typing import Any

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.files import atomic_path


def download(url: str, path: Path, md5: str | None, progress: bool) -> None:
    import pooch
    from requests.exceptions import ChunkedEncodingError

    fetch = pooch.HTTPDownloader(progress, 1 << 16, hooks={"response": _check_response})
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Unlike `pooch.retrieve`, this follows the umask and logs nothing.
        with atomic_path(path) as scratch:
            fetch(url, scratch, None)
            if not has_checksum(scratch, md5):
                raise OSError("its checksum is wrong")
    except OSError as error:
        reason = "it stopped early" if type(error) is ChunkedEncodingError else error
        raise InputError(
            f"The download failed ({reason}). Try again, or fetch {url} "
            f"yourself and save it as '{path}'"
        ) from None


def has_checksum(path: Path, md5: str | None) -> bool:
    import pooch

    return md5 is None or pooch.file_hash(str(path), "md5") == md5


def _check_response(response: Any, **_: Any) -> None:
    """Some files have no checksum that would give away a proxy's answer."""
    is_page = response.headers.get("Content-Type", "").startswith("text/html")
    is_empty = response.headers.get("Content-Length") == "0"
    if response.status_code == 200 and (is_page or is_empty):
        raise OSError("the server sent a web page or nothing instead")
