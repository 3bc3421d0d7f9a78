"""What the rows of the GPU check show."""

from collections import Counter
from statistics import fmean, stdev
from typing import Any

from scipy import stats

MARGIN = 0.01  # nasflow is as accurate as the baseline if it is surely less than this far behind


def lead(ours: list[float], theirs: list[float]) -> dict[str, Any]:
    """Return the mean lead in accuracy over pairs of children, its 95% interval, and what that interval decides."""
    leads = [own - other for own, other in zip(ours, theirs, strict=True)]
    if len(leads) < 3:
        return {"children": len(leads), "verdict": "undecided"}
    mean, half = fmean(leads), float(stats.t.ppf(0.975, len(leads) - 1)) * stdev(leads) / len(leads) ** 0.5
    verdict = "as accurate" if mean - half > -MARGIN else "less accurate" if mean + half < 0 else "undecided"
    return {"children": len(leads), "lead": mean, "interval": [mean - half, mean + half], "verdict": verdict}


def summary(parts: dict[str, Any]) -> dict[str, Any]:
    machine, tests, searches, cells, children = (
        parts.get(name, {}).get("rows", []) for name in ("machine", "tests", "searches", "cells", "accuracy")
    )
    hourly = {row["search"]: row["children_an_hour"] for row in searches if "children_an_hour" in row}
    found = {"machine": machine[0] if machine else None, "tests": Counter(row["outcome"] for row in tests)}
    if children:
        plain = hourly["genetic baseline"] = 3600 / fmean(row["baseline"]["seconds"] for row in children)
        found["times_the_baseline"] = {name: hourly[name] / plain for name in ("genetic", "shared") if name in hourly}
    ours, theirs = ([row[side]["accuracy"] for row in children] for side in ("nasflow", "baseline"))
    steps = {row["side"]: 1000 * row["step_seconds"] for row in cells}
    found["photos"] = next(iter(parts.get("photos", {}).get("rows", [])), None)
    return found | {"children_an_hour": hourly, "cell_step_ms": steps, "accuracy": lead(ours, theirs)}


def problems(parts: dict[str, Any]) -> list[str]:
    """List what went wrong. An accuracy that is undecided is no fault of the product, so it is not listed."""
    found = [f"{name}: {part['state']}" for name, part in parts.items() if part["state"] != "finished"]
    for row in (row for part in parts.values() for row in part["rows"]):
        faults = [*row.get("warnings", []), *(row.get("error") or "").splitlines()[-1:]]
        found += [f"{row.get('test') or row.get('search')}: {fault}" for fault in faults]
        if row.get("side") == "nasflow" and not row["compile_seconds"]:
            found.append("cells: the cell was not compiled")
    logs = (line for part in parts.values() for line in part.get("log", []))
    found += sorted({line for line in logs if "which is slower" in line})
    if summary(parts)["accuracy"]["verdict"] == "less accurate":
        found.append("accuracy: nasflow is behind the baseline")
    return found
