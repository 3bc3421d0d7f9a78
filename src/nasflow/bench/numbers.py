"""Reading the numbers in a table of results, as spreadsheets write them."""

import re
import reprlib
from collections.abc import Sequence
from math import isfinite, nan

from nasflow.data.sheet import Sheet
from nasflow.errors import InputError

MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}  # cells that stand for a missing number
SUMMARIES = {"total", "totals", "grand total"}  # first cells that mark a row of totals
# The comma in a number such as 1,234 is ambiguous: it may separate thousands or be a decimal comma.
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
GROUPED = re.compile(r"[+-]?\d{1,3}(,\d{3})+\.\d+")  # in 1,234.5 the commas can only separate thousands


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
