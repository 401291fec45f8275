"""The command group, its streams and its exit statuses."""

import atexit
import gc
import io
import logging
import os
import sys
import warnings
from typing import Any, NoReturn

import click

from torch_geometric_cagcn import __version__
from torch_geometric_cagcn.apps.cli import serve
from torch_geometric_cagcn.apps.cli.audit import audit_lists, reorder_lists
from torch_geometric_cagcn.apps.cli.compare import compare_presets
from torch_geometric_cagcn.apps.cli.demo import demo
from torch_geometric_cagcn.apps.cli.inspect import inspect
from torch_geometric_cagcn.apps.cli.messages import message_for, show_flags_in_messages
from torch_geometric_cagcn.apps.cli.study import study
from torch_geometric_cagcn.apps.cli.train import train
from torch_geometric_cagcn.apps.cli.update import update
from torch_geometric_cagcn.progress import on_terminal

BAD_INPUT = 2
INTERRUPTED = 130
CLOSED_PIPE = 141


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:  # As in `| head`; click would exit with status 1.
            _flush_or_drop_stdout()
            ctx.exit(CLOSED_PIPE)


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="cagcn")
def cagcn() -> None:
    """Train graph recommenders, and audit any recommender for degree bias."""


_FITTING = demo, inspect, train, update
_ANALYSIS = audit_lists, reorder_lists, compare_presets, study
for _command in (*_FITTING, *_ANALYSIS, *serve.COMMANDS):
    cagcn.add_command(show_flags_in_messages(_command))


def main(args: list[str] | None = None) -> NoReturn:
    _collect_garbage_less()
    _prepare_streams()
    _send_messages_to_stderr()
    try:
        status = cagcn.main(args, prog_name="cagcn", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        sys.exit(BAD_INPUT)
    except click.Abort:
        _fail("interrupted", INTERRUPTED)
    except Exception as error:
        if (message := message_for(error)) is None:
            raise
        _fail(message, BAD_INPUT)
    sys.exit(status or 0)


def _collect_garbage_less() -> None:
    """torch and PyG import half a million objects, which last as long as the process.

    Python would walk them all several times during the imports, and again at exit,
    which takes seconds. Young objects are collected as usual.
    """
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 1000)
    atexit.register(gc.freeze)


def _prepare_streams() -> None:
    for name in "stdout", "stderr":
        if getattr(sys, name) is None:  # Closed, as by `>&-`.
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    # Unbuffered output drops what a full disk does not take, with no error.
    if isinstance(getattr(sys.stdout, "buffer", None), io.FileIO):
        binary = io.BufferedWriter(io.FileIO(sys.stdout.fileno(), "w", closefd=False))
        sys.stdout = io.TextIOWrapper(binary, sys.stdout.encoding, sys.stdout.errors)


def _send_messages_to_stderr() -> None:
    """Warnings always; notes on progress only to a terminal."""
    logging.basicConfig(format="%(message)s")
    level = logging.INFO if on_terminal() else logging.WARNING
    logging.getLogger("torch_geometric_cagcn").setLevel(level)
    warnings.formatwarning = lambda text, *_, **__: f"Warning: {text}\n"
    # Importing PyG raises this under a newer torch, and a user can do nothing about it.
    warnings.filterwarnings("ignore", r".*torch\.jit\.script.* is deprecated")


def _flush_or_drop_stdout() -> None:
    """Python flushes at exit, and would report a failed write a second time."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _fail(message: str, status: int) -> NoReturn:
    _flush_or_drop_stdout()
    click.echo(f"Error: {message}", err=True)
    sys.exit(status)
