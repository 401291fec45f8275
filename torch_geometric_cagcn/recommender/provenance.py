"""What a model remembers of how it came about."""

from dataclasses import dataclass, field

from torch_geometric_cagcn.data.reading_profile import ReadingProfile
from torch_geometric_cagcn.recommender.forgotten import Forgotten


@dataclass(frozen=True)
class Provenance:
    """Later files are read as ``reading`` says, and a refit repeats the rest.

    ``reading`` is ``None`` if the model has yet to read a file. ``item_columns`` holds
    the flags with which the command read the file of items.
    """

    reading: ReadingProfile | None = None
    item_columns: dict[str, str] = field(default_factory=dict)
    split: str = "auto"
    test_size: float | None = 0.0
    audit: bool = True
    ratings: str = "ignore"
    forgotten: Forgotten = field(default_factory=Forgotten)
