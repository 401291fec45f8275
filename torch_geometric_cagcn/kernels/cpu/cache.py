"""The cache of compiled kernels on disk, which tolerates damaged files."""

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys


class KernelCache(FunctionCache):
    """An entry that cannot be loaded is compiled again, and overwritten if possible."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _Files(self._cache_path, self._impl.filename_base, stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba would first set up its compiler, which takes most of a second. Saved
        # code needs only the runtime.
        rtsys.initialize(target_context)
        with suppress(Exception):  # Unpickling a damaged file can raise anything.
            return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # The disk is full, or has become read-only.
            self._save_overload(sig, data)


class _Files(IndexDataCacheFile):
    """A kernel's index and its data files.

    Each data file gets a checksum, since damaged machine code would crash the process.
    It also stores its key: numba writes the index first, so after a failed save the
    index may point to the code of another signature, or of an older source.
    """

    def save(self, key: Any, data: Any) -> None:
        content = self._dump((self._source_stamp, key, data))
        super().save(key, (zlib.crc32(content), content))

    def load(self, key: Any) -> Any:
        saved = super().load(key)
        if saved is None:
            return None
        checksum, content = saved
        if zlib.crc32(content) != checksum:
            return None
        stamp, saved_key, data = pickle.loads(content)
        return data if (stamp, saved_key) == (self._source_stamp, key) else None

    def _load_index(self) -> dict:
        try:
            return dict(super()._load_index())
        except Exception:
            return {}  # The next save writes a new index.
