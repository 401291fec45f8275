"""What can be set about a run."""

from dataclasses import dataclass, fields

from torch_geometric_cagcn.errors import (
    InputError,
    check_choice,
    check_integer,
    check_number,
    check_real,
)
from torch_geometric_cagcn.ops.cir import check_cir_options
from torch_geometric_cagcn.ops.fusion import FUSIONS

LOSSES = ("bpr", "softmax")
PROTOCOLS = ("clean", "published")


@dataclass(frozen=True, kw_only=True)
class TrainSettings:
    r"""How embeddings are trained. The defaults are the paper's recipe.

    Args:
        loss (str): :obj:`"bpr"` or :obj:`"softmax"`.
        lr (float): Adam's learning rate.
        lr_decay (bool): Whether the rate falls in a straight line, to 0 after
            :obj:`epochs`.
        epochs (int): The most passes over the data.
        batch_size (int): Pairs in a step of BPR.
        l2 (float): BPR's penalty, as in :meth:`CAGCN.recommendation_loss`.
        steps_per_epoch (int): The softmax loss cuts the users into this many batches.
        temperature (float): That of the softmax loss.
        num_negatives (int): The items that a step of the softmax loss samples.
        eval_every (int): Epochs between validations.
        patience (int): Training stops this many epochs after its best one.
        num_val (float): The share of each user's items that is cut for validation.
        max_val_users (int): Validation scores a fixed sample of this many users.
        k (int): The length of the lists that are scored.
        seed (int): Decides the split, the first weights and all sampling.
    """

    loss: str = "bpr"
    lr: float = 1e-3
    lr_decay: bool = False
    epochs: int = 1000
    batch_size: int = 2048
    l2: float = 1e-4
    steps_per_epoch: int = 3
    temperature: float = 0.1
    num_negatives: int = 1024
    eval_every: int = 5
    patience: int = 100
    num_val: float = 0.1
    max_val_users: int = 10_000
    k: int = 20
    seed: int = 0

    def __post_init__(self) -> None:
        for field in fields(self):
            if field.type is int:
                least = 0 if field.name in ("seed", "num_layers") else 1
                check_integer(field.name, getattr(self, field.name), least)
        check_choice("loss", self.loss, LOSSES)
        check_number("lr", self.lr, positive=True)
        check_number("temperature", self.temperature, positive=True)
        check_number("l2", self.l2)
        check_number("num_val", self.num_val)
        if self.num_val >= 1:
            raise InputError(f"'num_val' must be a share below 1 (got {self.num_val})")


@dataclass(frozen=True, kw_only=True)
class Settings(TrainSettings):
    r"""A whole recommender: :class:`TrainSettings`, and the following.

    Args:
        embedding_dim, num_layers, gamma, fusion: As in :class:`CAGCN`.
        L, metric, beta: As in :class:`AddCIRWeights`.
        popularity (float or None): Embeddings score by their cosine, times the item's
            degree to this power. :obj:`None` means the plain inner product.
        path_gamma, path_fusion, path_popularity, path_activity, path_sharpen: As in
            :class:`PathScore`.
        blend (float): The path score's share: 0 for embeddings alone, and 1 for paths
            alone, which needs no training.
        tune (tuple): The names of the settings to choose on validation data.
        search_seconds (float or None): No further candidate is tried after this time.
            With a bound, the choice may depend on the machine's speed.
        stop_epoch (int or None): Training ends here. :obj:`None` lets validation say.
        protocol (str): :obj:`"clean"`, or :obj:`"published"`, under which negatives
            avoid the test items and the best epoch is picked on the test data.
    """

    embedding_dim: int = 64
    num_layers: int = 3
    gamma: float = 1.0
    fusion: str = "sum"
    L: int = 1
    metric: str = "jc"
    beta: float = 1.0
    popularity: float | None = None
    path_gamma: float = 1.0
    path_fusion: str = "sum"
    path_popularity: float = 0.0
    path_activity: float = 0.0
    path_sharpen: float = 0.0
    blend: float = 0.0
    tune: tuple[str, ...] = ()
    search_seconds: float | None = None
    stop_epoch: int | None = None
    protocol: str = "clean"

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "tune", tuple(self.tune))
        check_cir_options(self.L, self.metric, self.beta)
        check_choice("protocol", self.protocol, PROTOCOLS)
        for prefix in ("", "path_"):
            gamma, fusion = (
                getattr(self, f"{prefix}gamma"),
                getattr(self, f"{prefix}fusion"),
            )
            check_choice(f"{prefix}fusion", fusion, FUSIONS)
            check_number(f"{prefix}gamma", gamma, positive=fusion == "replace")
        check_real("popularity", 0 if self.popularity is None else self.popularity)
        check_real("path_popularity", self.path_popularity)
        check_real("path_activity", self.path_activity)
        check_number("path_sharpen", self.path_sharpen)
        check_number("search_seconds", self.search_seconds or 0)
        check_integer("stop_epoch", 1 if self.stop_epoch is None else self.stop_epoch)
        check_number("blend", self.blend)
        if self.blend > 1:
            raise InputError(f"'blend' must lie between 0 and 1 (got {self.blend})")
        for name in self.tune:
            check_choice("tune", name, TUNABLE)


PATH_SETTINGS = (
    "path_gamma",
    "path_fusion",
    "path_popularity",
    "path_activity",
    "path_sharpen",
)
TUNABLE = (
    *("metric", *PATH_SETTINGS),
    *("temperature", "gamma", "fusion", "popularity", "blend"),
)
