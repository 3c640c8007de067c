"""What became of each file of a run, in a few numbers, and the table of them."""

import csv
import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TextIO

Status = Literal["done", "skipped", "failed"]

_COLUMNS = (
    "input output status files images noise method stack "
    "rms_before rms_after gain_db clipped_share notes"
)
# A spreadsheet takes a cell that begins so for a formula.
_FORMULA = ("=", "+", "-", "@", "\t", "\r", "\n", " ")


@dataclass(frozen=True, slots=True)
class Figures:
    """The part of a report that a table shows. It holds no array, and JSON can hold it."""

    noise: str = ""
    method: str = ""
    stack: str = ""
    mse_before: float | None = None
    mse: float | None = None
    clipped: float | None = None
    warning_count: int = 0

    @classmethod
    def of(cls, report: Any) -> "Figures":
        errors = [None if math.isnan(mse) else mse for mse in (report.mse_before, report.mse)]
        words = report.provenance["noise"], report.method, report.stack
        return cls(*words, errors[0], errors[1], report.clipped, len(report.warnings))

    @property
    def gain(self) -> float | None:
        """In decibels."""
        return 10 * math.log10(self.mse_before / self.mse) if self.mse and self.mse_before else None

    @property
    def doubt(self) -> tuple[bool, int, float]:
        """Greater for a result that is more worth a look."""
        unknown = bool(self.method) and self.gain is None
        return unknown or (self.gain or 0) < 0, self.warning_count, -(self.gain or 0)


@dataclass(frozen=True, slots=True)
class Row:
    """A file, or the first of the ``files`` of a series, with ``figures`` for each image."""

    source: Path
    status: Status
    target: Path | None = None
    notes: tuple[str, ...] = ()
    figures: tuple[Figures, ...] = ()
    files: int = 1

    @property
    def worst(self) -> Figures:
        return max(self.figures, key=lambda figures: figures.doubt, default=Figures())


def tally(rows: list[Row]) -> str:
    counts = Counter(row.status for row in rows)
    return f"{counts['done']} done, {counts['skipped']} skipped, {counts['failed']} failed"


def numbers(figures: Figures) -> list[str]:
    """The rms error before and after, the gain, and the clipped share. Empty where not known."""
    errors = [mse and math.sqrt(mse) for mse in (figures.mse_before, figures.mse)]
    values = *errors, figures.gain, figures.clipped
    return ["" if value is None else f"{value:.4g}" for value in values]


def write_table(rows: list[Row], stream: TextIO) -> None:
    def name(path: Path | None) -> str:
        return "./" * str(path).startswith(_FORMULA) + str(path or "")

    table = csv.writer(stream)
    table.writerow(_COLUMNS.split())
    for row in rows:
        worst, notes = row.worst, " | ".join(row.notes)
        place = name(row.source), name(row.target), row.status, row.files, len(row.figures)
        words = worst.noise, worst.method, worst.stack
        table.writerow([*place, *words, *numbers(worst), "'" * notes.startswith(_FORMULA) + notes])
