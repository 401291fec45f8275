"""The flags that change a preset's settings."""

from collections.abc import Callable
from typing import Any

import click

FUSION = click.Choice(["sum", "replace"])

# Each is the field of `training.Settings` that has the same name.
FLAGS: dict[str, tuple[Any, str]] = {
    "seed": (int, "Decides the split and the training.  [default: 0]"),
    "search_seconds": (float, "Try no further candidate after this long."),
    "num_val": (float, "The share to cut for validation.  [default: 0.1]"),
    "protocol": (
        click.Choice(["clean", "published"]),
        "'published' looks at the test data, as the paper does.  [default: clean]",
    ),
    "metric": (click.Choice(["jc", "sc", "lhn", "cn", "uniform"]), "The CIR metric."),
    "L": (int, "CIR counts walks of up to 2L steps."),
    "beta": (float, "The weight of one step of a walk."),
    "blend": (float, "The path score's share: 0 embeddings alone, 1 paths alone."),
    "gamma": (float, "The weight of CIR in the embeddings; 0 is LightGCN."),
    "fusion": (FUSION, "How the embeddings fuse CIR."),
    "popularity": (float, "Embeddings score by cosine times degree to this power."),
    "path_gamma": (float, "The weight of CIR in the path score."),
    "path_fusion": (FUSION, "How the path score fuses CIR."),
    "path_popularity": (float, "The power of the item's degree in the path score."),
    "path_activity": (
        float,
        "The power of the middle user's degree in a path.",
    ),
    "path_sharpen": (float, "The share of a second round of paths to take off."),
    "embedding_dim": (int, "The width of the embeddings."),
    "num_layers": (int, "Layers of propagation; 0 is matrix factorisation."),
    "loss": (click.Choice(["softmax", "bpr"]), "The loss."),
    "temperature": (float, "The softmax loss's temperature."),
    "batch_size": (int, "Pairs in a step of BPR."),
    "l2": (float, "BPR's penalty."),
    "lr": (float, "Adam's learning rate."),
    "lr_decay": (bool, "Whether the rate falls to 0 over all epochs."),
    "epochs": (int, "The most epochs."),
    "eval_every": (int, "Epochs between validations."),
    "patience": (int, "Stop this many epochs after the best one."),
    "k": (int, "The length of the lists to score.  [default: 20]"),
}


def setting_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the flags. Those that were not given are passed as ``None``."""
    for name, (kind, text) in reversed(FLAGS.items()):
        flag = f"-{name}" if len(name) == 1 else f"--{name.replace('_', '-')}"
        if kind is bool:
            flag = f"{flag}/--no-{flag[2:]}"
        command = click.option(flag, name, type=kind, default=None, help=text)(command)
    return command
