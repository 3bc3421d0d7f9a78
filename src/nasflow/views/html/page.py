"""Building the HTML report of a search."""

from collections import defaultdict
from datetime import UTC, datetime
from math import inf
from statistics import median
from typing import Any

from markupsafe import Markup

from nasflow.records.outputs import Status
from nasflow.records.trial import BASELINE, Result, Trial, cause_of
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.ledger import Ledger
from nasflow.search.manifest import Manifest
from nasflow.search.selection.standings import score_kind
from nasflow.search.status import search_status
from nasflow.spaces.choices.text import value_text
from nasflow.spec.training import with_every_key
from nasflow.views.html.decisions import decision_figures, what_mattered
from nasflow.views.html.diagram import diagram
from nasflow.views.html.figures import Figures
from nasflow.views.html.scripts import hash_source, policy, report_script
from nasflow.views.html.templating import TEMPLATES
from nasflow.views.html.training import in_training
from nasflow.views.html.trust import trust_section
from nasflow.views.terminal.status import latency, verdict

DEVICES = {"cuda": "GPU", None: "-"}  # nasflow does not know which device a command used.


def report_page(manifest: Manifest, journal: Journal, photos: bool = True) -> str:
    """Return one self-contained HTML page about a search."""
    status, script = search_status(manifest, journal), report_script()
    return TEMPLATES.get_template("page.html.jinja").render(
        page_values(manifest, journal, status),
        layout="layout.html.jinja",
        results=results_html(manifest, journal, status, photos=photos),
        made=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        script=script,
        policy=policy(hash_source(script)),
        link="",
        version="",
    )


def page_values(manifest: Manifest, journal: Journal, status: Status) -> dict[str, Any]:
    """Return what the top of the page shows, which can change while the journal stays the same."""
    training = in_training(manifest, journal) if status["state"] == "running" else None
    return _shared_values(manifest, journal.ledger, status) | {"training": training, "verdict": verdict(status)}


def results_html(manifest: Manifest, journal: Journal, status: Status, link: str = "", photos: bool = True) -> Markup:
    """Return the rest of the page, which changes only with the journal and the search's state.

    `link` is the address of a trial's page without the trial's id, if there are such pages.
    """
    ledger, values = journal.ledger, _shared_values(manifest, journal.ledger, status)
    figures, genotype = Figures(manifest, ledger, status), values["genotype"]
    blueprint = manifest.spec.space.blueprint(genotype, manifest.task.dimensions) if genotype else None
    scores = [score for trial in ledger.trials if trial.is_child and (score := ledger.score(trial)) is not None]
    unfinished = "running" if status["state"] == "running" else "pending"
    html = TEMPLATES.get_template("results.html.jinja").render(
        values,
        link=link,
        diagram=blueprint and diagram(blueprint),
        median_score=median(scores) if scores else None,
        spending=_spending(ledger),
        front_figures=figures.of_front(),
        search_figures=figures.of_search(),
        mattered=what_mattered(manifest, figures.ranked),
        decision_figures=decision_figures(manifest, figures.ranked, figures.score_axis),
        training_figures=figures.of_training(),
        grid=_grid_rows(manifest, ledger, genotype, unfinished),
        shortlist=_shortlist_rows(ledger),
        trust=trust_section(manifest, journal, photos),
        failures=_failures(ledger),
        trials=_trial_rows(manifest, ledger, unfinished),
        has_settings=bool(manifest.spec.grid or manifest.shortlisted),
    )
    return Markup(html)


def _shared_values(manifest: Manifest, ledger: Ledger, status: Status) -> dict[str, Any]:
    leader = status["winner"] or status["best"]
    genotype = leader["genotype"] if leader else manifest.genotype
    return {
        "status": status,
        "spec": manifest.spec,
        "task": manifest.task,
        "metric": manifest.metric,
        "genotype": genotype,
        "size": genotype and _size(manifest, ledger, genotype),
    }


