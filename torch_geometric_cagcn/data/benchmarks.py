"""The six data sets of the CAGCN paper: where they are, and how to get them."""

import hashlib
import logging
import os
from dataclasses import dataclass
from http.client import HTTPException, IncompleteRead
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.request import urlopen

from torch_geometric_cagcn.data.profile import ITEM_FIELDS
from torch_geometric_cagcn.data.read.interactions import read_with_held_out
from torch_geometric_cagcn.errors import InputError, check_choice
from torch_geometric_cagcn.progress import progress_bar
from torch_geometric_cagcn.storage.files import atomic_path

if TYPE_CHECKING:
    from torch_geometric_cagcn.data.interactions import Interactions

logger = logging.getLogger(__name__)

LIGHTGCN = (
    "https://raw.githubusercontent.com/gusye1234/LightGCN-PyTorch/"
    "947ca2b3b1d2d3545b114145710cb06c4e57b3d2/data"
)
CAGCN = (
    "https://raw.githubusercontent.com/YuWVandy/CAGCN/"
    "27fa5f78e5097a2c146840c6f97d9b1d50d79ee2/Paper_setting/data"
)
_TIMEOUT_SECONDS = 30
_BLOCK_BYTES = 1 << 16


@dataclass(frozen=True)
class Origin:
    url: str
    format: str
    md5: dict[str, str | None]  # By file name, the training file first.


def _lightgcn(train: str, test: str) -> Origin:
    return Origin(LIGHTGCN, "lists", {"train.txt": train, "test.txt": test})


# No checksums are published for these; the commit in the address pins the bytes.
_PAIRS = Origin(CAGCN, "table", {"train1.txt": None, "test1.txt": None})

ORIGINS = {
    "gowalla": _lightgcn(
        "5eec1eb2edb8dd648377d348b8e136cf", "c04e2c4bcd2389f53ed8281816166149"
    ),
    "yelp2018": _lightgcn(
        "1b8b5d22a227e01d6de002c53d32b4c4", "0d57d7399862c32152b045ec5d2698e7"
    ),
    "amazon-book": _lightgcn(
        "c916ecac04ca72300a016228258b41ed", "30f8ccfea18d25007ba9fb9aba4e174d"
    ),
    "ml-1m": _PAIRS,
    "loseit": _PAIRS,
    "worldnews": _PAIRS,
}
BENCHMARKS = tuple(ORIGINS)


def load_benchmark(
    name: str,
    root: str | os.PathLike[str] | None = None,
    progress: bool = False,
    in_order: bool = False,
) -> tuple["Interactions", "Interactions"]:
    r"""Returns the published training and test interactions of a data set, each as
    :func:`read_interactions` gives it. Only missing files are downloaded.

    Args:
        name (str): One of :obj:`BENCHMARKS`.
        root (str, optional): Holds the files in ``root/name`` or ``root/name/raw``.
            By default it is ``$CAGCN_DATA``, or else ``~/.cache/cagcn``.
        progress (bool, optional): Shows progress bars. (default: :obj:`False`)
        in_order (bool, optional): As in :func:`read_interactions`.
            (default: :obj:`False`)
    """
    from torch_geometric_cagcn.data.read.interactions import read_interactions

    check_choice("name", name, BENCHMARKS)
    folder = Path(_default_root() if root is None else root).expanduser() / name
    format = ORIGINS[name].format
    train, test = (
        read_interactions(
            path, format=format, header=False, in_order=in_order, progress=progress
        )
        for path in fetch(name, folder, progress)
    )
    return train, test


def raw_folder(name: str, folder: Path) -> Path:
    """``folder`` if a file was put right there, and else PyG's ``folder/raw``."""
    is_flat = any((folder / file).exists() for file in ORIGINS[name].md5)
    return folder if is_flat else folder / "raw"


def fetch(name: str, folder: Path, progress: bool) -> list[Path]:
    origin = ORIGINS[name]
    paths = []
    for file, md5 in origin.md5.items():
        path = raw_folder(name, folder) / file
        url = f"{origin.url}/{name}/{file}"
        if not path.exists():
            logger.info("Downloading %s", url)
            _download(url, path, md5, progress)
        elif not _has_checksum(path, md5):
            raise InputError(
                f"'{path}' is not the published file (its checksum differs). Delete it "
                f"to have it downloaded, replace it with {url}, or read it by its path"
            )
        paths.append(path)
    return paths


def _default_root() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get("CAGCN_DATA") or cache / "cagcn")


def _download(url: str, path: Path, md5: str | None, progress: bool) -> None:
    """Afterwards the file is either whole or absent."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(path) as scratch:
            _copy_url(url, scratch, progress)
            if not _has_checksum(scratch, md5):
                raise OSError("its checksum is wrong")
    except (OSError, HTTPException) as error:
        reason = "it stopped early" if type(error) is IncompleteRead else error
        raise InputError(
            f"The download failed ({reason}). Try again, or fetch {url} "
            f"yourself and save it as '{path}'"
        ) from None


def _has_checksum(path: Path, md5: str | None) -> bool:
    if md5 is None:
        return True
    return hashlib.md5(path.read_bytes(), usedforsecurity=False).hexdigest() == md5


def _copy_url(url: str, path: Path, progress: bool) -> None:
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


def read_files_or_benchmark(
    files: tuple[str, ...],
    val: tuple[str, ...],
    test: tuple[str, ...],
    root: str | None,
    reading: dict[str, Any],
    split: str,
    progress: bool,
) -> dict[str, Any]:
    """The interactions that were given, under the keys train, val and test."""
    sources: list[Any] = [list(paths) or None for paths in (files, val, test)]
    name, in_order = files[0], split == "order"
    if len(files) == 1 and name in BENCHMARKS and not Path(name).is_file():
        if reading.keys() - {"ratings", *ITEM_FIELDS}:
            raise InputError(
                f"{name!r} is used as published; to filter it, name its files"
            )
        sources[0], published_test = load_benchmark(name, root, progress, in_order)
        sources[2] = sources[2] or published_test
    found = read_with_held_out(
        *sources, **reading, in_order=in_order, progress=progress
    )
    roles = zip(("train", "val", "test"), found, strict=True)
    return {role: each for role, each in roles if each is not None}
