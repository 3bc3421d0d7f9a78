"""The timing agent, which times a search's networks on the user's own device. It needs no torch."""

import sys
import time

from pydantic import BaseModel

from nasflow.errors import InputError
from nasflow.records.storage import read_record, write_record
from nasflow.runtimes import runtime_of
from nasflow.runtimes.base import Runtime
from nasflow.runtimes.requests import REFERENCE, request_key, timing_key, unanswered
from nasflow.runtimes.timing import time_model
from nasflow.search.journal.journal import Journal
from nasflow.search.manifest import MANIFEST
from nasflow.spec.budget import Latency
from nasflow.store.base import Store

POLL_SECONDS = 0.3
POLLS_PER_CHECK = 10  # The agent checks whether the search has ended once in this many idle polls.


class _TimedSpec(BaseModel):
    latency: Latency = Latency()


class _TimedSearch(BaseModel):
    """The part of a manifest that an agent reads. The rest may name a space that the device has not installed."""

    spec: _TimedSpec


def serve_timings(store: Store) -> None:
    """Answer the search's timing requests until the search has its winners. The search need not exist yet.

    The agent keeps no state, so it may be stopped and started at any time.
    """
    runtime, journal = runtime_of(_awaited_settings(store)), Journal(store)
    runtime.require()
    _say(f"timing the networks of {store.location} until it finishes")
    while not journal.ledger.winner:
        for _ in range(POLLS_PER_CHECK):
            for name in unanswered(store):
                _answer(store, name, runtime)
            time.sleep(POLL_SECONDS)
        journal.refresh()
    _say(f"{store.location} has finished")


def _awaited_settings(store: Store) -> Latency:
    if store.get(MANIFEST) is None:
        _say(f"there is no search at {store.location} yet; waiting for it to start")
    while not (search := read_record(store, MANIFEST, _TimedSearch)):
        time.sleep(POLL_SECONDS)
    if not search.spec.latency.agent:
        raise InputError(f"{store.location} uses no agent; start a search with --set latency.agent=true")
    return search.spec.latency


def _answer(store: Store, name: str, runtime: Runtime) -> None:
    if model := store.get(request_key(name)):  # Another agent may have answered first.
        timing = time_model(runtime, model, store.get(REFERENCE))
        write_record(store, timing_key(name), timing)
        _say(f"timed a network: {timing.ms:.3g} ms")


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
