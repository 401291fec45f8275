"""Time and peak memory of reading files, and of `cagcn audit`."""

import tempfile
from pathlib import Path

import click
import numpy as np
import pandas as pd

from benchmarks.harness import (
    CPU,
    Usage,
    duration,
    gigabytes,
    header,
    in_new_process,
    memory,
    row,
    run_python,
    timed,
)
from torch_geometric_cagcn.data import (
    align,
    load_benchmark,
    read_interactions,
    write_csv,
)

BLOCK_ROWS = 1_000_000

main = click.Group(help=__doc__)


def write_log(path: Path, form: str, num_rows: int) -> None:
    """Rows in random order, with a user for every 10 and an item for every 50."""
    rng, blocks = np.random.default_rng(0), []
    num_users, num_items = num_rows // 10 + 1, num_rows // 50 + 1
    for start in range(0, num_rows, BLOCK_ROWS):
        size = min(BLOCK_ROWS, num_rows - start)
        seconds = rng.integers(1_500_000_000, 1_700_000_000, size)
        columns = {
            "user_id": (num_users * rng.random(size) ** 2).astype(int),
            "item_id": (num_items * rng.random(size) ** 3).astype(int),
            "rating": rng.integers(1, 11, size) / 2,
            "timestamp": seconds,
        }
        blocks.append(pd.DataFrame(columns))
    log = pd.concat(blocks, ignore_index=True)
    if form == "CSV":
        write_csv(log, path)
    elif form == "Parquet":
        log.to_parquet(path)
    else:
        log.to_json(path, orient="records", lines=True)


def read_log(path: Path) -> tuple[str, str]:
    seconds = timed(lambda: read_interactions(path), CPU)[1]
    return duration(seconds), gigabytes(memory())


@main.command()
@click.option("--rows", default=10_000_000)
def reading(rows: int) -> None:
    """`read_interactions` on a synthetic log, in each format."""
    header("Format", "File", "CPU time", "Peak memory")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log")
        for form in "CSV", "Parquet", "JSON Lines":
            in_new_process(write_log, path, form, rows)
            row(form, gigabytes(path.stat().st_size), *in_new_process(read_log, path))


def write_als_lists(name: str, root: Path | None, folder: Path) -> None:
    """Writes the training pairs, the test pairs and the top 200 of implicit's ALS."""
    from implicit.als import AlternatingLeastSquares
    from scipy.sparse import csr_matrix

    train, test = align(*load_benchmark(name, root))
    for part, (users, items) in ("train", train.edge_index), ("test", test.edge_index):
        write_csv(pd.DataFrame({"user": users, "item": items}), folder / f"{part}.csv")
    shape = train.num_users, train.num_items
    seen = csr_matrix((np.ones(train.num_edges, "float32"), train.edge_index), shape)
    model = AlternatingLeastSquares(64, alpha=20, iterations=10, random_state=0)
    model.fit(seen, show_progress=False)
    lists, _ = model.recommend(np.arange(train.num_users), seen, N=200)
    users, ranks = np.indices(lists.shape).reshape(2, -1)
    columns = {"user": users, "item": lists.ravel(), "rank": ranks + 1}
    write_csv(pd.DataFrame(columns), folder / "recs.csv")


@main.command()
@click.argument("name", default="gowalla")
@click.option("--root", help="The folder of the data sets.")
def audit(name: str, root: Path | None) -> None:
    """The whole of `cagcn audit`, on the lists of ALS for a data set of the paper."""
    with tempfile.TemporaryDirectory() as folder:
        in_new_process(write_als_lists, name, root, Path(folder))
        flags = [f"--{part}={folder}/{part}.csv" for part in ("train", "test", "recs")]
        flags.append(f"--out={folder}/audit")
        usage = run_python("-m", "torch_geometric_cagcn", "audit", *flags)
    header(*Usage.HEADER)
    row(*usage.cells())


if __name__ == "__main__":
    main()
