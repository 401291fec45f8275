"""``cagcn demo``."""

import tempfile
from pathlib import Path

import click

from torch_geometric_cagcn.apps.cli import results
from torch_geometric_cagcn.apps.cli.output import check_may_replace, overwrite_option
from torch_geometric_cagcn.apps.cli.results import record_run
from torch_geometric_cagcn.apps.cli.scores import files_written, score_table
from torch_geometric_cagcn.storage.file_names import MODEL, RUN_FILES
from torch_geometric_cagcn.storage.output_folder import OutputFolder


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
    with OutputFolder(out, RUN_FILES) as folder:
        check_may_replace(folder, overwrite)
        _run_demo(folder, seed)


def _run_demo(folder: OutputFolder, seed: int) -> None:
    from torch_geometric_cagcn import Recommender
    from torch_geometric_cagcn.apps.recommender.model_file import forgotten_in
    from torch_geometric_cagcn.apps.recommender.state import Provenance
    from torch_geometric_cagcn.data import Interactions, synthetic_graph
    from torch_geometric_cagcn.utils.relations import USER_TO_ITEM

    data = synthetic_graph(seed=seed)
    users, items = data["user"].num_nodes, data["item"].num_nodes
    click.echo(
        f"Synthetic data with communities and skewed degrees: {users:,} users, "
        f"{items:,} items, {data[USER_TO_ITEM].num_edges:,} interactions\n"
    )
    model = Recommender("fast", seed=seed)
    model.provenance = Provenance(forgotten=forgotten_in(folder.path / MODEL))
    model.fit(data, test_size=0.2)
    run = record_run({"train": Interactions.from_data(data)})
    results.write_results(model, folder, {}, run)
    click.echo(score_table(model))
    click.echo(files_written(model, folder.path))
    click.echo(f"\n{model.recommend(0, k=5).to_string(index=False)}")
