"""What the command says when it fails: the cause, and the cure."""

import errno
import sys

from torch_geometric_cagcn.errors import (
    InputError,
    is_out_of_gpu_memory,
    is_out_of_memory,
)

_ASK_FOR_LESS = "ask for less with a lower --embedding-dim or -k, or a higher --k-core"
_MAKE_ROOM = "make room, or write somewhere else"
_GET_ACCESS = "check the permissions, or use another place"
_CURES = {
    errno.ENOSPC: _MAKE_ROOM,
    errno.EDQUOT: _MAKE_ROOM,
    errno.EFBIG: "allow larger files (see 'ulimit -f'), or write somewhere else",
    errno.EACCES: _GET_ACCESS,
    errno.EPERM: _GET_ACCESS,
    errno.EROFS: "write somewhere else",
    errno.ENOENT: "check the path",
}


def message_for(error: Exception) -> str | None:
    """``None`` means a bug of ours, which should show its traceback."""
    if isinstance(error, InputError):
        message = str(error)
    elif is_out_of_gpu_memory(error):
        message = f"Out of GPU memory; use --device cpu, or {_ASK_FOR_LESS}"
    elif is_out_of_memory(error):
        limit = "the paging file's size" if sys.platform == "win32" else "'ulimit -v'"
        message = f"Out of memory; allow more (see {limit}), or {_ASK_FOR_LESS}"
    elif isinstance(error, OSError):
        message = error.strerror or str(error)
        if error.filename:
            message = f"{error.filename}: {message}"
        if error.errno in _CURES:
            message = f"{message}; {_CURES[error.errno]}"
    else:
        return None
    return ". ".join([message, *getattr(error, "__notes__", [])])
