"""What the commands share when they write results."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from torch_geometric_cagcn.data.summary import Summary

overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Replace the results in an existing folder."
)
spreadsheet_option = click.option(
    "--spreadsheet-safe",
    is_flag=True,
    help="In CSV, escape not only formulas but also ids such as -Ab_c.",
)
device_option = click.option(
    "--device", default="cpu", show_default=True, help="Such as cpu, cuda or cuda:1."
)


def k_option(default: int, help: str = "How many items.") -> Callable[..., Any]:
    return click.option(
        "-k", type=click.IntRange(min=1), default=default, show_default=True, help=help
    )


def echo_reading(summaries: Mapping[str, "Summary"], err: bool = False) -> None:
    """Says how each file was read."""
    for summary in summaries.values():
        for line in summary.describe():
            click.echo(line, err=err)


def echo_meaning(line: str, summary: "Summary | None" = None) -> None:
    if line and not line.startswith("not used"):  # The summary has said that much.
        click.echo(f"  Understood as {line}")
    if summary is not None and any(source.unknown for source in summary.sources):
        click.echo(
            "  To use another column, pass --rating-column, --quantity-column, "
            "--event-column or --time-column"
        )
