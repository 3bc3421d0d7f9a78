"""The work of a worker pod. Trials run in subprocesses, so that the pod can report why a trial crashed or hung."""

import logging
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from math import ceil
from threading import Thread

from nasflow.common.devices import thread_count
from nasflow.errors import NasflowError
from nasflow.records.curve import CurvePoint
from nasflow.records.trial import Result
from nasflow.search.journal.heartbeat import read_heartbeat
from nasflow.search.journal.tickets import Bundle, Ticket, read_result
from nasflow.search.manifest import Manifest
from nasflow.search.recovery.retries import MAX_ATTEMPTS, AttemptOutcome, write_outcome
from nasflow.store.base import Store
from nasflow.worker.pool import Pool

log = logging.getLogger(__name__)

CHECK_SECONDS = 60


def end_when_orphaned(store: Store, seconds: int) -> None:
    """Start a thread that sends this process SIGTERM once the search's heartbeat is older than `seconds`."""

    def watch() -> None:
        latest = time.time()
        while True:
            with suppress(NasflowError):
                if heartbeat := read_heartbeat(store):
                    latest = heartbeat.time
            if time.time() - latest > seconds:
                log.warning("the search is cancelled, or its controller has been silent for %s s", seconds)
                os.kill(os.getpid(), signal.SIGTERM)
                return
            time.sleep(min(CHECK_SECONDS, seconds / 4))

    Thread(target=watch, daemon=True).start()


def train_bundle(
    store: Store,
    manifest: Manifest,
    bundle: Bundle,
    show: Callable[[Ticket, CurvePoint | Result | AttemptOutcome], None],
) -> None:
    """Train the pod's bundle of trials in parallel, and store the reason for each attempt that leaves no result."""
    size = ceil(len(bundle) / manifest.spec.budget.per_process)
    with Pool(store.location, size, manifest.spec.budget) as pool:
        for ticket in bundle:
            pool.add(ticket, thread_count(size))
        while pool.is_busy:
            ticket, event = pool.next_event()
            result = read_result(store, ticket) if isinstance(event, AttemptOutcome) else None
            if isinstance(event, AttemptOutcome) and not result:
                # Cap the trial's attempts, because each one uses a round of a Kubeflow pipeline, which has few to
                # spare.
                attempts = event.attempts and min(event.attempts, MAX_ATTEMPTS)
                write_outcome(store, ticket, event.model_copy(update={"attempts": attempts}))
            show(ticket, result or event)
