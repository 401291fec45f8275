"""How a setting is declared, and the settings of a training run."""

from dataclasses import Field, dataclass, field, fields
from typing import Any, get_args

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.errors import (
    InputError,
    check_choice,
    check_integer,
    check_number,
    check_real,
    check_share,
)


def setting(
    default: Any,
    help: str,
    *,
    within: str | tuple[str, ...] = "",
    grid: tuple[Any, ...] = (),
) -> Any:
    """A dataclass field from which a check and a flag follow.

    ``within`` lists a name's choices, or says which numbers are valid: ``"real"``,
    ``"positive"``, ``"share"`` (0 to 1), or by default any that is not negative.
    ``grid`` holds the values that a search may try.
    """
    facts = {"help": help, "within": within, "grid": grid}
    return field(default=default, metadata=facts)


def value_type(declared: Field) -> Any:
    """The type of a setting's values, other than ``None``."""
    return (get_args(declared.type) or [declared.type])[0]


@dataclass(frozen=True, kw_only=True)
class TrainSettings:
    r"""How embeddings are trained. The defaults are the paper's recipe.

    The :doc:`table of settings </reference/settings>` describes each field.
    """

    seed: int = setting(0, "Decides the split, the first weights and all sampling.")
    loss: str = setting("bpr", "The loss.", within=("bpr", "softmax"))
    lr: float = setting(1e-3, "Adam's learning rate.", within="positive")
    lr_decay: bool = setting(False, "Whether the rate falls to 0 over all epochs.")
    epochs: int = setting(1000, "The most passes over the data.", within="positive")
    batch_size: int = setting(2048, "Pairs in a step of BPR.", within="positive")
    l2: float = setting(1e-4, "BPR's penalty on the embeddings of a batch.")
    steps_per_epoch: int = setting(
        3, "The softmax loss cuts the users into this many batches.", within="positive"
    )
    temperature: float = setting(
        0.1,
        "The softmax loss's temperature.",
        within="positive",
        grid=(0.04, 0.07, 0.1, 0.15, 0.22, 0.33, 0.5, 0.75),
    )
    num_negatives: int = setting(
        1024, "The items that a step of the softmax loss samples.", within="positive"
    )
    eval_every: int = setting(5, "Epochs between validations.", within="positive")
    patience: int = setting(
        100, "Training stops this many epochs after its best one.", within="positive"
    )
    num_val: float = setting(0.1, "The share to cut for validation.")
    max_val_users: int = setting(
        10_000, "Validation scores a sample of this many users.", within="positive"
    )
    k: int = setting(20, "The length of the lists that are scored.", within="positive")

    def __post_init__(self) -> None:
        for declared in fields(self):
            value = getattr(self, declared.name)
            is_unset = value is None and type(None) in get_args(declared.type)
            if declared.metadata and not is_unset:
                _check(declared, value)
        if self.num_val >= 1:
            raise InputError(
                f"{argument('num_val')} must be a share below 1 (got {self.num_val})"
            )


def _check(declared: Field, value: Any) -> None:
    name, kind = declared.name, value_type(declared)
    within = declared.metadata["within"]
    if isinstance(within, tuple):
        check_choice(name, value, within)
    elif kind is bool:
        if value not in (True, False):
            raise InputError(f"{argument(name)} must be True or False (got {value!r})")
    elif kind is int:
        check_integer(name, value, minimum=1 if within == "positive" else 0)
    elif within == "real":
        check_real(name, value)
    elif within == "share":
        check_share(name, value)
    else:
        check_number(name, value, positive=within == "positive")
