"""Polling a search's status, and asking the cluster whether the controller is waiting to start or has died."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from nasflow.errors import InputError, NasflowError
from nasflow.records.outputs import Status
from nasflow.search.journal.journal import Journal, current_epoch
from nasflow.search.manifest import read_manifest
from nasflow.search.status import search_status
from nasflow.searches.submission import Submission, read_submission
from nasflow.store import release_of
from nasflow.store.base import Store

if TYPE_CHECKING:
    from nasflow.engines.kubeflow.client import Kfp

POLL_SECONDS = 3
OUTAGE_SECONDS = 300  # Polling gives up after failing for this long.


def statuses(store: Store, kfp: "Kfp | None" = None) -> Iterator[Status]:
    """Yield the search's status at once, and then every few seconds for as long as the search runs."""
    manifest, journal = read_manifest(store), Journal(store)
    submission, last_answered = read_submission(store), None
    while True:
        try:
            # Ask the cluster before the store, so that a controller that finishes in between is not reported dead.
            death, waiting = _diagnose_controller(store, submission, kfp) if submission else (None, [])
            if current_epoch(store) != journal.head.epoch:
                manifest, journal, submission = read_manifest(store), Journal(store), read_submission(store)
                continue
            journal.catch_up()
            report = search_status(manifest, journal)
        except NasflowError as error:
            if (
                last_answered is None
                or isinstance(error, InputError)
                or time.monotonic() - last_answered > OUTAGE_SECONDS
            ):
                raise
            time.sleep(POLL_SECONDS)
            continue
        if report["state"] in ("running", "interrupted") and submission and submission.claim == journal.head.run:
            if death:
                report |= {"state": "interrupted", "waiting": [], "error": death}
            elif waiting:
                report |= {"state": "running", "waiting": waiting}
        yield report
        if report["state"] != "running":
            return
        last_answered = time.monotonic()
        time.sleep(POLL_SECONDS)


def _diagnose_controller(store: Store, submission: Submission, kfp: "Kfp | None") -> tuple[str | None, list[str]]:
    """Return why the controller died, or None, and the reasons why it is waiting.

    Without a KFP client or a k8s:// store address, a dead or waiting controller may go unnoticed.
    """
    death = None
    if submission.run and kfp and (ending := kfp.final_state(submission.run)):
        death = f"the pipeline's run ended as {ending}: {kfp.page(submission.run)}"
    if not (place := release_of(store.location)):
        return death, []
    from nasflow.engines.kubeflow.run_pods import RunPods
    from nasflow.engines.kubernetes import diagnosis
    from nasflow.engines.kubernetes.manifests import SearchJobs

    jobs = SearchJobs(*place)
    if submission.run:
        pods = RunPods(jobs.cluster, submission.run)
        if death:
            return death + "".join(f" (a task said: {error})" for error in pods.errors()), []
        return None, [obstacle.reason for obstacle in pods.obstacles()]
    name = jobs.controller_name(submission.claim)
    if not (job := jobs.cluster.read("job", name)):
        return "the controller's Job is gone", []
    if diagnosis.outcome(job):
        return f"the controller stopped: {diagnosis.failure(jobs.cluster, name).loss.reason}", []
    waiting = [obstacle.reason for obstacle in diagnosis.obstacles(jobs.cluster, f"job-name={name}", [job])]
    if not waiting and not diagnosis.is_running(job):
        cause = job["status"].get("failed") and diagnosis.failure(jobs.cluster, name).loss.reason
        waiting = [f"restarting after: {cause}" if cause else "starting"]
    return None, [f"the controller: {reason}" for reason in waiting]
