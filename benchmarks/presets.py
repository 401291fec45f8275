"""The CPU time of `Recommender.fit` with a test, and its Recall@20, by preset.

Put another version of the package on PYTHONPATH to compare with it.
"""

import warnings
from functools import partial
from pathlib import Path

import click
import pandas as pd

from benchmarks.datasets import fit_arguments, root_option
from benchmarks.harness import CPU, duration, header, row, timed
from torch_geometric_cagcn import Recommender

NAMES = "ml-latest-small", "online-retail", "citeulike-a", "gowalla", "loseit"


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@root_option
@click.option("--preset", "presets", multiple=True, default=["default", "fast"])
@click.option("--seeds", default=1)
def main(names: tuple[str, ...], root: Path, presets: list[str], seeds: int) -> None:
    Recommender().fit(**fit_arguments("filmtrust", root))  # Loads the kernels.
    header("Data", "Preset", "Recall@20", "NDCG@20", "CPU time")
    for name in names or NAMES:
        for preset in presets:
            runs = []
            for seed in range(seeds):
                fit = Recommender(preset, seed=seed).fit
                model, seconds = timed(partial(fit, **fit_arguments(name, root)), CPU)
                known = model.metrics["known_users"]
                runs.append((known["recall@20"], known["ndcg@20"], seconds))
            recall, ndcg, seconds = pd.DataFrame(runs).mean()
            row(name, preset, f"{recall:.4f}", f"{ndcg:.4f}", duration(seconds))


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    main()
