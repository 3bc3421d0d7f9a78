"""A table of results as a search space: a row is an architecture, and some columns are its decisions."""

import re
import reprlib
from collections.abc import Sequence
from fnmatch import fnmatchcase
from math import isfinite, isnan, nan, prod
from pathlib import Path
from typing import Any, Literal, NamedTuple

from nasflow.data.readers.sheet import Sheet, folded
from nasflow.data.shapes import Dimensions
from nasflow.errors import InputError
from nasflow.spaces.base import SearchSpace
from nasflow.spaces.decisions import Decision

MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}  # cells that stand for a missing number
SUMMARIES = {"total", "totals", "grand total"}  # first cells that mark a row of totals
# The comma in a number such as 1,234 is ambiguous: it may separate thousands or be a decimal comma.
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
GROUPED = re.compile(r"[+-]?\d{1,3}(,\d{3})+\.\d+")  # in 1,234.5 the commas can only separate thousands
MAX_OPTIONS = 1000  # A decision's column may have at most this many distinct values.


def drop_non_data_rows(sheet: Sheet, labels: Sequence[str]) -> None:
    """Drop the rows that hold units, totals or footnotes rather than data.

    Such a row has only its first cell filled, starts with a title like "Total", or is empty in all the `labels`
    columns, or in one of them if its other cells are dashes or the like.
    """
    sheet.rows = [
        row
        for row, *cells in zip(sheet.rows, *map(sheet.column, labels), strict=True)
        if (all(cells) or not MISSING.issuperset(map(str.lower, row.cells)))
        and any(cells)
        and any(row.cells[1:])
        and row.cells[0].lower() not in SUMMARIES
    ]


def numbers(sheet: Sheet, name: str) -> list[float]:
    """Parse a column as numbers, with NaN for missing values. Decimal commas and percent signs are accepted."""
    cells = [cell.removesuffix("%").replace("\N{MINUS SIGN}", "-") for cell in sheet.column(name)]
    cells = [cell.replace(",", "") if GROUPED.fullmatch(cell) else cell for cell in cells]
    with_commas = [cell for cell in cells if "," in cell]
    decimal_comma = not any("." in cell for cell in cells) and not all(map(THOUSANDS.fullmatch, with_commas))
    numbers = []
    for row, cell in zip(sheet.rows, cells, strict=True):
        number = nan if cell.lower() in MISSING else as_number(cell.replace(",", ".") if decimal_comma else cell)
        if number is None:
            raise InputError(
                f"line {row.line} of {sheet.path} has {reprlib.repr(cell)} for {name}; "
                "write a number such as 1234.5, or leave the cell empty"
            )
        numbers.append(number)
    return numbers


def as_number(cell: str) -> float | None:
    """Parse a cell as a finite number, or return None."""
    try:
        return number if isfinite(number := float(cell)) else None
    except ValueError:
        return None


class Entry(NamedTuple):
    """The results that a table holds for one architecture."""

    score: float
    samples: tuple[float, ...]  # These are the scores of single trainings. A simulated training returns one of them.
    seconds: float
    cost: float = 0


class Table(SearchSpace):
    """A space whose architectures are the rows of a table of results."""

    kind: Literal["table"] = "table"
    columns: list[Decision]
    entries: dict[str, Entry]  # The keys are genotypes. Rows with no score are left out.
    highest_cost: float | None = None  # This is None if the table was read without costs.

    def decisions(self, child: int) -> list[Decision]:
        return self.columns

    def decode(self, values: Sequence[int]) -> str:
        return _genotype(values)

    def size(self, genotype: str, data: Dimensions) -> dict[str, Any]:
        """Give the row's cost as the objective `params`. A combination that has no row gets the highest cost."""
        entry = self.entries.get(genotype)
        return {"params": entry.cost if entry else self.highest_cost}

    @property
    def best(self) -> float:
        """The highest score in the table."""
        return max(entry.score for entry in self.entries.values())

    @property
    def combinations(self) -> int:
        """The number of possible combinations of decisions, whether or not the table scores them."""
        return prod(decision.options for decision in self.columns)


