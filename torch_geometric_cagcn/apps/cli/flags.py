"""Showing the running command's flags where a message names arguments of Python."""

from typing import Any

import click

from torch_geometric_cagcn.arguments import Flag, shown_as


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
