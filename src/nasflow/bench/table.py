"""A table of results as a search space: a row is an architecture, and some columns are its decisions."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from math import isnan, prod
from pathlib import Path
from typing import Any, Literal, NamedTuple

from nasflow.bench.numbers import as_number, drop_non_data_rows, numbers
from nasflow.data.shapes import Dimensions
from nasflow.data.sheet import Sheet, folded
from nasflow.errors import InputError
from nasflow.spaces.base import SearchSpace
from nasflow.spaces.decisions import Decision

MAX_OPTIONS = 1000  # A decision's column may have at most this many distinct values.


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
