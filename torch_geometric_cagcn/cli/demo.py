"""``cagcn demo``."""

import tempfile
from pathlib import Path

import click

from torch_geometric_cagcn.cli.output import (
    claim_output_folder,
    overwrite_option,
)
from torch_geometric_cagcn.cli.results import summary, write_results


@click.command()
@click.option(
    "--out",
    type=Path,
    metavar="DIR",
    help="The folder for the results.  [default: a temporary one]",
)
@click.option(
    "--seed",
    type=click.IntRange(min=0),
    default=0,
    help="Decides the data and the training.",
)
@overwrite_option
def demo(out: Path | None, seed: int, overwrite: bool) -> None:
    """Run the whole job on built-in synthetic data."""
    if out is not None:
        claim_output_folder(out, overwrite)
    from torch_geometric_cagcn import Recommender
    from torch_geometric_cagcn.data import synthetic_graph
    from torch_geometric_cagcn.relations import USER_TO_ITEM

    data = synthetic_graph(seed=seed)
    users, items = data["user"].num_nodes, data["item"].num_nodes
    click.echo(
        f"Synthetic data with communities and skewed degrees: {users:,} users, "
        f"{items:,} items, {data[USER_TO_ITEM].num_edges:,} interactions\n"
    )
    model = Recommender("fast", seed=seed)
    model.fit(data, test_size=0.2)
    out = out or Path(tempfile.mkdtemp(prefix="cagcn-demo-"))
    write_results(model, out)
    click.echo(summary(model, out))
    click.echo(f"\n{model.recommend(0, k=5).to_string(index=False)}")
