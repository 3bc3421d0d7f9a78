"""Writing a search's trials as CSV."""

import csv
from collections.abc import Mapping, Sequence
from typing import Any, TextIO

from nasflow.spec.training import DEFAULTS

COLUMNS = [
    "id",
    "stage",
    "strategy",
    "child",
    "genotype",
    "state",
    "score",
    "test",
    "params",
    "train_seconds",
    "reuses",
    "error",
]
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(rows: Sequence[Mapping[str, Any]], out: TextIO) -> None:
    """Write a row for each trial, with an extra column for each training setting that differs between trials."""
    varied = [key for key in DEFAULTS if len({str(row["training"][key]) for row in rows}) > 1]
    columns = [*COLUMNS, "latency_ms"] if any(row.get("latency_ms") for row in rows) else COLUMNS
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow([*columns, *varied])
    for row in rows:
        writer.writerow(map(_as_text, [*(row[key] for key in columns), *(row["training"][key] for key in varied)]))


def _as_text(value: Any) -> Any:
    """Format a cell's value. Text that begins like a formula gets an apostrophe, so a spreadsheet does not run it."""
    if isinstance(value, list):
        return " ".join(map(str, value))
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_STARTS) else value
