"""Writing trials and predictions as CSV."""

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
    """Write a row for each trial, with a column for each choice, metric and training setting that varies."""
    varied = [key for key in DEFAULTS if len({str(row["training"][key]) for row in rows}) > 1]
    columns = [*COLUMNS, "latency_ms"] if any(row.get("latency_ms") for row in rows) else COLUMNS
    writer = csv.writer(out, lineterminator="\n")
    named = list(dict.fromkeys((part, name) for part in ("choices", "metrics") for row in rows for name in row[part]))
    writer.writerow([*columns, *varied, *(f"{part}.{name}" for part, name in named)])
    for row in rows:
        cells = [*(row[key] for key in columns), *(row["training"][key] for key in varied)]
        writer.writerow(map(_as_text, [*cells, *(row[part].get(name) for part, name in named)]))


def write_rows(rows: Sequence[Mapping[str, Any]], out: TextIO) -> None:
    """Write rows that all have the same keys."""
    csv.writer(out, lineterminator="\n").writerows(
        [map(_as_text, rows[0]), *(map(_as_text, row.values()) for row in rows)]
    )


def _as_text(value: Any) -> Any:
    """Format a cell's value. Text that begins like a formula gets an apostrophe, so a spreadsheet does not run it."""
    if isinstance(value, list):
        value = " ".join(map(str, value))
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_STARTS) else value
