"""The public signatures and flags, as plain data."""

import importlib
import inspect
import re
from pathlib import Path

import click

from torch_geometric_cagcn.apps.cli.app import cagcn

PACKAGE = "torch_geometric_cagcn"
REFERENCE = Path(__file__).parents[2] / "docs" / "reference" / "python.md"


def documented_names():
    """The paths, such as ``nn:PathScore``, of the names in the Python reference."""
    paths, module = [], ""
    for line in REFERENCE.read_text().splitlines():
        if found := re.fullmatch(rf"\.\. currentmodule:: {PACKAGE}\.?(\w*)", line):
            module = found[1]
        elif found := re.fullmatch(rf"\.\. py:data:: {PACKAGE}\.(\w+)\.(\w+)", line):
            paths.append(f"{found[1]}:{found[2]}")
        elif found := re.fullmatch(r"   (\w+)", line):
            paths.append(f"{module}:{found[1]}")
    return paths


def find(path):
    """The object at a path such as ``nn:CAGCN.forward``."""
    module, names = path.split(":")
    found = importlib.import_module(f"{PACKAGE}.{module}".rstrip("."))
    for name in names.split("."):
        found = getattr(found, name)
    return found


def parameters(function):
    """Each parameter's name, kind and default; ``None`` stands for no default."""
    return [
        [p.name, p.kind.name, None if p.default is p.empty else _shown(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def _shown(value):
    return re.sub(" at 0x[0-9a-f]+", "", repr(value))


def flags(command):
    """For each spelling of a flag, what it takes."""
    context, found = click.Context(cagcn), {}
    for option in cagcn.get_command(context, command).get_params(context):
        default = option.default
        for spelling in option.opts + option.secondary_opts:
            found[spelling] = {
                "required": option.required,
                "is_flag": getattr(option, "is_flag", False),
                "many": option.multiple or option.nargs == -1,
                "choices": list(getattr(option.type, "choices", [])),
                "default": default if type(default) in (int, float, str) else None,
            }
    return found
