"""Plain-text views for the terminal. No markup is interpreted, so names and errors are printed unchanged."""

import json
import sys
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Literal, cast

from nasflow.common.wording import counted, show
from nasflow.errors import NasflowError
from nasflow.records.curve import CurvePoint
from nasflow.records.metric import Goal, Metric
from nasflow.records.outputs import BenchRow, Estimate, Lead, Standing, Status, TrialRow
from nasflow.records.trial import Result
from nasflow.search.journal.journal import Journal
from nasflow.search.manifest import Manifest
from nasflow.search.setup.origin.notes import carried_over
from nasflow.spaces.choices.text import choices_text


def heading(manifest: Manifest, journal: Journal) -> str:
    """Return the opening lines of a run: the search's location, its data, and any notes and warnings."""
    task, done = manifest.task, len(journal.ledger.results)
    resumed = f"; {counted(done, 'trial')} already done" if done else ""
    lines = [f"{journal.store.location}: {task.overview()}{resumed}", *task.notes(), *carried_over(manifest)]
    return "\n".join(lines + [f"warning: {warning}" for warning in task.warnings])


def epoch(point: CurvePoint, metric: Metric) -> str:
    """Describe one epoch, with its validation score if it has one."""
    validation = (
        ""
        if point.validation is None
        else f", {metric.name if metric.goal else 'validation'} {metric.show(point.validation)}"
    )
    return f"{point}{validation}"


def latency(ms: float | None) -> str:
    return "-" if ms is None else f"{ms:.3g} ms" if ms < 100 else f"{ms:,.0f} ms"


def outcome(result: Result, metric: Metric) -> str:
    """Describe a result by its score and training time, or by its error."""
    if result.score is None:
        return f"failed ({result.error})"
    stopped = "stopped early at " if result.state == "stopped" else ""
    return f"{stopped}{metric.show(result.score)} in {result.train_seconds:.1f} s"


def status(report: Status) -> str:
    """Format the output of `nasflow status`."""
    counts, metric = report["trials"], _metric(report)
    stage = f" in the {report['stage']} stage" if report["state"] != "finished" and report["stage"] else ""
    lines = [
        f"{report['name']}: {report['state']}{stage}, {counts['done']:,} of "
        f"{counted(counts['planned'], 'trial')} done, {counts['failed']:,} failed, "
        f"{clock(report['train_seconds'])} of training"
    ]
    lines += _waiting(report)
    if report["strategies"]:
        rows = [
            [
                row["name"],
                row["children"],
                *map(metric.show, row["top"].values()),
                row["best"]["genotype"] if row["best"] else "",
            ]
            for row in report["strategies"]
        ]
        lines += ["", table(["strategy", "children", "best", "top 5", "top 15", "genotype"], rows)]
    for strategy in report["strategies"]:
        lines += ["", _generations(strategy, metric)] if strategy["generations"] else []
    if (winner := report["winner"]) and metric.goal:
        others = ", ".join(f"{name} {value:.5g}" for name, value in winner["metrics"].items() if name != metric.name)
        lines += [
            "",
            f"winner      {choices_text(winner['choices'])} (trial {winner['trial']})",
            f"score       {metric.name} {metric.show(winner['validation'])}",
            *([f"metrics     {others}"] if others else []),
            f"output      {winner['model']}",
        ]
    elif winner:
        settings = ", ".join(f"{key} {winner['training'][key]:g}" for key in ("epochs", "lr", "weight_decay"))
        timed = latency(winner["latency_ms"]) + " in int8" * (winner["precision"] == "int8")
        lines += [
            "",
            f"winner      {winner['genotype']} ({winner['params']:,} parameters)",
            f"training    {settings if winner['training']['epochs'] else 'only a linear classifier was fitted'}",
            *([f"teacher     {winner['teacher']}"] if winner["teacher"] else []),
            f"validation  {metric.show(winner['validation'])}",
            f"test        {metric.show_tested(winner['test'], winner['test_interval'])}",
            *_mistakes(winner["metrics"]),
            *([f"latency     {timed} on {report['timed_on']}"] if report["timed_on"] else []),
            f"weights     {winner['model']}",
        ]
    if (constant := report["constant"]) is not None:
        lines += [f"constant    test {metric.show(constant)}, for the best answer that ignores the input"]
    if stock := report["stock"]:
        tested = f"test {metric.show_tested(stock['test'], stock['test_interval'])}"
        lines += [f"stock       {stock['genotype'].partition(':')[0]}, with a linear classifier: {tested}"]
    if baseline := report["baseline"]:
        tested = f"test {metric.show_tested(baseline['test'], baseline['test_interval'])}"
        lines += [f"baseline    {baseline['genotype']}: {baseline['error'] or tested}"]
    lines += [f"note: {lead_sentence(each, metric)}" for each in report["leads"] if each["within_noise"]]
    if len(report["winners"]) > 1:
        lines += ["", _winners(report), "Export any of them with `nasflow export SEARCH DIR --trial ID`."]
    lines += [f"note: {note}" for note in report["notes"]]
    lines += [f"warning: {warning}" for warning in report["warnings"]]
    if report["error"]:
        lines += ["", report["error"]]
    if report["state"] in ("interrupted", "cancelled"):
        lines += ["", "Run the same command to resume."]
    return "\n".join(lines)


