"""The ``cagcn`` command: parsing and printing only.

Commands import torch and the table libraries inside their bodies, so that ``--help``
answers at once.
"""

from torch_geometric_cagcn.apps.cli.app import main

__all__ = ["main"]
