"""The text that `list`, `compare` and `delete` print."""

import json
from typing import Any

from nasflow.records.metric import Metric
from nasflow.records.searches import Comparison, Deletion, SearchRow
from nasflow.views.terminal.status import clock, latency, table

LISTED = ("state", "trials", "metric", "validation", "test")
MOST_LEFT_SHOWN = 10


def list_view(rows: list[SearchRow]) -> str:
    """Format a table of searches, followed by the error of each search that has one."""
    cells = [[row["name"], *map(_cells(row).get, LISTED)] for row in rows]
    errors = [f"{row['name']}: {row['error']}" for row in rows if row["error"]]
    return "\n\n".join(filter(None, [table(["name", *LISTED], cells), "\n".join(errors)]))


def comparison_view(comparison: Comparison) -> str:
    """Format searches side by side: their results, and then the keys in which their specs differ."""
    rows = comparison["searches"]
    names = [row["name"] for row in rows]
    if len(set(names)) < len(names):
        names = [row["location"] for row in rows]
    columns = [_cells(row) for row in rows]
    results = [[title, *(column[title] for column in columns)] for title in columns[0]]
    differences = [[key, *map(_spec_value, values)] for key, values in comparison["differences"].items()]
    parts = [
        table(["", *names], [cells for cells in results if set(cells[1:]) != {"-"}]),
        table(["spec key", *names], differences) if differences else "The specs do not differ.",
    ]
    if comparison["reasons"]:
        parts.append(f"These scores cannot be compared: {', and '.join(comparison['reasons'])}.")
    return "\n\n".join([*parts, *(f"note: {note}" for note in comparison["notes"])])


def deletion_view(deletion: Deletion) -> str:
    """Say that a search was deleted, and list what was left in its folder."""
    lines, left = [f"deleted {deletion['location']}"], deletion["left"]
    if left:
        lines += ["These were left there, since nasflow did not write them for this search:"]
        lines += [f"  {key}" for key in left[:MOST_LEFT_SHOWN]]
    if len(left) > MOST_LEFT_SHOWN:
        lines.append(f"  and {len(left) - MOST_LEFT_SHOWN:,} more")
    return "\n".join(lines)


def _cells(row: SearchRow) -> dict[str, str]:
    metric = Metric(row["metric"] or "-", by_character=row["by_character"], goal=row["goal"])
    interval = row["test_interval"]
    return {
        "state": row["state"],
        "trials": "-" if row["trials_done"] is None else f"{row['trials_done']:,} of {row['trials_planned']:,}",
        "metric": metric.title,
        "validation": metric.show(row["validation"]),
        "test": metric.show(row["test"]) + (f" ({metric.show_interval(interval)})" if interval else ""),
        "parameters": "-" if row["params"] is None else f"{row['params']:,}",
        "latency": latency(row["latency_ms"]),
        "training": clock(row["train_seconds"] or 0),
        "genotype": row["genotype"] or "-",
    }


def _spec_value(value: Any) -> str:
    return "-" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