def _mistakes(metrics: Mapping[str, float]) -> list[str]:
    if "misses" not in metrics:
        return []
    misses, alarms = counted(int(metrics["misses"]), "miss", "misses"), int(metrics["false_alarms"])
    return [f"mistakes    {misses} and {counted(alarms, 'false alarm')} on the test split"]


def lead_sentence(lead: Lead, metric: Metric) -> str:
    """Say how far the winner is ahead of a rival, or behind it, and whether that could be chance."""
    gap, noise = metric.show_gap(lead["lead"]), metric.show_gap(lead["noise"])
    stand = f"{gap} {'ahead of' if lead['lead'] > 0 else 'behind'}" if lead["lead"] else "level with"
    verdict = "within" if lead["within_noise"] else "beyond"
    rival = f"the {lead['over'].replace('stock', 'stock network')} on the {lead['split']} split"
    return f"the winner is {stand} {rival}, which is {verdict} the noise of {noise}"


def verdict(report: Status) -> str | None:
    """Say in one sentence how the winner stands against the stock network and the constant answer."""
    metric, winner, constant = _metric(report), report["winner"], report["constant"]
    if not winner or (test := winner["test"]) is None:
        return None

    def clause(rival: str, score: float, lead: float, is_within_noise: bool) -> str:
        stand = f"{metric.show_gap(lead)} {'ahead of' if lead > 0 else 'behind'}" if lead else "level with"
        return f"{stand} {rival} ({metric.show(score)}), which is {'within' if is_within_noise else 'beyond'} the noise"

    clauses = []
    if (stock := report["stock"]) and stock["trial"] == winner["trial"]:
        clauses.append("the stock network itself")
    for lead in (each for each in report["leads"] if each["over"] == "stock" and stock):
        assert stock
        clauses.append(clause("the stock network's probe", stock["test"] or 0, lead["lead"], lead["within_noise"]))
    if constant is not None:
        low, high = winner["test_interval"] or (test, test)
        gap = abs(test - constant) * (1 if metric.beats(test, constant) else -1)
        clauses.append(clause("the constant answer", constant, gap, low <= constant <= high))
    return (
        f"The winner has {metric.show_tested(test, None)} on the test split"
        + f": it is {', and '.join(clauses)}" * bool(clauses)
        + "."
    )


def progress(report: Status) -> list[str]:
    """Return the lines that `--wait` prints while a search runs."""
    counts = report["trials"]
    kind, score = next(iter(report["best_scores"].items()), ("", None))
    best = f", best {kind} {_metric(report).show(score)}" if kind else ""
    done = f"{counts['done']:,} of {counted(counts['planned'], 'trial')} done"
    return [f"{done}, {counts['failed']:,} failed{best}", *_waiting(report)]


def estimate(report: Estimate) -> str:
    """Format the time estimate that `--dry-run` prints."""
    rows = [[row["stage"], f"{row['trials']:,}", _hours(row["worker_hours"])] for row in report["stages"]]
    lines = [
        table(["stage", "trials", "for one worker"], rows),
        "",
        f"About {_hours(report['hours'])} here, where {report['workers']} train at once on {report['device']}.",
    ]
    if report["parallel"] > report["workers"]:
        lines.append(f"About {_hours(report['hours_at_parallel'])} with {report['parallel']:,} such workers.")
    return "\n".join([*lines, "This is from a few steps of a few networks. Nothing was stored."])


