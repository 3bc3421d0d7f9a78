"""The work of a child's pod."""

from collections.abc import Callable
from functools import partial

from nasflow.cpus import thread_count
from nasflow.engines.pool import Job, Pool
from nasflow.search.tickets import Bundle, Ticket
from nasflow.store.base import Store
from nasflow.trial import CurvePoint


def train_bundle(store: Store, bundle: Bundle, on_epoch: Callable[[Ticket, CurvePoint], None]) -> None:
    threads = thread_count(len(bundle))
    if len(bundle) == 1:
        from nasflow.engines.worker import Worker

        Worker(store).work(bundle[0], threads, partial(on_epoch, bundle[0]))
        return
    with Pool(store.location, len(bundle)) as pool:
        for ticket in bundle:
            pool.add(Job(ticket=str(ticket), threads=threads))
        while pool.waiting or pool.running:
            job, message = pool.next_message()
            if message.point:
                on_epoch(Ticket.parse(job.ticket), message.point)