def read_table(
    path: Path,
    decisions: Sequence[str],
    score: str,
    noisy: str | None = None,
    seconds: str | None = None,
    cost: str | None = None,
) -> Table:
    """Read a CSV file of results as a search space. `decisions` and `noisy` are globs of column names."""
    sheet = Sheet(path, score)
    if len(sheet.names) < 2:
        raise InputError(f"{path} is not a table; give a CSV file with a header and a column {score!r}")
    sheet.column(score)
    taken = [folded(name) for name in (score, seconds, cost) if name]
    repeats = _matching_columns(sheet, "--noisy", [noisy], taken) if noisy else []
    names = _matching_columns(sheet, "--decisions", decisions, taken + repeats)
    drop_non_data_rows(sheet, names)
    scores = numbers(sheet, score)
    if all(map(isnan, scores)):
        raise InputError(f"{path} has no row with a value for {score}; give the column of results as --score")
    values = [_option_numbers(sheet, name) for name in names]
    samples = zip(*([numbers(sheet, name) for name in repeats] or [scores]), strict=True)
    durations = numbers(sheet, seconds) if seconds else [1.0] * len(scores)
    costs = numbers(sheet, cost) if cost else [0.0] * len(scores)

    entries: dict[str, Entry] = {}
    lines: dict[str, int] = {}
    for row, chosen, mean, runs, duration, row_cost in zip(
        sheet.rows, zip(*values, strict=True), scores, samples, durations, costs, strict=True
    ):
        if isnan(mean):
            continue
        for column, value in [(seconds, duration), (cost, row_cost)]:
            if not value >= 0:
                raise InputError(f"line {row.line} of {path} has a score, so give it 0 or more for {column}")
        genotype = _genotype(chosen)
        entry = Entry(mean, tuple(run for run in runs if not isnan(run)) or (mean,), duration, row_cost)
        if entries.setdefault(genotype, entry) != entry:
            raise InputError(
                f"lines {lines[genotype]} and {row.line} of {path} have the same decisions but different results; "
                "make --decisions match every column that tells them apart, or keep one row"
            )
        lines[genotype] = row.line
    columns = [
        Decision(name, max(options) + 1, group) for group, (name, options) in enumerate(zip(names, values, strict=True))
    ]
    highest_cost = max(entry.cost for entry in entries.values()) if cost else None
    return Table(columns=columns, entries=entries, highest_cost=highest_cost)


def _genotype(values: Sequence[int]) -> str:
    return "|".join(map(str, values))


def _matching_columns(sheet: Sheet, flag: str, globs: Sequence[str], taken: list[str]) -> list[str]:
    available, matched = [name for name in sheet.names if name and name not in taken], set()
    for glob in globs:
        if not (columns := {name for name in available if name == folded(glob) or fnmatchcase(name, folded(glob))}):
            raise InputError(
                f"{flag} {glob!r} matches no column of {sheet.path}; choose from {', '.join(available[:30])}"
            )
        matched |= columns
    return [name for name in available if name in matched]


def _option_numbers(sheet: Sheet, name: str) -> list[int]:
    """Return each row's option number for one decision column.

    Options are sorted, with numbers in numeric order, so the order of the rows does not affect the numbering.
    """
    cells = sheet.column(name)
    sort_keys = {
        cell: (1, 0.0, cell) if (number := as_number(cell)) is None else (0, number, "") for cell in set(cells)
    }
    options = {key: option for option, key in enumerate(sorted(set(sort_keys.values())))}
    if len(options) > MAX_OPTIONS:
        raise InputError(
            f"{name} in {sheet.path} has {len(options):,} values, but a decision may have {MAX_OPTIONS:,}; "
            "narrow --decisions to leave it out"
        )
    return [options[sort_keys[cell]] for cell in cells]
