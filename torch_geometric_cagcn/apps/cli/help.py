"""Help in groups: one screen for ``--help``, and every option for ``--help-all``."""

from collections.abc import Mapping
from typing import Any

import click


class GroupedCommand(click.Command):
    """Takes the parameters' names by the title of their group.

    Args:
        common: What ``--help`` shows, each with a summary that fits its line.
        further: What ``--help-all`` adds. The rest comes under "Other options".
    """

    def __init__(
        self,
        *args: Any,
        common: Mapping[str, Mapping[str, str]],
        further: Mapping[str, list[str]],
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.common, self.further = common, further
        help_all = click.Option(
            ["--help-all"],
            is_flag=True,
            is_eager=True,
            expose_value=False,
            callback=self._show_all,
            help="Show every option and exit.",
        )
        self.params.append(help_all)

    def format_options(self, ctx: click.Context, out: click.HelpFormatter) -> None:
        options = {each.name: each for each in self.params}
        for title, summaries in self.common.items():
            rows = [(_usage(options[n]), text) for n, text in summaries.items()]
            with out.section(title):
                out.write_dl(rows)
        out.write_paragraph()
        out.write_text("--help-all has every option, with the settings of the model.")

    def _show_all(self, ctx: click.Context, _: click.Parameter, asked: bool) -> None:
        if not asked:
            return
        out = ctx.make_formatter()
        self.format_usage(ctx, out)
        self.format_help_text(ctx, out)
        records = {
            each.name: each.get_help_record(ctx) for each in self.get_params(ctx)
        }
        groups = {**self.common, **self.further, "Other options": list(records)}
        for title, names in groups.items():
            with out.section(title):
                out.write_dl([row for n in names if (row := records.pop(n, None))])
        click.echo(out.getvalue(), nl=False)
        ctx.exit()


def _usage(option: click.Parameter) -> str:
    if getattr(option, "is_flag", False):
        return option.opts[0]
    return f"{option.opts[0]} {option.metavar or option.type.name.upper()}"
