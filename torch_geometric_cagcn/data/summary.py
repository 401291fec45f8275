"""The account of how a source was read."""

from dataclasses import dataclass, field


@dataclass
class Skipped:
    """Rows left out for one reason. ``first`` says where, such as ``"line 7"``."""

    reason: str
    rows: int
    first: str


@dataclass
class SourceSummary:
    """One file or frame. ``columns`` maps roles, such as ``"user"``, to columns."""

    name: str
    format: str
    columns: dict[str, str]
    rows: int = 0
    skipped: list[Skipped] = field(default_factory=list)

    def count_skipped(self, reason: str, rows: int, first: str) -> None:
        for entry in self.skipped:
            if entry.reason == reason:
                entry.rows += rows
                return
        self.skipped.append(Skipped(reason, rows, first))


@dataclass
class Summary:
    """How interactions were read.

    Args:
        sources: The format, columns and skipped rows of each file.
        repeats: The number of rows that repeated an earlier pair.
        outside_core: The number of pairs that the k-core filter removed.
        notes: What else there is to know.
        warnings: What may have gone wrong. Each was also issued as a warning.
    """

    sources: list[SourceSummary] = field(default_factory=list)
    repeats: int = 0
    outside_core: int = 0
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
