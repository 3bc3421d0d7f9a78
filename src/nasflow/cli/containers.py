"""The hidden commands that pipeline components and worker Jobs run."""

import json
import os
import signal
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nasflow.common.sigterm import sigterm_held
from nasflow.errors import NasflowError

if TYPE_CHECKING:
    from nasflow.api import Search
    from nasflow.records.curve import CurvePoint
    from nasflow.records.metric import Metric
    from nasflow.records.trial import Result
    from nasflow.search.journal.tickets import Ticket
    from nasflow.search.recovery.retries import AttemptOutcome

# The asynchronous pipeline passes this as `strategies`, to run whichever strategies the spec lists.
AS_SPECIFIED = "any"

app = typer.Typer()


@app.callback()
def _end_on_sigterm() -> None:
    # Without a handler, a container's first process ignores SIGTERM and holds its GPU until it is killed.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(128 + signal.SIGTERM))


@app.command()
def prepare(
    spec: str, store: str, strategies: str, search_out: Path, claim_out: Path, rounds_out: Path, gpus: str = "1"
) -> None:
    """Check the spec (YAML text, a preset's name or a stored search), prepare the data and claim the search."""
    from nasflow.engines.kubeflow.rounds import loop_round_count
    from nasflow.engines.kubeflow.steps import prepare_search
    from nasflow.views.terminal import status as views

    in_rounds = strategies != AS_SPECIFIED
    manifest, journal = prepare_search(spec, store, strategies.split(",") if in_rounds else None, on_gpu=gpus != "0")
    rounds = loop_round_count(manifest, journal.ledger)
    print(views.heading(manifest, journal) + (f"; at most {rounds} rounds" if in_rounds else ""))
    _write_output(search_out, journal.store.location)
    _write_output(claim_out, journal.head.run)
    # The rounds are strings, because KFP turns the integers in a list into floats.
    _write_output(rounds_out, json.dumps([f"round-{number + 1}" for number in range(rounds)]))


@app.command()
def controller(search: str, claim: str, tickets_out: Path) -> None:
    """Take one controller step."""
    from nasflow.engines.kubeflow.steps import take_step
    from nasflow.search.journal.tickets import bundled

    manifest, journal, tickets = take_step(search, claim, tracks=True)
    for ticket in tickets:
        trial = journal.ledger.trials[ticket.id]
        print(f"issued trial {trial.id}: {trial.strategy} {trial.genotype}")
    bundles = bundled(tickets, manifest.spec.budget.per_pod, journal.ledger)
    _write_output(tickets_out, json.dumps([str(bundle) for bundle in bundles]))


@app.command()
def train(search: str, ticket: str, orphaned_after: int | None = None) -> None:
    """Train one trial, or a bundle of trials.

    Exits 0 even if a trial fails or crashes, because the store records the reason.
    """
    from nasflow.search.journal.heartbeat import sending_heartbeats
    from nasflow.search.journal.tickets import Bundle
    from nasflow.search.manifest import read_manifest
    from nasflow.store import open_store
    from nasflow.worker.pod import end_when_orphaned, train_bundle
    from nasflow.worker.pool_member import IN_POD

    # Only Jobs pass `orphaned_after`. A Job's pod fails fast on an unreachable store, so that its controller learns of
    # the fault soon and retries. A pipeline's pod waits for the store instead.
    store, bundle = open_store(search, is_known=not orphaned_after), Bundle.parse(ticket)
    if orphaned_after:
        end_when_orphaned(store, orphaned_after)
    manifest = read_manifest(store)
    os.environ[IN_POD] = "1"

    def show(ticket: "Ticket", event: "CurvePoint | Result | AttemptOutcome") -> None:
        print(_event_line(ticket, event, manifest.metric), flush=True)

    # A pipeline has no controller running between its steps, so its worker pods write the heartbeat.
    with sigterm_held(interrupt=True), nullcontext() if orphaned_after else sending_heartbeats(store, bundle[0].epoch):
        train_bundle(store, manifest, bundle, show)


def _event_line(ticket: "Ticket", event: "CurvePoint | Result | AttemptOutcome", metric: "Metric") -> str:
    from nasflow.records.curve import CurvePoint
    from nasflow.search.recovery.retries import AttemptOutcome
    from nasflow.views.terminal import status as views

    if isinstance(event, CurvePoint):
        return f"trial {ticket.id}, {views.epoch(event, metric)}"
    outcome = event.reason if isinstance(event, AttemptOutcome) else views.outcome(event, metric)
    return "\n".join(filter(None, [event.log, f"trial {ticket.id}: {outcome}"]))


@app.command()
def finish(search: str, claim: str, outputs: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Collect the last results, and fail unless the search has finished.

    OUTPUTS are the paths for the report, the metrics and the model, followed by KFP's executor input.
    """
    from nasflow.api import Search
    from nasflow.engines.kubeflow.steps import finish_search, run_metrics
    from nasflow.search.manifest import read_manifest
    from nasflow.store import open_store
    from nasflow.tracking.launch import send_missing
    from nasflow.tracking.pods import pod_tracking
    from nasflow.views.terminal import status as views

    status = finish_search(search, claim)
    # The task without outputs only gives the verdict. It runs beside this one, and two senders would race.
    if not outputs:
        views.print_ending(status)
        return
    manifest = read_manifest(store := open_store(search, is_known=True))
    try:
        views.print_ending(status)
        _publish(Search(search), run_metrics(status), manifest.spec.space.has_user_code, *outputs)
    finally:
        send_missing(store, pod_tracking(store, manifest))


def _publish(
    search: "Search", values: object, is_custom: bool, report: str, metrics: str, model: str, executor_input: str
) -> None:
    """Write the pipeline's report, model and metrics artifacts, and attach the metrics as metadata for KFP's UI."""
    search.report(report)
    try:
        search.export(model)
    except NasflowError as error:
        if not is_custom:
            raise
        print(f"warning: the run has no model artifact: {error}")  # torch cannot export every network.
    _write_output(Path(metrics), json.dumps(values))
    outputs = json.loads(executor_input)["outputs"]
    artifacts = outputs["artifacts"]
    artifacts["metrics"]["artifacts"][0]["metadata"] = values
    _write_output(Path(outputs["outputFile"]), json.dumps({"artifacts": artifacts}))


def _write_output(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