def print_ending(report: Status, as_json: bool = False) -> None:
    """Print a search's final status, and raise `NasflowError` if the search ended with an error."""
    if as_json:
        print(json.dumps(report, indent=2))
    if report["error"]:
        raise NasflowError(report["error"])
    if not as_json:
        show(f"\n{status(report)}", sys.stdout)


def trials(rows: list[TrialRow], grid_keys: list[str], metric: Metric) -> str:
    """Format the table that `nasflow trials` prints."""
    cells = []
    for row in rows:
        notes = [] if row["stage"] == "search" else [f"{key}={row['training'][key]}" for key in grid_keys]
        notes += [latency(row["latency_ms"])] if row["latency_ms"] else []
        notes += [f"reuses {row['reuses']}"] if row["reuses"] is not None else []
        notes += [f"test {metric.show_tested(row['test'], row['test_interval'])}"] if row["test"] is not None else []
        notes += [row["error"]] if row["error"] else []
        seconds = "-" if row["train_seconds"] is None else f"{row['train_seconds']:.1f}"
        cells.append(
            [
                row["id"],
                row["strategy"],
                row["state"],
                metric.show(row["score"]),
                seconds,
                row["genotype"],
                ", ".join(notes),
            ]
        )
    timed_on = f"\n\nLatencies were measured on {rows[0]['timed_on']}." if rows and rows[0]["timed_on"] else ""
    return table(["id", "strategy", "state", "score", "seconds", "genotype", "notes"], cells) + timed_on


def bench(results: list[BenchRow]) -> str:
    """Format the table that `nasflow bench` prints."""
    header = ["strategy", "regret", "standard error", "found the best", "children", "failed", "seconds"]
    rows = [
        [each["strategy"], f"{each['regret_mean']:.4g}", f"{each['regret_stderr']:.2g}", f"{each['found_best']:.0%}"]
        + [f"{each['children_mean']:g}", f"{each['failed_mean']:g}"]
        + ([] if each["seconds_mean"] is None else [f"{each['seconds_mean']:,.0f}"])
        for each in results
    ]
    header = header[: len(rows[0])]
    if "front_regret_mean" in results[0]:
        header += ["front regret", "standard error"]
        for row, each in zip(rows, results, strict=True):
            row += [f"{each['front_regret_mean']:.4g}", f"{each['front_regret_stderr']:.2g}"]
    return table(header, rows)


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Format a header and rows as left-aligned columns."""
    cells = [[str(cell) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def clock(seconds: float) -> str:
    """Format a duration as H:MM:SS, preceded by any whole days."""
    return str(timedelta(seconds=round(seconds)))


def _hours(hours: float) -> str:
    return f"{hours:,.0f} hours" if hours >= 10 else f"{hours:.2g} hours ({clock(hours * 3600)})"


def _metric(report: Status) -> Metric:
    if goal := report.get("goal"):
        return Metric(report["metric"], goal=cast(Goal, goal))
    return Metric(report["metric"], by_character=report["data"].get("unit") == "character")


def _winners(report: Status) -> str:
    metric = _metric(report)
    if metric.goal:
        cells = [
            [each["trial"], metric.show(each["cost"]), metric.show(each["validation"]), each["genotype"]]
            for each in report["winners"]
        ]
        return table(["trial", report["objective"] or "", metric.name, "winner"], cells)
    rows = [
        {
            "trial": each["trial"],
            **({"latency": latency(each["latency_ms"])} if report["timed_on"] else {}),
            **({"multiply-adds": f"{each['cost']:,.0f}"} if report["objective"] == "multiply_adds" else {}),
            "parameters": f"{each['params']:,}",
            "validation": metric.show(each["validation"]),
            f"test {metric.title}": metric.show(each["test"]),
            "95% interval": metric.show_interval(each["test_interval"]),
            "winner": each["genotype"] + " (distilled)" * bool(each["teacher"]),
        }
        for each in report["winners"]
    ]
    return table(list(rows[0]), [list(row.values()) for row in rows])


def _generations(strategy: Standing, metric: Metric) -> str:
    figures: list[Literal["max", "min", "mean", "median"]] = ["max", "min", "mean", "median"]
    rows = [
        [
            row["generation"],
            *(metric.show(row[key]) for key in figures),
            metric.show_spread(row["std"]),
            row["best"] or "",
        ]
        for row in strategy["generations"]
    ]
    return table([f"{strategy['name']} generation", *figures, "std", "best"], rows)


def _waiting(report: Status) -> list[str]:
    return [f"waiting: {reason}" for reason in report["waiting"]]
