"""A whole search on this machine."""

from typing import Protocol

from nasflow.cpus import thread_count, usable_cores
from nasflow.engines.pool import Job, Pool
from nasflow.search.controller import Controller
from nasflow.search.journal import Journal
from nasflow.search.records import Manifest
from nasflow.trial import CurvePoint, Result, Trial


class Observer(Protocol):
    def stepped(self) -> None: ...

    def epoch(self, trial: Trial, point: CurvePoint) -> None: ...

    def finished(self, trial: Trial, result: Result) -> None: ...

    def lost(self, trial: Trial, reason: str) -> None: ...


def run_locally(manifest: Manifest, journal: Journal, observer: Observer) -> None:
    if journal.ledger.ending:
        return
    workers = min(manifest.spec.budget.parallel, usable_cores(), max(manifest.planned.values()))
    # The count depends on the stage alone, never on how full a round is, since it affects the score.
    threads = dict.fromkeys(["search", "grid"], thread_count(workers)) | {"final": thread_count()}
    with Pool(journal.store.location, workers) as pool:
        controller = Controller(manifest, journal)
        while True:
            tickets = controller.step()
            observer.stepped()
            if not tickets:
                return
            trials = {str(ticket): journal.ledger.trials[ticket.id] for ticket in tickets}
            jobs = [Job(ticket=ticket, threads=threads[trial.stage]) for ticket, trial in trials.items()]
            for job, message in pool.run(jobs):
                if message.point:
                    observer.epoch(trials[job.ticket], message.point)
                elif message.result:
                    observer.finished(trials[job.ticket], message.result)
                else:
                    observer.lost(trials[job.ticket], message.error or "")
