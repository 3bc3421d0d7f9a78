"""Building the HTML report of a search."""

from collections import defaultdict
from datetime import UTC, datetime
from statistics import median
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from nasflow.records.outputs import TrialRow
from nasflow.records.trial import BASELINE, cause_of
from nasflow.report.diagram import diagram
from nasflow.report.figures import Figures
from nasflow.report.views import latency
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.ledger import Ledger
from nasflow.search.manifest import Manifest
from nasflow.search.status import search_status, trial_rows

TEMPLATES = Environment(
    loader=PackageLoader("nasflow.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
MAX_TABLE_ROWS = 30  # This limit applies to every table except the table of trials.
COLUMNS = ("id", "stage", "strategy", "state", "score", "params", "train_seconds", "genotype", "error")


def report_page(manifest: Manifest, journal: Journal) -> str:
    """Return one self-contained HTML page about a search."""
    ledger, metric, status = journal.ledger, manifest.metric, search_status(manifest, journal)
    figures, rows, leader = Figures(manifest, ledger, status), trial_rows(journal), status["winner"] or status["best"]
    genotype = leader["genotype"] if leader else manifest.genotype
    space, dimensions = manifest.spec.space, manifest.task.dimensions
    blueprint = space.blueprint(genotype, dimensions) if genotype else None
    scores = [score for trial in ledger.trials if trial.is_search and (score := ledger.score(trial)) is not None]
    grid = [row for row in rows if row["strategy"] == "grid"] if manifest.spec.grid else []
    if manifest.most_winners > 1:
        grid = [row for row in grid if row["genotype"] == genotype]
    grid.sort(key=lambda row: -metric.fitness(row["score"]) if row["score"] is not None else 1)
    return TEMPLATES.get_template("page.html.jinja").render(
        status=status,
        spec=manifest.spec,
        task=manifest.task,
        metric=metric,
        made=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        genotype=genotype,
        size=genotype and space.size(genotype, dimensions),
        diagram=blueprint and diagram(blueprint),
        median_score=median(scores) if scores else None,
        spending=_spending(ledger),
        duration=_duration,
        front_figures=figures.of_front(),
        latency=latency,
        search_figures=figures.of_search(),
        training_figures=figures.of_training(),
        grid=grid,
        shortlist=_shortlist_rows(ledger),
        classes=_class_rows(manifest, ledger),
        failures=_failures(rows),
        most=MAX_TABLE_ROWS,
        trials=[[*map(row.get, COLUMNS), metric.show(row["score"])] for row in rows],
    )


def _spending(ledger: Ledger) -> list[dict[str, Any]]:
    """Return the number of trainings, the training time and the devices for each stage and for the baseline."""
    parts = defaultdict(list)
    for trial in ledger.trials:
        if (result := ledger.results.get(trial.id)) and result.train_seconds:
            parts[BASELINE if trial.is_baseline else trial.stage].append(result)
    return [
        {
            "part": part,
            "trainings": len(results),
            "seconds": sum(result.train_seconds for result in results),
            "devices": " and ".join(sorted({"GPU" if result.device == "cuda" else "CPU" for result in results})),
        }
        for part, results in parts.items()
    ]


def _shortlist_rows(ledger: Ledger) -> list[dict[str, Any]]:
    """Return each shortlisted network's probe score, and its score in each rung that it reached."""
    scores: dict[str, list[float | None]] = defaultdict(list)
    for trial in ledger.trials:
        if trial.stage == "shortlist":
            scores[trial.canonical].append(ledger.score(trial))
    probes = {trial.canonical: ledger.score(trial) for trial in reversed(ledger.trials) if trial.is_child}
    return [{"genotype": name, "probe": probes[name], "trained": trained} for name, trained in scores.items()]


def _class_rows(manifest: Manifest, ledger: Ledger) -> list[dict[str, Any]]:
    """Return the winner's test errors for each class, highest error rate first."""
    if not ledger.winner:
        return []
    names = manifest.task.labels
    rows: list[dict[str, Any]] = [
        {
            "name": name,
            "count": errors.count,
            "wrong": errors.wrong,
            "share": errors.wrong / errors.count,
            "mistaken_for": "" if errors.mistaken_for is None else names[errors.mistaken_for],
        }
        for name, errors in zip(names, ledger.results[ledger.winner.id].classes or [], strict=False)
        if errors.count
    ]
    return sorted(rows, key=lambda row: -row["share"])


def _failures(rows: list[TrialRow]) -> list[list[TrialRow]]:
    """Group the failed trials by cause, most common cause first."""
    causes = defaultdict(list)
    for row in rows:
        if row["error"]:
            causes[cause_of(row["error"])].append(row)
    return sorted(causes.values(), key=len, reverse=True)


def _duration(seconds: float) -> str:
    hours = seconds / 3600
    return f"{hours:,.1f} h" if hours >= 1 else f"{seconds / 60:.1f} min" if seconds >= 60 else f"{seconds:.1f} s"
