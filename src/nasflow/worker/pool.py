"""A pool of long-lived worker processes."""

import subprocess
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from math import ceil
from queue import Empty, SimpleQueue
from typing import Self

from nasflow.common.devices import usable_cores, visible_gpus
from nasflow.common.sigterm import Terminated
from nasflow.errors import NasflowError
from nasflow.records.curve import CurvePoint
from nasflow.search.journal.tickets import Ticket
from nasflow.search.manifest import Plan
from nasflow.search.recovery.retries import AttemptOutcome
from nasflow.search.stages.sequence import planned_by_stage
from nasflow.spec.budget import Budget
from nasflow.worker.pool_member import MAX_KILLS, Job, Message, WorkerProcess

TICK_SECONDS = 0.5  # the longest that the pool waits for a message before it checks for hung workers
# When the pool stops, its workers get this long to save a checkpoint before they are killed.
SAVING_SECONDS = 4
SAVING_SECONDS_ON_SIGTERM = 25  # Kubernetes and most clouds allow 30 s between SIGTERM and SIGKILL
# Every attempt that ends normally gets this outcome. Its reason is shown only if the result is then missing.
ENDED_NORMALLY = AttemptOutcome(reason="its process left no readable result")


class Pool:
    """A fixed number of worker processes and a queue of jobs for them.

    A process that dies or hangs is replaced, and only the jobs that it was running are lost.
    """

    def __init__(self, location: str, size: int, budget: Budget) -> None:
        self.location, self.hang_seconds = location, budget.hang_seconds
        self.inbox: SimpleQueue[tuple[WorkerProcess, Message]] = SimpleQueue()
        self.members = [WorkerProcess(location, slot, budget.per_process, self.inbox) for slot in range(size)]
        self.devices = max(1, len(visible_gpus()))
        self.waiting: deque[Job] = deque()
        self.events: deque[tuple[Ticket, CurvePoint | AttemptOutcome]] = deque()
        self.failed_starts = 0  # how many processes in a row have died before they were ready
        self.last_tick = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """Stop the workers, giving any that are training some time to save a checkpoint."""
        deadline = time.monotonic() + (SAVING_SECONDS_ON_SIGTERM if kind is Terminated else SAVING_SECONDS)
        try:
            for member in self.members:
                member.process.terminate()
            for member in self.members:
                with suppress(subprocess.TimeoutExpired):
                    member.process.wait(max(0, deadline - time.monotonic()))
        finally:
            for member in self.members:
                member.reap()

    @property
    def is_busy(self) -> bool:
        return bool(self.waiting or self.events) or any(member.jobs for member in self.members)

    def add(self, ticket: Ticket, threads: int, is_alone: bool = False) -> None:
        self.waiting.append(Job(ticket=str(ticket), threads=threads, is_alone=is_alone))

    def next_event(self, check: Callable[[], None] = lambda: None) -> tuple[Ticket, CurvePoint | AttemptOutcome]:
        """Run the queued jobs until one of them has an event, and return the job's ticket with the event.

        A job gives a `CurvePoint` for each epoch. Its last event is its `AttemptOutcome`; any result is in the
        store. `check` is called on every tick, and may raise to stop the wait.
        """
        while not self.events:
            check()
            while self.waiting and (free := [each for each in self.members if self._may_begin(self.waiting[0], each)]):
                min(free, key=lambda member: len(member.jobs)).begin(self.waiting.popleft())
            self._kill_hung_workers()
            with suppress(Empty):
                self._handle_message(*self.inbox.get(timeout=TICK_SECONDS))
        return self.events.popleft()

    def _may_begin(self, job: Job, member: WorkerProcess) -> bool:
        """Check whether a worker has room for a job, and its GPU does too. Slots take the GPUs in turn."""
        neighbours = self.members[member.slot % self.devices :: self.devices]
        running = [each for neighbour in neighbours for each in neighbour.jobs.values()]
        return member.has_room_for(job) and (not running or all(each.shares_device for each in (job, *running)))

    def _handle_message(self, member: WorkerProcess, message: Message) -> None:
        match message.kind:
            case "error":
                raise NasflowError(message.error)
            case "ready":
                member.is_ready, self.failed_starts = True, 0
            case "computing":
                member.silence = 0
                member.computing.add(message.ticket)
            case "waiting":
                member.computing.discard(message.ticket)
            case "epoch" if message.ticket and message.point:
                self.events.append((Ticket.parse(message.ticket), message.point))
            case "done" if message.ticket:
                del member.jobs[message.ticket]
                member.computing.discard(message.ticket)
                self.events.append((Ticket.parse(message.ticket), ENDED_NORMALLY))
            case "crowded" if message.ticket:
                member.computing.discard(message.ticket)
                self.waiting.appendleft(member.jobs.pop(message.ticket).model_copy(update={"shares_device": False}))
            case "died":
                loss = self._replace(member)
                self.events.extend((Ticket.parse(ticket), loss) for ticket in member.jobs)

    def _kill_hung_workers(self) -> None:
        # Count at most one tick. A longer gap means that the pool itself was suspended or waited for the store.
        elapsed, self.last_tick = min(time.monotonic() - self.last_tick, TICK_SECONDS), time.monotonic()
        for member in self.members:
            if member.computing and not member.hung_for:
                member.silence += elapsed
                if member.silence > self.hang_seconds:
                    member.end_as_hung(self.hang_seconds)

    def _replace(self, member: WorkerProcess) -> AttemptOutcome:
        """Start a new process in a dead worker's slot, and return why that worker died."""
        loss = member.loss()
        member.reap()
        if not member.is_ready:
            self.failed_starts += 1
        if self.failed_starts >= (loss.attempts or MAX_KILLS) * len(self.members) and not member.is_ready:
            raise NasflowError(f"the workers keep dying as they start: {loss.reason}; try a lower budget.parallel")
        self.members[member.slot] = WorkerProcess(self.location, member.slot, member.capacity, self.inbox)
        return loss


def pool_size(plan: Plan) -> int:
    """Return the number of local workers, limited by `budget.parallel`, the cores and the largest stage."""
    at_once = min(plan.spec.budget.parallel, max(planned_by_stage(plan).values()))
    size = min(ceil(at_once / plan.spec.budget.per_process), usable_cores())
    if gpus := plan.spec.space.gpus_for_each_trial:
        return max(1, min(size, len(visible_gpus()) // gpus))
    return size
