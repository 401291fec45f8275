"""The flags that change a preset's settings: one for each declared setting."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

import click

from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.config.training import value_type


def setting_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the flags. Those that were not given are passed as ``None``."""
    for declared in reversed([each for each in fields(Settings) if each.metadata]):
        name, within = declared.name, declared.metadata["within"]
        flag = f"-{name}" if len(name) == 1 else f"--{name.replace('_', '-')}"
        kind = (
            click.Choice(within) if isinstance(within, tuple) else value_type(declared)
        )
        if kind is bool:
            flag = f"{flag}/--no-{flag[2:]}"
        text = declared.metadata["help"]
        command = click.option(flag, name, type=kind, default=None, help=text)(command)
    return command
