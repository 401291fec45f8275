"""Showing the running command's flags where a message names arguments of Python."""

import re
from typing import Any

import click

from torch_geometric_cagcn.errors import InputError

_QUOTED = r"""(?<!\w)(?:'[^'\n]*'|"[^"\n]*")(?!\w)"""
# A bracketed list, which holds data; quoted texts in a row; or `name=value`.
_MENTION = re.compile(
    rf"\[[^\]\n]*\]|(?P<quoted>{_QUOTED}(?:(?:,|,? or|,? and) {_QUOTED})*)"
    rf"|\b(?P<name>\w+)=(?P<value>{_QUOTED}|[\w.]*\w)"
)
_BEFORE_ADVICE = re.compile(r"\b(pass|set|see|lower|raise|without)( either)? $", re.I)
_BEFORE_DATA = re.compile(
    r"\b(columns?|ids?|users?|items?|called|named|got|like|such as|lists of|one of"
    r"|has|have|are|holds?|(starts?|ends?) with):? $"
)


def show_flags_in_errors(command: click.Command) -> click.Command:
    """Makes the command pass each ``InputError`` through :func:`with_flags`."""
    callback = command.callback
    assert callback is not None

    def run(**options: Any) -> Any:
        try:
            return callback(**options)
        except InputError as error:
            error.args = (with_flags(str(error)),)
            raise

    command.callback = run
    return command


def with_flags(message: str) -> str:
    """Turns ``'test_size'`` into ``--test-size``, if the command has that option.

    Quotes also enclose ids, columns and paths. To leave those alone, it looks at the
    words around a name, at the names listed with it, and at what the user typed.
    """
    context = click.get_current_context(silent=True)
    if context is None:
        return message
    options = {
        name: option
        for option in context.command.params
        if isinstance(option, click.Option)
        for name in (option.name, _flag(option).lstrip("-").replace("-", "_"))
    }
    typed = _values(context)

    def flag_for(quoted: re.Match[str]) -> str:
        option = options.get(quoted[0][1:-1])
        return _flag(option) if option else quoted[0]

    def rewrite(found: re.Match[str]) -> str:
        before, after = message[: found.start()], message[found.end() :]
        if found["name"] in options and not _BEFORE_DATA.search(before):
            return _with_value(options[found["name"]], found["value"].strip("'\""))
        if not found["quoted"]:
            return found[0]
        names = {text[1:-1] for text in re.findall(_QUOTED, found[0])}
        is_certain = _BEFORE_ADVICE.search(before) or after.startswith(" must ")
        is_data = (
            _BEFORE_DATA.search(before)
            or after.startswith(" is not a")
            or not names <= options.keys() - typed
        )
        if is_data and not is_certain:
            return found[0]
        return re.sub(_QUOTED, flag_for, found[0])

    return _MENTION.sub(rewrite, message)


def _values(context: click.Context) -> set[str]:
    return {
        str(each)
        for value in context.params.values()
        for each in (value if isinstance(value, tuple | dict) else [value])
    }


def _flag(option: click.Option) -> str:
    return max(option.opts, key=len)


def _with_value(option: click.Option, value: str) -> str:
    if not option.is_flag:
        return f"{_flag(option)} {value}"
    if value == "False":
        return next(iter(option.secondary_opts), f"no {_flag(option)}")
    return _flag(option)