def _size(manifest: Manifest, ledger: Ledger, genotype: str) -> dict[str, int]:
    """Return a network's size. The user's code is never run for a report, so their network's size is as recorded."""
    if not manifest.spec.space.has_user_code:
        return manifest.size(genotype)
    counts = (result.params for id, result in ledger.results.items() if ledger.trials[id].genotype == genotype)
    return {"params": count} if (count := next(filter(None, counts), None)) else {}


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
            "devices": " and ".join(sorted({DEVICES.get(result.device, "CPU") for result in results})),
        }
        for part, results in parts.items()
    ]


def _shortlist_rows(ledger: Ledger) -> list[dict[str, Any]]:
    """Return each shortlisted network's probe score, and its score with each recipe that it was trained by."""
    scores: dict[str, list[float | None]] = defaultdict(list)
    for trial in ledger.trials:
        if trial.stage == "shortlist":
            scores[trial.canonical].append(ledger.score(trial))
    probes = {trial.canonical: ledger.score(trial) for trial in reversed(ledger.trials) if trial.is_search}
    return [{"genotype": name, "probe": probes[name], "trained": trained} for name, trained in scores.items()]


def _grid_rows(manifest: Manifest, ledger: Ledger, genotype: str | None, unfinished: str) -> list[dict[str, Any]]:
    """Return the trials of the grid, best first. Of several winners' grids, only the one for `genotype` is shown."""
    rows: list[dict[str, Any]] = [
        {"training": with_every_key(trial.training), "state": unfinished, "score": None}
        | ({"state": result.state, "score": result.score} if (result := ledger.results.get(trial.id)) else {})
        for trial in (ledger.trials if manifest.spec.grid else [])
        if trial.strategy == "grid" and (manifest.most_winners == 1 or trial.genotype == genotype)
    ]
    return sorted(rows, key=lambda row: -manifest.metric.fitness(row["score"]) if row["score"] is not None else inf)


def _failures(ledger: Ledger) -> list[list[tuple[int, Result]]]:
    """Group the failed trials' ids and results by cause, most common cause first."""
    causes = defaultdict(list)
    for id, result in sorted(ledger.results.items()):
        if result.error:
            causes[cause_of(result.error)].append((id, result))
    return sorted(causes.values(), key=len, reverse=True)


def _trial_rows(manifest: Manifest, ledger: Ledger, unfinished: str) -> list[list[Any]]:
    """Return the rows that trials.js reads. `trial_rows` would take seconds to unpack a long search's curves."""
    rows, show, spec, recipes = [], manifest.metric.show, manifest.spec, manifest.recipes

    def settings(trial: Trial) -> str:
        """Return the training keys in which the trials of a grid or of a shortlist differ."""
        keys = (
            [*spec.grid]
            if trial.stage == "grid"
            else recipes[int(trial.notes.get("recipe", 0))]
            if "recipe" in trial.notes
            else []
        )
        return ", ".join(f"{key} {value_text(trial.training.get(key))}" for key in keys)

    for trial in ledger.trials:
        result = ledger.results.get(trial.id)
        score, params, seconds = (result.score, result.params, round(result.train_seconds, 2)) if result else [None] * 3
        is_probe = spec.space.shortlisted and score_kind(manifest, ledger, trial) == "probe"
        rows.append(
            [
                trial.id,
                trial.stage + " (probe)" * bool(is_probe),
                trial.strategy,
                result.state if result else unfinished,
                [score, show(score)],
                [params, f"{params:,}" if params else "-"],
                *[[trial.latency_ms, latency(trial.latency_ms) + " int8" * (trial.precision == "int8")]]
                * spec.is_timed,
                [seconds, "-" if seconds is None else f"{seconds:.1f}"],
                *[settings(trial)] * bool(spec.grid or manifest.shortlisted),
                trial.genotype,
                result and result.error,
            ]
        )
    return rows
