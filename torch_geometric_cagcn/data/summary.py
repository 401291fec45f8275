"""The summary of how a source was read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


def count_rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"


def listed(names: Sequence[Any], most: int = 50) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more


@dataclass
class Skipped:
    """Rows left out for one reason. ``first`` says where, such as ``"line 7"``."""

    reason: str
    rows: int
    first: str


@dataclass
class SourceSummary:
    """One file or frame. ``columns`` maps roles, such as ``"user"``, to columns.

    ``rows`` is ``used`` plus the rows of ``skipped``. ``lacks`` holds the roles that
    a filter needs and this file does not have. ``untimed`` counts the used rows that
    have no time, and ``unused`` names the columns without a role.
    """

    name: str
    format: str
    columns: dict[str, str]
    rows: int = 0
    skipped: list[Skipped] = field(default_factory=list)
    used: int = 0
    lacks: list[str] = field(default_factory=list)
    untimed: list[Skipped] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)  # Those that no profile ignores.

    def describe(self) -> list[str]:
        roles = [f"{role} = {name}" for role, name in self.columns.items()]
        roles += [f"no {role} to filter by" for role in self.lacks]
        counts = [f"{self.used:,} used"] + [
            f"{skip.rows:,} with {skip.reason} (first at {skip.first})"
            for skip in self.skipped
        ]
        line = f"{count_rows(self.rows)} = {' + '.join(counts)}"
        for untimed in self.untimed:
            line += (
                f"; {untimed.rows:,} with {untimed.reason} (first at {untimed.first}) "
                "used without it"
            )
        unused = f"; not used: {listed(self.unused)}" if self.unused else ""
        columns = ", ".join(roles) or "no columns"
        return [f"{self.name}: {columns}{unused}", f"  {line}"]

    def add(self, used: int, skipped: Mapping[str, Any], unit: str) -> None:
        """Counts a batch. ``skipped`` holds the skipped lines, by reason."""
        self.used += used
        self.rows += used + sum(map(len, skipped.values()))
        for reason, lines in skipped.items():
            known = [entry for entry in self.skipped if entry.reason == reason]
            if known:
                known[0].rows += len(lines)
            elif len(lines):
                self.skipped.append(Skipped(reason, len(lines), f"{unit} {lines[0]}"))


@dataclass
class Summary:
    """How interactions were read.

    Args:
        sources: The format, columns and skipped rows of each file.
        repeats: The number of rows that repeated an earlier pair.
        outside_core: The number of pairs that the k-core filter removed.
        notes: Other remarks.
        warnings: What may have gone wrong. Each was also issued as a warning.
        questions: By column, what the user has to answer before a fit.
    """

    sources: list[SourceSummary] = field(default_factory=list)
    repeats: int = 0
    outside_core: int = 0
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    questions: dict[str, str] = field(default_factory=dict)

    def describe(self) -> list[str]:
        """Each file's columns and what became of its rows, and then the notes."""
        lines = [line for source in self.sources for line in source.describe()]
        if lines and self.repeats:
            lines[-1] += f"; in all, {self.repeats:,} repeat an earlier pair"
        if lines and self.outside_core:
            lines[-1] += f"; {self.outside_core:,} pairs lie outside the k-core"
        return lines + [f"  {note}" for note in self.notes]
