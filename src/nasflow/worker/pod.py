"""The work of a worker pod. Trials run in subprocesses, so that the pod can report why a trial crashed or hung."""

from collections.abc import Callable
from math import ceil

from nasflow.common.cpus import thread_count
from nasflow.records.curve import CurvePoint
from nasflow.records.trial import Result
from nasflow.search.journal.tickets import Bundle, Ticket, read_result
from nasflow.search.manifest import Manifest
from nasflow.search.retries import MAX_ATTEMPTS, LostAttempt, write_lost_attempt
from nasflow.store.base import Store
from nasflow.worker.pool import Pool


def train_bundle(
    store: Store, manifest: Manifest, bundle: Bundle, show: Callable[[Ticket, CurvePoint | Result | LostAttempt], None]
) -> None:
    """Train the pod's bundle of trials in parallel, and store the reason for each attempt that leaves no result."""
    size = ceil(len(bundle) / manifest.spec.budget.per_process)
    with Pool(store.location, size, manifest.spec.budget) as pool:
        for ticket in bundle:
            pool.add(ticket, thread_count(size))
        while pool.is_busy:
            ticket, event = pool.next_event()
            result = read_result(store, ticket) if isinstance(event, LostAttempt) else None
            if isinstance(event, LostAttempt) and not result:
                # Cap the trial's attempts, because each one uses a round of a Kubeflow pipeline, which has few to
                # spare.
                attempts = event.attempts and min(event.attempts, MAX_ATTEMPTS)
                write_lost_attempt(store, ticket, event.model_copy(update={"attempts": attempts}))
            show(ticket, result or event)
