from collections import Counter

import pytest

from nasflow.search.journal import journal
from nasflow.search.journal.journal import Journal, SupersededError
from nasflow.search.journal.ledger import Owner
from nasflow.store.folder import FolderStore
from tests.helpers import Simulation, make_spec

SPEC = make_spec(strategies=[{"kind": "rl", "batch": 2}, {"kind": "ga", "population": 2}], budget={"children": 4})


class WatchedStore(FolderStore):
    def __init__(self, root):
        super().__init__(root)
        self.calls = Counter()

    def get(self, key):
        self.calls["get"] += 1
        return super().get(key)

    def keys(self, folder):
        self.calls[f"list {folder}"] += 1
        return super().keys(folder)

    def put(self, key, data):
        self.calls[f"put {key}"] += 1
        super().put(key, data)


@pytest.fixture(autouse=True)
def frequent_snapshots(monkeypatch):
    monkeypatch.setattr(journal, "SNAPSHOT_EVERY", 3)


def test_results_written_before_a_crash_are_not_trained_again(tmp_path):
    Simulation(tmp_path, SPEC).round()
    assert [ticket.id for ticket in Simulation(tmp_path, SPEC).round()] == [2, 3]


def test_a_superseded_run_stops(tmp_path):
    stale = Simulation(tmp_path, SPEC)
    stale.round()
    Simulation(tmp_path, SPEC)
    with pytest.raises(SupersededError):
        stale.round()


def test_what_a_stale_owner_writes_is_ignored(tmp_path, monkeypatch):
    expected = Simulation(tmp_path / "whole", SPEC).finish()
    stale = Simulation(tmp_path / "shared", SPEC)
    stale.round(lambda trial: None)
    Simulation(tmp_path / "shared", SPEC)
    monkeypatch.setattr(stale.journal, "check_claim", lambda epoch: None)
    stale.finish(lambda trial: None)
    assert stale.ledger.ending.error
    assert Simulation(tmp_path / "shared", SPEC).finish() == expected


def test_a_step_does_not_read_the_whole_history(tmp_path):
    store = WatchedStore(tmp_path)
    simulation = Simulation(None, make_spec(strategies=["random"], budget={"children": 80}), store=store)
    for _ in range(32):
        simulation.round()
    store.calls.clear()
    assert Journal(store).ledger == simulation.ledger
    simulation.round(lambda trial: None, fresh=True)
    assert {call for call in store.calls if not call.startswith("put")} == {"get", "list snapshots"}
    assert store.calls["get"] < 16
    assert len(store.keys("snapshots")) == len(store.keys("strategies")) == 1


def test_a_batch_in_flight_is_stored_once_and_deleted_with_its_last_result(tmp_path):
    spec = make_spec(strategies=[{"kind": "rl", "batch": 6}], budget={"children": 12, "parallel": 1})
    store = WatchedStore(tmp_path)
    Simulation(None, spec, store=store).finish()
    assert [count for call, count in store.calls.items() if "batch" in call] == [1, 1]
    assert len(store.keys("strategies")) == 1


def test_a_restarted_controller_cannot_take_a_search_back(tmp_path):
    simulation = Simulation(tmp_path, SPEC)
    pod = Owner(engine="kubernetes", run=simulation.journal.head.epoch)
    assert Journal(simulation.store).claim(pod).head.epoch < Journal(simulation.store).claim(pod).head.epoch
    Simulation(tmp_path, SPEC)
    with pytest.raises(SupersededError):
        Journal(simulation.store).claim(pod)
