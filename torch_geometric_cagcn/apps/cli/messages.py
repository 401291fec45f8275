"""The command's messages: flags for Python's arguments, and the cure of a failure."""

import errno
import sys
from typing import Any

import click

from torch_geometric_cagcn.arguments import Flag, shown_as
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


def show_flags_in_messages(command: click.Command) -> click.Command:
    callback = command.callback
    assert callback is not None

    def run(**options: Any) -> Any:
        with shown_as(flags_of(command)):
            return callback(**options)

    command.callback = run
    return command


def flags_of(command: click.Command) -> dict[str, Flag]:
    """Each option, under its parameter's name and under that of its flag."""
    flags = {}
    for option in command.params:
        if isinstance(option, click.Option) and option.name:
            text = max(option.opts, key=len)
            flag = Flag(text, next(iter(option.secondary_opts), None))
            flags[option.name] = flags[text.lstrip("-").replace("-", "_")] = flag
    return flags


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
