"""What a model remembers of how it came about."""

from dataclasses import dataclass, field

from torch_geometric_cagcn.apps.recommender.forgotten import Forgotten
from torch_geometric_cagcn.data.profile import ReadingProfile


@dataclass(frozen=True)
class Provenance:
    """Later files are held to ``reading``, and a refit repeats the rest."""

    reading: ReadingProfile = field(default_factory=ReadingProfile)
    split: str = "auto"
    test_size: float | None = 0.0
    audit: bool = True
    forgotten: Forgotten = field(default_factory=Forgotten)
