"""Turning tickets into results, in a process of the pool."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from functools import cache
from threading import Event

from nasflow.common.sigterm import Terminated, sigterm_held
from nasflow.errors import NasflowError
from nasflow.records.curve import CurvePoint
from nasflow.records.trial import Result
from nasflow.search.journal.tickets import Ticket, read_result, read_trial, write_result
from nasflow.search.manifest import read_manifest
from nasflow.search.weights import TENSORS, checkpoint_key, checkpoint_keys
from nasflow.store.base import Store
from nasflow.training.hooks import CheckpointHooks
from nasflow.worker.evaluator import EVALUATORS, Attempt, Evaluator, Pulse, WorkerContext
from nasflow.worker.publisher import Publisher

log = logging.getLogger(__name__)

# The interval between checkpoints grows to this many times the last save's duration, so that saving costs about 2%.
TRAINING_PER_SAVING = 50
# The interval never exceeds this many times the configured one, since a save may be slow only because of an outage.
MAX_INTERVAL_FACTOR = 10


class StoreCheckpoints(CheckpointHooks):
    """Checkpoint hooks that keep one attempt's checkpoints in the store and report liveness to the pool."""

    def __init__(
        self, store: Store, ticket: Ticket, seconds: float, terminated: Event, on_pulse: Pulse, file_type: str = TENSORS
    ) -> None:
        self.store, self.seconds, self.terminated, self.on_pulse = store, seconds, terminated, on_pulse
        self.key, self.stored = checkpoint_key(*ticket, file_type), checkpoint_keys(store, ticket.id)
        self.due = time.monotonic() + seconds

    def earlier(self) -> Iterator[bytes]:
        for key in reversed(self.stored):
            self.on_pulse(False)
            yield self.store.get(key) or b""

    def pulse(self) -> None:
        self.on_pulse(True)

    def pause(self) -> None:
        self.on_pulse(False)

    def is_due(self) -> bool:
        return self.terminated.is_set() or time.monotonic() >= self.due

    def is_ending(self) -> bool:
        return self.terminated.is_set()

    def keep(self, checkpoint: bytes) -> None:
        """Store a checkpoint, delete older ones and schedule the next. Raise `Terminated` if SIGTERM has arrived."""
        self.on_pulse(False)
        started = time.monotonic()
        try:
            self.store.put(self.key, checkpoint)
            self.clear([key for key in self.stored if key < self.key])
            self.stored = [self.key]
        except NasflowError as error:
            log.warning("warning: training on without a checkpoint: %s", error)
        affordable_interval = TRAINING_PER_SAVING * (time.monotonic() - started)
        self.due = time.monotonic() + min(max(self.seconds, affordable_interval), MAX_INTERVAL_FACTOR * self.seconds)
        if self.terminated.is_set():
            raise Terminated

    def clear(self, keys: list[str]) -> None:
        """Delete these checkpoints, ignoring store errors."""
        with suppress(NasflowError):  # the controller deletes leftover checkpoints
            for key in keys:
                self.store.delete(key)


class Worker:
    """Evaluates a search's tickets, and writes their results to the store."""

    def __init__(
        self, store: Store, slot: int = 0, on_pulse: Pulse = lambda _: None, owns_process: bool = False
    ) -> None:
        self.store, self.on_pulse, self.manifest = store, on_pulse, read_manifest(store)
        context = WorkerContext(self.manifest, store, slot, on_pulse)
        self.evaluator: Callable[[str], Evaluator] = cache(lambda name: EVALUATORS[name](context))
        first = self.manifest.spec.space.evaluator("search" if self.manifest.strategies else "final")
        if owns_process:
            EVALUATORS[first].prepare_process()
        # Create the evaluator early, so that a fault in the device or the data is not blamed on the first trial.
        self.evaluator(first)

    def work(
        self,
        ticket: Ticket,
        threads: int,
        on_epoch: Callable[[CurvePoint], None],
        shared_sigterm: Event | None = None,
        shares_device: bool = False,
    ) -> Result:
        """Evaluate the ticket's trial and store the result, or return the result that is already stored.

        Threads that work side by side pass `shared_sigterm`, which the main thread sets when SIGTERM arrives.
        """
        if result := read_result(self.store, ticket):  # Kubernetes may rerun a pod whose trial has finished
            return result
        spec, trial, started = self.manifest.spec, read_trial(self.store, ticket), time.time()
        evaluator = self.evaluator(spec.space.evaluator(trial.stage))
        publisher = Publisher(self.store, ticket)

        def report_epoch(point: CurvePoint) -> None:
            publisher.add(point)
            on_epoch(point)

        with nullcontext(shared_sigterm) if shared_sigterm else sigterm_held(interrupt=False) as terminated:
            hooks = StoreCheckpoints(
                self.store, ticket, spec.budget.checkpoint_seconds, terminated, self.on_pulse, evaluator.file_type
            )
            with publisher:
                attempt = Attempt(threads, report_epoch, hooks, ticket.attempt, publisher.follow_log, shares_device)
                with evaluator.sharing_process() if shared_sigterm else nullcontext():
                    result, weights = evaluator.evaluate(trial, attempt)
                result.started, result.ended = started, time.time()
                self.on_pulse(False)
            if not result.log:
                publisher.keep_log()
            write_result(self.store, ticket, result, weights, evaluator.file_type)
            hooks.clear(hooks.stored)
        return result
