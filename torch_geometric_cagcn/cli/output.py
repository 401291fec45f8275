"""What the commands share when they write results."""

import os
from pathlib import Path

import click

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.files import remove_leftovers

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


def claim_output_folder(folder: Path, overwrite: bool) -> None:
    """Refuses, before any long work, a folder that is in use or not writable.

    What a killed run left half written is removed.
    """
    existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not existing.is_dir():
        what = "a file" if existing.exists() else "a broken link"
        raise InputError(f"'{existing}' is {what}; give --out the name of a folder")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write to '{existing}'; choose another --out")
    if existing != folder:
        return
    remove_leftovers(folder)
    if not overwrite and any(folder.iterdir()):
        raise InputError(
            f"'{folder}' is not empty; choose another --out, or pass --overwrite"
        )
