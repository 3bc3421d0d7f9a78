"""Part of a store is deleted, or a running search is copied slowly."""

import shutil
from copy import deepcopy
from itertools import permutations

import pytest

import nasflow
from nasflow.errors import DamagedError
from nasflow.search.journal import journal
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.tickets import read_trial, write_result
from nasflow.store.memory import MemoryStore
from tests.helpers import Simulation, made_up_result, make_spec, stored

SPEC = make_spec(strategies=["random"], budget={"children": 8})


def advance(search, rounds=100):
    for _ in range(rounds):
        for ticket in search.controller.step():
            write_result(search.store, ticket, made_up_result(read_trial(search.store, ticket)), b"weights")
    return search


def contents(store):
    return {key: store.get(key) for key in store.keys("")}


def scores(ledger):
    return [(trial.genotype, ledger.score(trial)) for trial in ledger.trials]


def test_a_finished_search_without_snapshots_keeps_its_winner_and_changes_nothing(tmp_path):
    search = advance(Simulation(tmp_path, SPEC))
    shutil.rmtree(tmp_path / "snapshots")
    before = contents(search.store)
    assert nasflow.Search(tmp_path).status()["state"] == "finished"
    assert nasflow.Search(tmp_path).wait()["winner"]["trial"] == search.ledger.winner.id
    assert Journal(search.store).ledger == search.ledger
    assert contents(search.store) == before


@pytest.mark.parametrize("idle_claims", [0, 2])
def test_an_unfinished_search_without_snapshots_resumes(tmp_path, idle_claims):
    expected = Simulation(None, SPEC, store=MemoryStore()).finish()
    search = advance(Simulation(tmp_path, SPEC), 3)
    for _ in range(idle_claims):
        Simulation(tmp_path, SPEC)
    shutil.rmtree(tmp_path / "snapshots")
    resumed = Simulation(tmp_path, SPEC)
    assert resumed.ledger == search.ledger
    assert scores(resumed.finish()) == scores(expected)


@pytest.mark.parametrize(
    ("patterns", "named"),
    [
        (["journal/*1.json"], r"journal/\S+01\.json is missing"),
        (["journal/*[23].json"], r"journal/\S+02\.json is missing"),
        (["journal/*4.json"], r"journal/\S+04\.json is missing"),
        (["journal/*", "strategies/*"], r"journal/\S+01\.json is missing"),
        (["snapshots/*", "journal/*2.json"], "no entry for step 2"),
        (["snapshots/*", "journal/*", "strategies/*", "search.json"], "journal/ is missing"),
    ],
)
def test_a_missing_entry_is_named_and_hides_no_trial(tmp_path, patterns, named):
    store = advance(Simulation(tmp_path, SPEC), 4).store
    for path in [path for pattern in patterns for path in tmp_path.glob(pattern)]:
        path.unlink()
    before = contents(store)
    for use in (lambda: Journal(store), lambda: Simulation(tmp_path, SPEC)):
        with pytest.raises(DamagedError, match=named):
            use()
    assert contents(store) == before


def test_a_slow_copy_of_a_running_search_resumes_or_says_why_not(monkeypatch):
    monkeypatch.setattr(journal, "SNAPSHOT_EVERY", 3)
    search, moments, outcomes = Simulation(None, SPEC, store=MemoryStore()), [], set()
    while search.round():
        moments.append(deepcopy(search.store.folders))
    for times in permutations(range(4)):
        (copy := MemoryStore()).folders = deepcopy(moments[0])
        for folder, time in zip(["journal", "snapshots", "strategies", "trials"], times, strict=True):
            copy.folders[folder] = dict(moments[min(time + 1, 3)][folder])
        try:
            assert scores(Simulation(None, SPEC, store=copy).finish()) == scores(search.ledger)
            outcomes.add("resumed")
        except DamagedError as error:
            assert "stop that search and copy it again" in str(error)
            outcomes.add("refused")
    assert outcomes == {"resumed", "refused"}


def test_files_that_nasflow_did_not_write_are_never_deleted(tmp_path):
    search = Simulation(tmp_path, SPEC)
    own = {"weights/000000/mine.safetensors": b"a", "weights/000001/my-checkpoint.pt": b"b", "journal/notes.txt": b"c"}
    stored(tmp_path, own)
    assert advance(search).ledger.winner
    assert {key: search.store.get(key) for key in own} == own
