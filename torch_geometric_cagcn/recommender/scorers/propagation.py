"""What the scorers that follow CAGCN's fused weights have in common."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from torch_geometric_cagcn.training.settings import setting

if TYPE_CHECKING:
    from torch_geometric_cagcn.recommender.tuning.settings import Settings

FUSIONS = ("sum", "replace")


@dataclass(frozen=True, kw_only=True)
class CirSettings:
    metric: str = setting(
        "jc",
        "The CIR metric.",
        within=("jc", "sc", "lhn", "cn", "ra", "aa", "uniform"),
        grid=("jc", "sc", "uniform"),
    )
    L: int = setting(1, "CIR counts walks of up to 2L steps.", within="positive")
    beta: float = setting(1.0, "The weight of one step of a walk.", within="positive")


def fusion_move(
    settings: "Settings", name: str, value: Any, gamma: str, fusion: str
) -> dict[str, Any]:
    """:meth:`Scorer.move`, for a scorer whose two fusion settings have these names."""
    has_cir = getattr(settings, gamma) != 0
    if name == "metric" and not has_cir:
        return {}
    if name == gamma and getattr(settings, fusion) == "replace":
        return {}  # There, gamma only scales all weights.
    if name == fusion and not has_cir:
        return {name: value, gamma: 1.0} if gamma in settings.tune else {}
    return {name: value}
