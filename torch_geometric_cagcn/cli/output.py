"""What the commands share when they write results."""

import os
import sys
from pathlib import Path

import click

from torch_geometric_cagcn.errors import InputError

overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Replace the results in an existing folder."
)
spreadsheet_option = click.option(
    "--spreadsheet-safe",
    is_flag=True,
    help="In CSV, escape ids that a spreadsheet would run as formulas.",
)
device_option = click.option(
    "--device", default="cpu", show_default=True, help="Such as cpu, cuda or cuda:1."
)


def show_progress() -> bool:
    return sys.stderr.isatty()


def check_output_folder(folder: Path, overwrite: bool) -> None:
    """Refuses, before any long work, a folder that is in use or not writable."""
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    if not existing.is_dir():
        raise InputError(f"'{existing}' is a file; give --out the name of a folder")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write to '{existing}'; choose another --out")
    if not overwrite and existing == folder and any(folder.iterdir()):
        raise InputError(
            f"'{folder}' is not empty; choose another --out, or pass --overwrite"
        )
