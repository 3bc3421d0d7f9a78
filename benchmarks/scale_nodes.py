"""Simulated nodes for benchmarks/scale.py: each child's pod is marked running, and later gets a made-up result."""

import heapq
import json
import time
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from queue import Empty, SimpleQueue
from threading import Event, Thread

from nasflow.cluster.api import Cluster
from nasflow.common.seeding import random_stream
from nasflow.records.curve import Curve, CurvePoint
from nasflow.records.trial import Result, Trial
from nasflow.search.journal.journal import read_entry
from nasflow.search.journal.ledger import Issued
from nasflow.search.journal.tickets import Ticket, write_result
from nasflow.store.base import Store

SPREAD = 0.3  # the standard deviation of the logarithm of a training's length


class SimulatedNodes:
    def __init__(self, cluster: Cluster, store: Store, selector: str, seconds: float) -> None:
        self.cluster = cluster
        self.store = store
        self.selector = selector
        self.seconds = seconds
        self.arrivals: SimpleQueue[tuple[str, Ticket]] = SimpleQueue()
        self.in_flight: list[int] = []  # the number of children in flight when each child ends
        self.stopped = Event()
        self._trials = lru_cache(maxsize=4096)(self._issued_by)

    def run(self) -> None:
        Thread(target=self._watch, daemon=True).start()
        due: list[tuple[float, str, Ticket]] = []
        with ThreadPoolExecutor(4) as threads:
            while not self.stopped.is_set():
                try:
                    name, ticket = self.arrivals.get(timeout=0.005)
                    length = self.seconds * random_stream("length", ticket.id).lognormal(0, SPREAD)
                    heapq.heappush(due, (time.monotonic() + length, name, ticket))
                    threads.submit(self._set_phase, name, "Running")
                except Empty:
                    pass
                while due and due[0][0] < time.monotonic():
                    self.in_flight.append(len(due))
                    threads.submit(self._finish, *heapq.heappop(due)[1:])

    def _watch(self) -> None:
        seen = set()
        while True:
            for line in self.cluster.core.list_namespaced_pod(
                self.cluster.namespace,
                label_selector=self.selector,
                field_selector="status.phase=Pending",
                watch=True,
                _preload_content=False,
            ):
                event = json.loads(line)
                if event["type"] == "ADDED" and (name := event["object"]["metadata"]["name"]) not in seen:
                    seen.add(name)
                    self.arrivals.put((name, Ticket.parse(event["object"]["spec"]["containers"][0]["args"][-1])))

    def _finish(self, name: str, ticket: Ticket) -> None:
        write_result(self.store, ticket, made_up_result(self._trials(ticket.attempt)[ticket.id]))
        self._set_phase(name, "Succeeded")

    def _issued_by(self, attempt: str) -> dict[int, Trial]:
        entry = read_entry(self.store, attempt)
        assert entry
        return {event.trial.id: event.trial for event in entry.events if isinstance(event, Issued)}

    def _set_phase(self, name: str, phase: str) -> None:
        status = {"phase": phase, "conditions": [{"type": "Ready", "status": str(phase == "Running")}]}
        patch = self.cluster.core.patch_namespaced_pod_status
        patch(name, self.cluster.namespace, {"status": status}, _preload_content=False).read()


def made_up_result(trial: Trial) -> Result:
    """Return a synthetic result as large as a real result, with a point for each epoch."""
    rng = random_stream(trial.seed, str(trial.training))
    curve = [
        CurvePoint(epoch=n + 1, loss=rng.random(), validation=rng.random()) for n in range(trial.training["epochs"])
    ]
    score = float(rng.uniform(0.6, 0.9))
    return Result(state="succeeded", score=score, test=score, params=1, train_seconds=1, curve=Curve().extended(*curve))
