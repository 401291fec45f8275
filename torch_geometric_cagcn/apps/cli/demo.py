"""``cagcn demo``."""

import tempfile
from pathlib import Path

import click

from torch_geometric_cagcn.apps.cli.output import overwrite_option
from torch_geometric_cagcn.apps.cli.scores import files_written, score_table
from torch_geometric_cagcn.apps.cli.train import recorded_options
from torch_geometric_cagcn.apps.recommender.folder import ModelFolder, describe_run
from torch_geometric_cagcn.storage.output_folder import check_may_replace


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
    out = out or Path(tempfile.mkdtemp(prefix="cagcn-demo-"))
    with ModelFolder(out) as folder:
        check_may_replace(folder, overwrite)
        _run_demo(folder, seed)


def _run_demo(folder: ModelFolder, seed: int) -> None:
    from torch_geometric_cagcn import Recommender
    from torch_geometric_cagcn.data import Interactions, synthetic_graph
    from torch_geometric_cagcn.utils.relations import USER_TO_ITEM

    data = synthetic_graph(seed=seed)
    users, items = data["user"].num_nodes, data["item"].num_nodes
    click.echo(
        f"Synthetic data with communities and skewed degrees: {users:,} users, "
        f"{items:,} items, {data[USER_TO_ITEM].num_edges:,} interactions\n"
    )
    model = Recommender("fast", seed=seed)
    model.inherit_forgotten(folder.path)
    model.fit(data, test_size=0.2)
    run = describe_run(recorded_options(), {"train": Interactions.from_data(data)})
    folder.finish(model.save_into, {}, run)
    click.echo(score_table(model))
    click.echo(files_written(model, folder.path))
    click.echo(f"\n{model.recommend(0, k=5).to_string(index=False)}")
