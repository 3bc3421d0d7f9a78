"""Running a search's trials as Jobs: creating the Jobs, detecting when they end, and deleting them."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty
from typing import TypeVar

from nasflow.cluster.api import ClusterError, Object
from nasflow.engines.kubernetes import diagnosis
from nasflow.engines.kubernetes.diagnosis import Failure, Obstacle
from nasflow.engines.kubernetes.faults import Faults
from nasflow.engines.kubernetes.manifests import TICKET_ANNOTATION, SearchJobs
from nasflow.engines.kubernetes.watch import Changed, Listed, Update, watch_jobs
from nasflow.errors import InputError, RefusedError
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.tickets import Bundle, Ticket, bundled
from nasflow.search.recovery.retries import AttemptOutcome

CHECK_SECONDS = 5  # The cluster is asked this often why Jobs are not running.
# Every Job that succeeds is given this reason. The controller uses the reason only if it finds no result.
NO_RESULT = Failure(AttemptOutcome(reason="its pod succeeded, but left no readable result"))
DELETED = Failure(AttemptOutcome(reason="its Job was deleted", attempts=None))

T = TypeVar("T")


@dataclass
class WorkerJob:
    """The controller's record of one worker Job."""

    bundle: Bundle
    created: float  # `created` and `running_since` are times on the monotonic clock.
    running_since: float | None = None
    job: Object | None = None  # This is the Job as the watch last reported it.
    deleted: bool = False

    @property
    def seconds_run(self) -> float:
        return 0 if self.running_since is None else time.monotonic() - self.running_since


