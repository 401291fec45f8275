"""The command group, and how failures become messages and exit statuses."""

import logging
import os
import sys
import warnings
from typing import NoReturn

import click

from torch_geometric_cagcn import InputError, __version__
from torch_geometric_cagcn.cli.audit import audit
from torch_geometric_cagcn.cli.inspect import inspect

BAD_INPUT = 2
INTERRUPTED = 130
CLOSED_PIPE = 141


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="cagcn")
def cagcn() -> None:
    """Train graph recommenders, and audit any recommender for degree bias."""


cagcn.add_command(inspect)
cagcn.add_command(audit)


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
