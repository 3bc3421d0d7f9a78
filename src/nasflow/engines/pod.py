"""The work of a child's pod. It trains in other processes, so that it can say why one crashed or hung."""

from collections.abc import Callable
from dataclasses import replace

from nasflow.cpus import thread_count
from nasflow.curve import CurvePoint
from nasflow.engines.pool import Pool
from nasflow.search.losses import MAX_ATTEMPTS, Loss, write_loss
from nasflow.search.records import Manifest
from nasflow.search.tickets import Bundle, Ticket, read_result
from nasflow.store.base import Store
from nasflow.trial import Result


def train_bundle(
    store: Store, manifest: Manifest, bundle: Bundle, show: Callable[[Ticket, CurvePoint | Result | Loss], None]
) -> None:
    with Pool(store.location, len(bundle), manifest.spec.budget.hang_seconds) as pool:
        for ticket in bundle:
            pool.add(ticket, thread_count(len(bundle)))
        while pool.is_busy:
            ticket, event = pool.next_event()
            result = read_result(store, ticket) if isinstance(event, Loss) else None
            if isinstance(event, Loss) and not result:
                # In a pipeline each attempt takes a round, and there are few to spare.
                write_loss(store, ticket, replace(event, attempts=event.attempts and min(event.attempts, MAX_ATTEMPTS)))
            show(ticket, result or event)