class JobWorkers:
    """Workers that run each bundle of trials as a Kubernetes Job."""

    def __init__(
        self, jobs: SearchJobs, journal: Journal, changes: Object, per_pod: int, report: Callable[[list[str]], None]
    ) -> None:
        """Adopt the Jobs whose attempts the ledger still awaits, and start watching the search's Jobs.

        `report` is called every few seconds with the reasons why children are waiting.
        """
        self.jobs = jobs
        self.cluster = jobs.cluster
        self.journal = journal
        self.changes = changes
        self.per_pod = per_pod
        self.report = report
        self.children: dict[str, WorkerJob] = {}  # The keys are Job names.
        self.unbundled: list[Ticket] = []  # These tickets have not been grouped into pods yet.
        self.uncreated: deque[Bundle] = deque()  # These bundles have no Job yet.
        self.ended: set[str] = set()
        self.jobs_to_delete: set[str] = set()
        self.refusal: Obstacle | None = None  # While this is set, no Job is created.
        self.faults = Faults(jobs.seconds.starting)
        self.next_check = 0.0
        for job in self._retry_on_outage(lambda: jobs.find("worker")):
            awaited = journal.ledger.attempts
            # Only the latest attempt of a trial is adopted.
            tickets = (ticket for ticket in _bundle_of(job) if ticket.attempt in awaited.get(ticket.id, [])[-1:])
            if bundle := Bundle(tickets):
                self.children[job["metadata"]["name"]] = WorkerJob(bundle, time.monotonic())
        self.updates = watch_jobs(self.cluster, jobs.selector("worker"))

    @property
    def adopted(self) -> list[int]:
        """The ids of the trials that have a Job. Before the first step, these come from an earlier controller."""
        return [ticket.id for child in self.children.values() for ticket in child.bundle]

    def start(self, ticket: Ticket) -> None:
        """Queue a ticket. The next `wait` bundles the queued tickets and creates their Jobs."""
        self.unbundled.append(ticket)

    def wait(self) -> dict[int, AttemptOutcome]:
        self.uncreated += bundled(self.unbundled, self.per_pod, self.journal.ledger)
        self.unbundled = []
        while not (losses := self._retry_on_outage(self._poll)):
            pass
        return losses

    def _retry_on_outage(self, action: Callable[[], T]) -> T:
        """Retry `action` until the API server answers.

        The children keep training during an outage, so each retry calls `report`, which keeps the heartbeat going.
        """
        while True:
            try:
                return action()
            except (ClusterError, RefusedError) as error:
                self.report([str(error)])
                if isinstance(error, RefusedError):  # A starting API server may refuse valid requests.
                    self.faults.note(str(error), self._longest_run())
                time.sleep(1)

    def _poll(self) -> dict[int, AttemptOutcome]:
        self._create_and_delete()
        self._receive_updates()
        if time.monotonic() >= self.next_check:
            self._check_obstacles()
        return self._collect_ended()

    def _create_and_delete(self) -> None:
        # Deleting first makes room under a quota on Jobs.
        for name in sorted(self.jobs_to_delete):
            self.cluster.delete_job(name)
            self.jobs_to_delete.remove(name)
            self.refusal = None
        while self.uncreated and not self.refusal:
            try:
                self.cluster.create_job(self.jobs.child(self.uncreated[0], self.changes))
            except RefusedError as error:
                self.refusal = diagnosis.refusal(str(error))
            except ClusterError as error:  # A webhook may be down. Go on, so that ended Jobs are collected.
                self.refusal = Obstacle(str(error), is_fault=False)
            else:
                bundle = self.uncreated.popleft()
                self.children[self.jobs.child_name(bundle[0])] = WorkerJob(bundle, time.monotonic())

    def _receive_updates(self) -> None:
        with suppress(Empty):
            self._apply(self.updates.get(timeout=0 if self.ended else max(0, self.next_check - time.monotonic())))
            while True:
                self._apply(self.updates.get_nowait())

    def _apply(self, update: Update) -> None:
        if isinstance(update, Changed):
            self._update_child(update.job, update.deleted)
        elif isinstance(update, Listed):
            for job in update.jobs:
                self._update_child(job, deleted=False)
            for name in self.children.keys() - {job["metadata"]["name"] for job in update.jobs}:
                if self.children[name].created < update.at:
                    self.children[name].deleted = True
                    self.ended.add(name)
        else:
            raise update

    def _update_child(self, job: Object, deleted: bool) -> None:
        name = job["metadata"]["name"]
        if not (child := self.children.get(name)):
            # Delete only the Jobs of an earlier owner of the search. A later owner still needs its Jobs.
            if not deleted and any(ticket.attempt < self.journal.head.epoch for ticket in _bundle_of(job)):
                self.jobs_to_delete.add(name)
            return
        child.job, child.deleted = job, deleted or "deletionTimestamp" in job["metadata"]
        if diagnosis.is_running(job):
            child.running_since = child.running_since or time.monotonic()
        if child.deleted or diagnosis.outcome(job):
            self.ended.add(name)

    def _collect_ended(self) -> dict[int, AttemptOutcome]:
        """Queue the ended Jobs for deletion, and return the reason why each of their trials' attempts ended."""
        failures = {name: self._explain(name) for name in self.ended}
        if NO_RESULT in failures.values():  # A pod has succeeded, so the cluster works.
            self.faults.clear()
        for name, failure in failures.items():
            if failure.is_fault:
                child = self.children[name]
                self.faults.record_wasted_training(failure.loss.reason, child.bundle[0].id, child.seconds_run)
                self.faults.note(failure.loss.reason, self._longest_run())
        self.jobs_to_delete |= self.ended
        self.ended = set()
        return {
            ticket.id: failure.loss for name, failure in failures.items() for ticket in self.children.pop(name).bundle
        }

    def _explain(self, name: str) -> Failure:
        child = self.children[name]
        if child.job and diagnosis.outcome(child.job) == "succeeded":
            return NO_RESULT
        return DELETED if child.deleted else diagnosis.failure(self.cluster, name)

    def _check_obstacles(self) -> None:
        self.next_check = time.monotonic() + CHECK_SECONDS
        seen = [child.job for child in self.children.values() if child.job]
        obstacles = diagnosis.obstacles(self.cluster, self.jobs.selector("worker"), seen)
        obstacles += [self.refusal] if self.refusal else []
        self.refusal = None
        self.report(list(dict.fromkeys([*(obstacle.reason for obstacle in obstacles), *self.faults.recent()])))
        for obstacle in obstacles:
            if obstacle.is_fault:
                self.faults.note(obstacle.reason, self._longest_run())

    def _longest_run(self) -> float:
        return max((child.seconds_run for child in self.children.values()), default=0)


def _bundle_of(job: Object) -> Bundle:
    try:
        return Bundle.parse(job["metadata"].get("annotations", {}).get(TICKET_ANNOTATION, ""))
    except InputError:
        return Bundle()
