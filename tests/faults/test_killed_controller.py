"""The controller, or a worker, is killed at any instant."""

import os
import random
import signal
import subprocess
import time
from collections import Counter
from contextlib import suppress
from copy import deepcopy
from itertools import cycle

import psutil
import pytest

from nasflow.errors import DamagedError
from nasflow.search.journal import journal
from nasflow.search.journal.journal import Journal
from nasflow.search.manifest import read_manifest
from nasflow.search.status import search_status, trial_rows
from nasflow.store import open_store
from nasflow.store.memory import MemoryStore
from nasflow.worker.worker import StoreCheckpoints
from tests.helpers import COMMAND, TINY, Simulation, assert_counted_once, make_spec, nasflow, outcomes, trained

KILLS = int(os.environ.get("NASFLOW_TEST_KILLS", 0))
STRATEGIES = [{"kind": "rl", "batch": 2}, {"kind": "ga", "population": 2}]
SPEC = make_spec(strategies=[*STRATEGIES, {"kind": "surrogate", "warmup": 2}, "evolution"], budget={"children": 4})


class RecordingStore(MemoryStore):
    """Keeps what a crash at each write would leave: nothing of the object, or half of it."""

    def __init__(self):
        super().__init__()
        self.wrecks = []

    def put(self, key, data):
        self.wreck(f"before {key}")
        self.wreck(f"in {key}").put(key, data[: len(data) // 2])
        super().put(key, data)

    def delete(self, key):
        self.wreck(f"before deleting {key}")
        super().delete(key)

    def wreck(self, name):
        (copy := MemoryStore()).folders = deepcopy(self.folders)
        self.wrecks.append((name, copy))
        return copy


@pytest.fixture(autouse=True)
def frequent_snapshots(monkeypatch):
    monkeypatch.setattr(journal, "SNAPSHOT_EVERY", 3)


@pytest.mark.slow
@pytest.mark.ci
def test_a_crash_at_any_write_keeps_every_strategys_state():
    expected = Simulation(None, SPEC, store=(store := RecordingStore())).finish()
    assert len(store.wrecks) > 100
    for name, wreck in store.wrecks:
        assert Simulation(None, SPEC, store=wreck).finish() == expected, name


def test_a_crash_at_any_write_of_a_real_search_gives_the_same_trials_and_no_litter(monkeypatch):
    def ending(store):
        ledger = trained(store, spec).ledger
        rows = [row | {"train_seconds": None} for row in trial_rows(Journal(store))]
        return rows, ledger.ending, [key.split("/")[1] for key in store.keys("weights")]

    due = cycle([False, False, True])
    monkeypatch.setattr(StoreCheckpoints, "is_due", lambda self: next(due))
    space = {"kind": "macro", "depth": 1, "filters": [2, 3, 4]}
    data, training = {"source": "digits", "limit": 128, "validation": 64}, {"epochs": 2}
    spec = make_spec(data=data, space=space, strategies=["random"], budget={"children": 3}, training=training)
    spec = spec.model_copy(update={"final": {"epochs": 2}})
    expected = ending(store := RecordingStore())
    assert len(expected[2]) == 2, "the best child's weights and the winner's"
    assert sum("checkpoint" in name for name, _ in store.wrecks) > 10
    for name, wreck in store.wrecks:
        assert ending(wreck) == expected, name


def test_a_damaged_snapshot_is_rebuilt_from_the_journal(tmp_path, monkeypatch):
    expected = Simulation(None, SPEC, store=MemoryStore()).finish()
    stale = Simulation(tmp_path, SPEC)
    stale.round()
    search = Simulation(tmp_path, SPEC)
    monkeypatch.setattr(stale.journal, "check_claim", lambda epoch: None)
    stale.round(lambda trial: None)
    for _ in range(4):
        search.round()
    (snapshot,) = (tmp_path / "snapshots").iterdir()
    snapshot.write_bytes(snapshot.read_bytes()[:-9])
    assert Journal(search.store).ledger == search.ledger
    assert Simulation(tmp_path, SPEC).finish() == expected


def test_an_entry_that_is_damaged_after_its_commit_is_named(tmp_path):
    search = Simulation(tmp_path, SPEC)
    search.round(), search.round()
    (entry := max((tmp_path / "journal").iterdir())).write_text('{"events": [')
    with pytest.raises(DamagedError, match=f"{entry.name} is damaged"):
        Simulation(tmp_path, SPEC)


def run_with_kills(spec, store, rng):
    """To its end. Gives the number of controllers and of workers that were killed."""
    kills = Counter()
    while True:
        with subprocess.Popen([*COMMAND, "run", spec, "--store", store], stderr=subprocess.PIPE, text=True) as process:
            lines = (line for line in process.stderr if line.startswith(("trial", "final")))
            # Most kills wait for a sign of work, or nearly all would land in the seconds of start-up.
            while (next(lines, None) if rng.random() < 0.8 else True) and process.poll() is None:
                time.sleep(rng.expovariate(3))
                with suppress(psutil.NoSuchProcess):
                    controller = psutil.Process(process.pid)
                    victim = rng.choice([controller, *controller.children()])
                    if victim.status() != psutil.STATUS_ZOMBIE:
                        victim.kill()
                        kills["controller" if victim == controller else "worker"] += 1
        if process.returncode == 0:
            return kills
        assert process.returncode == -signal.SIGKILL


@pytest.mark.skipif(not KILLS, reason="it takes minutes: set NASFLOW_TEST_KILLS=100")
@pytest.mark.parametrize("mode", ["rounds", "async"])
def test_random_sigkills_change_nothing(tmp_path, monkeypatch, mode):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    budget = f"children: 8, parallel: 2, mode: {mode}, checkpoint_seconds: 0.05"
    (spec := tmp_path / "spec.yaml").write_text(
        TINY.replace("children: 3, parallel: 2", budget).replace("epochs: 1,", "epochs: 4,")
    )
    nasflow("run", spec, "--store", tmp_path / "undisturbed")
    rng, kills, searches = random.Random(0), Counter(), 0
    while kills.total() < KILLS:
        kills += run_with_kills(spec, tmp_path / str(searches := searches + 1), rng)
        store = open_store(f"{tmp_path}/{searches}/tiny")
        assert_counted_once(store, 27)
        assert search_status(read_manifest(store), Journal(store))["trials"]["succeeded"] == 27
        assert len(store.keys("weights")) == 2
        if mode == "rounds":
            assert outcomes(store.location) == outcomes(tmp_path / "undisturbed/tiny")
    print(f"{dict(kills)} killed in {searches} searches")
