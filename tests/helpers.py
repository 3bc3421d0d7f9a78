import json
import struct
import subprocess
import sys
from pathlib import Path
from threading import Thread
from typing import Any

import numpy as np
import pytest
from pydantic import TypeAdapter
from typer.testing import CliRunner

from nasflow.cli import app
from nasflow.common.seeding import random_stream
from nasflow.records.outputs import Description, Label, Status, TextScore, TrialRow
from nasflow.records.trial import Result
from nasflow.search.controller import Controller
from nasflow.search.journal.journal import Journal, read_entry
from nasflow.search.journal.ledger import Accepted, Owner, Told
from nasflow.search.journal.tickets import read_trial, write_result
from nasflow.search.setup.start import start_search
from nasflow.spec.loading import validate_spec
from nasflow.store import open_store
from nasflow.worker.worker import Worker

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "nasflow"]
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
JSON_MODELS = {
    "status": Status,
    "trials": list[TrialRow],
    "describe": Description,
    "predict": list[Label] | list[TextScore],
}

# A real search that takes seconds.
TINY = """---
name: tiny
data: {source: digits}
space: {kind: genetic, nodes: [2, 3]}
strategies: [{kind: rl, batch: 2}, {kind: ga, population: 2}, {kind: random}]
budget: {children: 3, parallel: 2}
training: {epochs: 1, limit: 512}
grid: {lr: [0.03, 0.06]}
final: {epochs: 3}
seed: 3
"""


def nasflow(*arguments, code=0, timeout=300, **options):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=timeout, **options)
    assert done.returncode == code, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def nasflow_json(*arguments):
    is_local = arguments[0] in ("status", "trials", "describe") and "k8s://" not in str(arguments[1])
    printed = command(*arguments, "--json") if is_local else nasflow(*arguments, "--json").stdout
    return checked(json.loads(printed), JSON_MODELS.get(arguments[0], Any))


def checked(value, model):
    """The value, once it is known to have exactly the keys of its typed model."""
    TypeAdapter(model).validate_python(value, extra="forbid")
    return value


def command(*arguments):
    """In this process, which is seconds quicker. Its errors are raised."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def stored(location, files):
    for name, content in files.items():
        if content is not None:
            open_store(str(location)).put(name, content.encode() if isinstance(content, str) else content)
    return str(location)


def outcomes(search):
    """A search's trials, without what depends on timing."""
    return [row | {"train_seconds": None} for row in nasflow_json("trials", search)]


def make_spec(**keys):
    return validate_spec({"name": "test", "data": {"source": "digits"}} | keys)


def assert_counted_once(store, trials):
    attempts = [key.removeprefix("journal/").removesuffix(".json") for key in store.keys("journal")]
    events = [event for attempt in attempts for event in read_entry(store, attempt).events]
    for kind in (Accepted, Told):
        assert sorted(event.id for event in events if isinstance(event, kind)) == list(range(trials))


def serve(server, request):
    """Its port."""
    server.daemon_threads = True
    Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    request.addfinalizer(server.server_close)
    request.addfinalizer(server.shutdown)
    return server.server_address[1]


def idx_bytes(array):
    array = np.asarray(array, np.uint8)
    return bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape) + array.tobytes()


def made_up_result(trial):
    score = float(random_stream(trial.seed, str(trial.training)).random())
    return Result(state="succeeded", score=score, train_seconds=1, test=score if trial.stage == "final" else None)


class Simulation:
    """The real controller and store, with made-up results in place of training."""

    def __init__(self, location, spec, genotype=None, store=None):
        self.store = store or open_store(str(location))
        self.manifest, self.journal = start_search(self.store, spec, genotype, Owner(engine="test"))
        self.controller = Controller(self.manifest, self.journal)
        self.rounds = []

    @property
    def ledger(self):
        return self.journal.ledger

    def round(self, train=made_up_result, fresh=False):
        """`train` may return None for a lost attempt. With `fresh`, a new controller takes the step, as in KFP."""
        if fresh:
            self.journal = Journal(self.store)
            self.controller = Controller(self.manifest, self.journal)
        tickets = self.controller.step()
        for ticket in reversed(tickets):
            if result := train(read_trial(self.store, ticket)):
                write_result(self.store, ticket, result)
        self.rounds += [tickets] if tickets else []
        return tickets

    def finish(self, train=made_up_result, fresh=False):
        while self.round(train, fresh):
            assert len(self.rounds) < 1000
        return self.ledger


def trained(location, spec, genotype=None, steps=1000):
    """A real search, in this process. `location` may be a store."""
    search = Simulation(location, spec, genotype, location if hasattr(location, "put") else None)
    worker = Worker(search.store)
    for _ in range(steps):
        for ticket in search.controller.step():
            worker.work(ticket, 1, lambda point: None)
    return search
