"""Cancelling a search on any engine. A cancelled search can be resumed."""

import time
from contextlib import suppress

import psutil

from nasflow.cluster.release import open_release
from nasflow.engines.kubeflow.client import Kfp
from nasflow.engines.kubeflow.run_pods import RunPods
from nasflow.engines.kubernetes.manifests import SearchJobs
from nasflow.errors import InputError, NasflowError, RefusedError
from nasflow.search.journal.heartbeat import read_heartbeat, stop_heartbeat
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.ledger import CANCELLED, Owner
from nasflow.search.manifest import read_manifest
from nasflow.searches.submission import Submission, read_submission
from nasflow.store import release_of
from nasflow.store.base import Store

STOP_SECONDS = 120  # Cancelling waits this long for a process or for pods to stop.


def cancel_search(store: Store, kfp: Kfp | None) -> bool:
    """Cancel a search and stop its workers. Return False if the search had already ended.

    The cancellation is written to the journal before any pod is stopped, so that no controller can start more work.
    """
    read_manifest(store)
    journal, submission = Journal(store), read_submission(store)
    owner, has_ended = journal.head.owner, bool(journal.ledger.ending)
    if not has_ended:
        # Any other process, such as a notebook's kernel, ends only its run, once it sees the new claim.
        if owner and owner.is_dedicated and journal.owner_is_alive():
            _stop_process(owner)
        journal.claim(Owner(engine=CANCELLED), evicts=True)
        if read_heartbeat(store):
            stop_heartbeat(store)
    was_local = owner and owner.engine == "local"
    if place := release_of(store.location):
        _delete_jobs(SearchJobs(*place))
    if submission and not has_ended and not was_local:
        try:
            _stop_submission(store, submission, kfp)
        except NasflowError as error:
            raise NasflowError(f"{store.location} is cancelled, but its pods may run on for a while: {error}") from None
    return not has_ended


def _stop_process(owner: Owner) -> None:
    with suppress(psutil.Error):
        psutil.Process(owner.pid).terminate()  # The process's workers end with it.
    deadline = time.monotonic() + STOP_SECONDS
    while owner.is_alive() and time.monotonic() < deadline:
        time.sleep(0.1)


def _stop_submission(store: Store, submission: Submission, kfp: Kfp | None) -> None:
    if submission.host and submission.run:
        try:
            # Credentials go only to a host that the user names, never to one read from the store.
            (kfp or Kfp(submission.host)).terminate(submission.run)
        except RefusedError as error:
            raise InputError(str(error) if kfp else f"{error}, and repeat with --host {submission.host}") from None
    if submission.release:
        release = open_release(submission.namespace, submission.release)
        if not release_of(store.location):
            _delete_jobs(SearchJobs(release, submission.address))
        if submission.run:
            _await_end(RunPods(release.cluster, submission.run))


def _await_end(pods: RunPods) -> None:
    deadline = time.monotonic() + STOP_SECONDS
    while pods.are_active():
        if time.monotonic() > deadline:
            raise NasflowError(f"KFP has not yet stopped every pod labelled {pods.selector}")
        time.sleep(1)


def _delete_jobs(jobs: SearchJobs) -> None:
    """Delete the search's Jobs, and wait until their pods are gone and the GPUs are free."""
    deadline = time.monotonic() + STOP_SECONDS
    while True:
        for job in [*jobs.find("controller"), *jobs.find()]:
            jobs.cluster.delete_job(job["metadata"]["name"])
        if not jobs.cluster.find("pod", label_selector=jobs.selector(), limit=1):
            return
        if time.monotonic() > deadline:
            raise NasflowError(f"some pods labelled {jobs.selector()} are still there; their nodes may be unreachable")
        time.sleep(1)
