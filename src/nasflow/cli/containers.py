"""The hidden commands that the pipelines' components and the children's Jobs run."""

import json
import os
import re
import signal
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

import nasflow
from nasflow.cli import views
from nasflow.curve import CurvePoint
from nasflow.engines.jobs.orphan import end_when_orphaned
from nasflow.engines.pipeline import rounds_to_list, why_too_large, with_strategies
from nasflow.engines.pod import train_bundle
from nasflow.engines.pool_member import IN_POD
from nasflow.engines.sigterm import sigterm_held
from nasflow.errors import InputError, NasflowError
from nasflow.metric import Metric
from nasflow.search.controller import Controller
from nasflow.search.heartbeat import beating
from nasflow.search.journal import Journal
from nasflow.search.ledger import Owner
from nasflow.search.losses import Loss
from nasflow.search.records import Manifest, Plan, read_manifest
from nasflow.search.start import search_store, start_search, take_up_search
from nasflow.search.status import search_status
from nasflow.search.tickets import Bundle, Ticket, bundled
from nasflow.spec import Spec
from nasflow.specfile import PRESETS, load_spec, parse_spec
from nasflow.store import open_store
from nasflow.store.base import Store
from nasflow.trial import Result

AS_SPECIFIED = "any"

app = typer.Typer()


@app.callback()
def _end_on_sigterm() -> None:
    # A container's first process ignores it otherwise, and keeps its GPU until it is killed.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(128 + signal.SIGTERM))


@app.command()
def prepare(spec: str, store: str, strategies: str, search_out: Path, claim_out: Path, rounds_out: Path) -> None:
    """Check the spec (YAML text, a preset's name or a stored search), prepare the data and claim the search."""
    in_rounds = strategies != AS_SPECIFIED
    # `submit` adds its claim to the address, so that a run that was cancelled before it began stays cancelled.
    if stored := re.fullmatch(r"((?:s3|k8s)://.+?)(?:@(\d{6}-[0-9a-f]{8}))?", spec.strip()):
        search = open_store(stored[1])
        if in_rounds:
            _refuse_if_too_large(read_manifest(search), search)
        manifest, journal = take_up_search(search, Owner(engine="kfp", run=stored[2]))
    else:
        loaded = load_spec(spec.strip()) if spec.strip() in PRESETS else _pasted_spec(spec)
        search = search_store(store, loaded.name)
        if in_rounds:
            loaded = with_strategies(loaded, strategies.split(","))
            _refuse_if_too_large(Plan(spec=loaded, genotype=loaded.genotype), search)
        manifest, journal = start_search(search, loaded, None, Owner(engine="kfp"))
    rounds = rounds_to_list(manifest, journal.ledger)
    print(views.heading(manifest, journal) + (f"; at most {rounds} rounds" if in_rounds else ""))
    _write_output(search_out, journal.store.location)
    _write_output(claim_out, journal.head.run)
    # Strings, because KFP turns the integers in a list into floats.
    _write_output(rounds_out, json.dumps([f"round-{number + 1}" for number in range(rounds)]))


def _pasted_spec(text: str) -> Spec:
    try:
        return parse_spec(text.encode())
    except InputError as error:
        if "\n" in text.strip() or text.lstrip().startswith("{"):
            raise
        advice = "The UI's field drops line breaks, so give a preset's name or write {name: a, data: {source: digits}}"
        raise InputError(f"{error}. {advice}") from None


def _refuse_if_too_large(plan: Plan, search: Store) -> None:
    ledger = Journal(search).ledger
    ledger.ending = None  # a failure or a larger budget opens an ended search again
    if reason := why_too_large(plan, ledger, rounds_to_list(plan, ledger)):
        raise InputError(f"{reason}; use the pipeline nasflow-async, which has no such limit")


@app.command()
def controller(search: str, claim: str, tickets_out: Path) -> None:
    """Take one controller step."""
    manifest, journal, tickets = _step(search, claim)
    for ticket in tickets:
        trial = journal.ledger.trials[ticket.id]
        print(f"issued trial {trial.id}: {trial.strategy} {trial.genotype}")
    bundles = bundled(tickets, manifest.spec.budget.per_pod, journal.ledger)
    _write_output(tickets_out, json.dumps([str(bundle) for bundle in bundles]))


@app.command()
def train(search: str, ticket: str, orphaned_after: int | None = None) -> None:
    """Train one trial, or a bundle of them. It exits 0 even if a child fails or crashes: the store has the reason."""
    # A Job's controller tries a pod again as often as need be, and should soon hear of a store that pods cannot reach.
    store, bundle = open_store(search, is_known=not orphaned_after), Bundle.parse(ticket)
    if orphaned_after:
        end_when_orphaned(store, orphaned_after)
    manifest = read_manifest(store)
    os.environ[IN_POD] = "1"
    # A pipeline has no controller between its steps, so its children show that it is alive.
    with sigterm_held(interrupt=True), nullcontext() if orphaned_after else beating(store, bundle[0].epoch):
        train_bundle(store, manifest, bundle, lambda own, event: print(_line(own, event, manifest.metric), flush=True))


def _line(ticket: Ticket, event: CurvePoint | Result | Loss, metric: Metric) -> str:
    if isinstance(event, CurvePoint):
        return f"trial {ticket.id}, {views.epoch(event, metric)}"
    outcome = event.reason if isinstance(event, Loss) else views.outcome(event, metric)
    return "\n".join(filter(None, [event.log, f"trial {ticket.id}: {outcome}"]))


@app.command()
def finish(search: str, claim: str, outputs: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Take in the last results, and fail unless the search has finished. `outputs` are what `_publish` takes."""
    manifest, journal, tickets = _step(search, claim)
    if tickets:
        errors = [result.error for result in journal.ledger.results.values() if result.error]
        failures = f" ({len(errors):,} trials failed, the last with: {errors[-1]})" if errors else ""
        cause = "ran out of rounds or lost its pods"
        raise NasflowError(f"the pipeline {cause} before {search} finished{failures}; resubmit to continue")
    views.print_ending(search_status(manifest, journal))
    if outputs:
        _publish(search, *outputs)


def _publish(location: str, report: str, metrics: str, model: str, executor_input: str) -> None:
    search = nasflow.Search(location)
    search.report(report)
    search.export(model)
    status = search.status()
    winner, name = status["winner"], status["metric"]
    values = {f"{split}_{name}": winner[split] for split in ("validation", "test")}
    values |= {
        "params": winner["params"],
        "trials": status["trials"]["done"],
        "device_hours": status["train_seconds"] / 3600,
    }
    _write_output(Path(metrics), json.dumps(values))
    outputs = json.loads(executor_input)["outputs"]
    artifacts = outputs["artifacts"]
    artifacts["metrics"]["artifacts"][0]["metadata"] = values
    _write_output(Path(outputs["outputFile"]), json.dumps({"artifacts": artifacts}))


def _step(search: str, claim: str) -> tuple[Manifest, Journal, list[Ticket]]:
    store = open_store(search, is_known=True)
    manifest, journal = read_manifest(store), Journal(store)
    if journal.ledger.ending:  # a spare round: building the strategies would only cost time
        return manifest, journal, []
    journal.check_run(claim)
    return manifest, journal, Controller(manifest, journal).step()


def _write_output(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
