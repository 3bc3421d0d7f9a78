"""The pipeline tasks other than training: preparing, stepping and finishing a search."""

import re

from nasflow.engines.kubeflow.rounds import loop_round_count, why_too_large, with_strategies
from nasflow.errors import InputError, NasflowError
from nasflow.records.outputs import Status
from nasflow.search.controller import Controller
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.ledger import Owner
from nasflow.search.journal.tickets import Ticket
from nasflow.search.manifest import Manifest, Plan, read_manifest
from nasflow.search.setup.start import resume_stored_search, search_store, start_search
from nasflow.search.status import search_status
from nasflow.spec.loading import PRESETS, load_spec, parse_spec
from nasflow.spec.model import Spec
from nasflow.spec.tracking import Tracking
from nasflow.store import open_store
from nasflow.store.base import Store
from nasflow.tracking.launch import require_extras, tracked
from nasflow.tracking.pods import pod_tracking, store_tracking


def prepare_search(spec: str, store: str, strategies: list[str] | None, on_gpu: bool) -> tuple[Manifest, Journal]:
    """Start or resume the search given by a run's `spec` parameter.

    `strategies` is None for the asynchronous pipeline, which runs whichever strategies the spec lists.
    """
    # `submit` passes ADDRESS@EPOCH. The epoch of its claim lets this task detect a `cancel` that came in between.
    if stored := re.fullmatch(r"(\w+://.+?)(?:@(\d{6}-[0-9a-f]{8}))?", spec.strip()):
        search = open_store(stored[1])
        if strategies:
            _refuse_if_too_large(read_manifest(search), search)
        return resume_stored_search(search, Owner(engine="kfp", run=stored[2]))
    loaded = load_spec(spec.strip()) if spec.strip() in PRESETS else _pasted_spec(spec)
    require_extras(loaded.tracking)
    search = search_store(store, loaded.name)
    if strategies:
        loaded = with_strategies(loaded, strategies)
        _refuse_if_too_large(Plan(spec=loaded, genotype=loaded.genotype), search)
    manifest, journal = start_search(search, loaded, None, Owner(engine="kfp"), on_gpu)
    store_tracking(search, manifest, loaded.tracking)
    return manifest, journal


def take_step(search: str, claim: str, tracks: bool = False) -> tuple[Manifest, Journal, list[Ticket]]:
    """Take one controller step, and return the manifest, the journal and the tickets that the step issued.

    With `tracks`, the results so far are also sent to the search's trackers.
    """
    store = open_store(search, is_known=True)
    manifest, journal = read_manifest(store), Journal(store)
    if journal.ledger.ending:  # The search ended in an earlier round, so skip building the strategies.
        return manifest, journal, []
    journal.check_run(claim)
    # The first step has no results to send, and its timings need an idle machine.
    tracking = pod_tracking(store, manifest) if tracks and journal.ledger.trials else Tracking()
    with tracked(store, tracking):
        return manifest, journal, Controller(manifest, journal).step()


def finish_search(search: str, claim: str) -> Status:
    """Collect the last results and return the status. Fail if the search still has trials to run."""
    manifest, journal, tickets = take_step(search, claim)
    if tickets:
        errors = [result.error for result in journal.ledger.results.values() if result.error]
        failures = f" ({len(errors):,} trials failed, the last with: {errors[-1]})" if errors else ""
        cause = "ran out of rounds or lost its pods"
        raise NasflowError(f"the pipeline {cause} before {search} finished{failures}; resubmit to continue")
    return search_status(manifest, journal)


def run_metrics(status: Status) -> dict[str, float]:
    """Return the contents of a finished run's `metrics` artifact."""
    winner, name = status["winner"], status["metric"]
    assert winner
    values = {
        f"validation_{name}": winner["validation"],
        f"test_{name}": winner["test"],
        "params": winner["params"],
        "trials": status["trials"]["done"],
        "device_hours": status["train_seconds"] / 3600,
    }
    return {key: value for key, value in values.items() if value is not None}


def _pasted_spec(text: str) -> Spec:
    """Parse a spec that was typed into KFP's UI, and explain the UI's loss of line breaks if parsing fails."""
    try:
        return parse_spec(text.encode())
    except InputError as error:
        if "\n" in text.strip() or text.lstrip().startswith("{"):
            raise
        advice = "The UI's field drops line breaks, so give a preset's name or write {name: a, data: {source: digits}}"
        raise InputError(f"{error}. {advice}") from None


def _refuse_if_too_large(plan: Plan, search: Store) -> None:
    ledger = Journal(search).ledger
    ledger.ending = None  # An ended search may be reopened, after a failure or with a larger budget.
    if reason := why_too_large(plan, ledger, loop_round_count(plan, ledger)):
        raise InputError(f"{reason}; use the pipeline nasflow-async, which has no such limit")
