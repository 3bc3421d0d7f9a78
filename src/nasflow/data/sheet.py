"""Reading a CSV file's header, rows and numbers, allowing for the quirks of spreadsheets and hand-written files."""

import csv
import io
import re
import reprlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from itertools import islice
from math import isfinite, nan
from pathlib import Path
from typing import NamedTuple

from nasflow.common.settings import unknown
from nasflow.data.files import decode
from nasflow.errors import InputError

MAX_BYTES = 100_000_000
DELIMITERS = ",;\t|"
HEADER_WITHIN = 20  # the header is looked for in this many first rows
MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}  # cells that stand for a missing number
SUMMARIES = {"total", "totals", "grand total"}  # first cells that mark a row of totals
# The comma in a number such as 1,234 is ambiguous: it may separate thousands or be a decimal comma.
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
GROUPED = re.compile(r"[+-]?\d{1,3}(,\d{3})+\.\d+")  # in 1,234.5 the commas can only separate thousands


class Row(NamedTuple):
    """The cells of a CSV row, with its line number for error messages."""

    line: int
    cells: list[str]


class Sheet:
    """A CSV file's column names and rows, with the header and the delimiter detected automatically."""

    def __init__(self, path: Path, *known: str) -> None:
        """Read the file.

        Each delimiter is tried on the first rows. The delimiter and the header row that give the most `known` column
        names are chosen.
        """
        self.path = path
        text = _read_text(path)
        delimiter, start = self._find_header(text, [folded(name) for name in known])
        header, *rows = islice(self._rows(text, delimiter), start, None)
        self.names = [folded(cell) for cell in header.cells]
        self.rows = [row for row in rows if row.cells != header.cells]  # concatenated files repeat the header
        for line, cells in self.rows:
            if any(cells[len(self.names) :]):
                raise InputError(
                    f"line {line} of {path} has {len(cells)} cells but the header has {len(self.names)}; "
                    f"put quotes around a value that holds {delimiter!r}"
                )
            cells += [""] * (len(self.names) - len(cells))

    def column(self, name: str) -> list[str]:
        if (name := folded(name)) not in self.names:
            raise InputError(f"{self.path}: {unknown('column', name, self.names[:30])}")
        if self.names.count(name) > 1:
            raise InputError(f"{self.path} has more than one column {name!r}; rename the others")
        position = self.names.index(name)
        return [row.cells[position] for row in self.rows]

    def drop_non_data_rows(self, labels: Sequence[str]) -> None:
        """Drop the rows that hold units, totals or footnotes rather than data.

        Such a row has only its first cell filled, starts with a title like "Total", or is empty in all the `labels`
        columns.
        """
        self.rows = [
            row
            for row, *cells in zip(self.rows, *map(self.column, labels), strict=True)
            if any(cells) and any(row.cells[1:]) and row.cells[0].lower() not in SUMMARIES
        ]

    def numbers(self, name: str) -> list[float]:
        """Parse a column as numbers, with NaN for missing values. Decimal commas and percent signs are accepted."""
        cells = [cell.removesuffix("%").replace("\N{MINUS SIGN}", "-") for cell in self.column(name)]
        cells = [cell.replace(",", "") if GROUPED.fullmatch(cell) else cell for cell in cells]
        with_commas = [cell for cell in cells if "," in cell]
        decimal_comma = not any("." in cell for cell in cells) and not all(map(THOUSANDS.fullmatch, with_commas))
        numbers = []
        for row, cell in zip(self.rows, cells, strict=True):
            number = nan if cell.lower() in MISSING else as_number(cell.replace(",", ".") if decimal_comma else cell)
            if number is None:
                raise InputError(
                    f"line {row.line} of {self.path} has {reprlib.repr(cell)} for {name}; "
                    "write a number such as 1234.5, or leave the cell empty"
                )
            numbers.append(number)
        return numbers

    def _find_header(self, text: str, known: list[str]) -> tuple[str, int]:
        widest: list[str] = []
        candidates: list[tuple[int, str, int]] = []  # the number of known names, the delimiter and the row
        for delimiter in DELIMITERS:
            with suppress(InputError):  # quotes may make no sense under the wrong delimiter
                for position, row in enumerate(islice(self._rows(text, delimiter), HEADER_WITHIN)):
                    names = [folded(cell) for cell in row.cells if cell]
                    if len(names) > 1 and (matches := len(set(known) & set(names))):
                        candidates.append((matches, delimiter, position))
                    widest = max(widest, names, key=len)
        if candidates:
            return max(candidates, key=lambda candidate: candidate[0])[1:]
        if len(widest) < 2:
            raise InputError(f"{self.path} is not a table; give a CSV file with a header and a column {known[0]!r}")
        nearest = get_close_matches(known[0], widest, n=1)
        advice = (
            f"did you mean {nearest[0]!r}?" if nearest else f"its header seems to be {', '.join(_shortened(widest))}"
        )
        raise InputError(f"{self.path} has no column {known[0]!r}; {advice}")

    def _rows(self, text: str, delimiter: str) -> Iterator[Row]:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        try:
            for cells in reader:
                if any(cells := [cell.strip() for cell in cells]):
                    yield Row(reader.line_num, cells)
        except csv.Error as error:
            raise InputError(f"line {reader.line_num} of {self.path} is not CSV: {error}; check its quotes") from None


def folded(name: str) -> str:
    """Normalise a column name to lower case, with underscores for spaces."""
    return "_".join(name.casefold().split())


def as_number(cell: str) -> float | None:
    """Parse a cell as a finite number, or return None."""
    try:
        return number if isfinite(number := float(cell)) else None
    except ValueError:
        return None


def _shortened(names: Sequence[str]) -> list[str]:
    return [name[:40] for name in names[:30]]


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read the table {str(path)!r}: {error.strerror}; give a CSV file") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB; drop the columns that are not needed")
    return decode(content, path)
