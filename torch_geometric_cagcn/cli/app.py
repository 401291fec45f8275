"""The command group, and how failures become messages and exit statuses."""

import logging
import os
import re
import sys
import warnings
from typing import NoReturn

import click

from torch_geometric_cagcn import InputError, __version__
from torch_geometric_cagcn.cli import serve
from torch_geometric_cagcn.cli.audit import audit
from torch_geometric_cagcn.cli.demo import demo
from torch_geometric_cagcn.cli.inspect import inspect
from torch_geometric_cagcn.cli.train import train

BAD_INPUT = 2
INTERRUPTED = 130
CLOSED_PIPE = 141

_LACK_OF_MEMORY = re.compile("allocate memory|out of memory|bad_alloc|start new thread")


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="cagcn")
def cagcn() -> None:
    """Train graph recommenders, and audit any recommender for degree bias."""


for _command in (demo, inspect, train, audit, *serve.COMMANDS):
    cagcn.add_command(_command)


def main(args: list[str] | None = None) -> NoReturn:
    _send_messages_to_stderr()
    try:
        status = cagcn.main(args, prog_name="cagcn", standalone_mode=False)
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        sys.exit(BAD_INPUT)
    except click.Abort:
        _fail("interrupted", INTERRUPTED)
    except BrokenPipeError:
        # Python flushes standard output again at exit; give it somewhere to go.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(CLOSED_PIPE)
    except InputError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not _LACK_OF_MEMORY.search(str(error)):
            raise
        _fail("Out of memory; lower --embedding-dim, or thin the data with --k-core")
    sys.exit(status or 0)


def _send_messages_to_stderr() -> None:
    """Warnings always; notes on progress only to a terminal."""
    logging.basicConfig(format="%(message)s")
    level = logging.INFO if sys.stderr.isatty() else logging.WARNING
    logging.getLogger("torch_geometric_cagcn").setLevel(level)
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"


def _fail(message: str, status: int = BAD_INPUT) -> NoReturn:
    click.echo(f"Error: {message}", err=True)
    sys.exit(status)
