"""Two controllers start on one search."""

import time

import pytest

from nasflow.errors import InputError
from nasflow.search import heartbeat, start
from nasflow.search.heartbeat import beating
from nasflow.search.journal import SupersededError
from nasflow.search.ledger import Owner
from nasflow.search.records import read_manifest
from nasflow.search.start import start_search, take_up_search
from nasflow.search.status import search_status
from nasflow.store import open_store
from tests.helpers import Simulation, make_spec

SPEC = make_spec(strategies=["random"], budget={"children": 4})
HERE = Owner.this_process()
ELSEWHERE = {
    "another machine": HERE.model_copy(update={"host": "other"}),
    "another container": HERE.model_copy(update={"pid_space": 1}),
    "a cluster": Owner(engine="kfp"),
}


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(heartbeat, "BEAT_SECONDS", 0.05)
    monkeypatch.setattr(heartbeat, "LEASE_SECONDS", 1.5)
    return open_store(str(tmp_path))


@pytest.mark.parametrize("place", ELSEWHERE)
def test_a_live_one_elsewhere_turns_the_second_away_and_a_dead_one_does_not(store, place):
    _, first = start_search(store, SPEC, None, ELSEWHERE[place])
    with beating(store, first.head.epoch):
        time.sleep(0.2)
        for second in (lambda: start_search(store, SPEC, None, HERE), lambda: take_up_search(store, HERE)):
            with pytest.raises(InputError, match=r"is being run by (process \d+ on|a cluster)"):
                second()
    first.check_claim(first.head.epoch)
    assert Simulation(store.location, SPEC).finish().ending.final == 5


def test_a_dead_one_on_this_machine_is_replaced_at_once(store, monkeypatch):
    monkeypatch.setattr(heartbeat, "LEASE_SECONDS", 600)
    start_search(store, SPEC, None, HERE.model_copy(update={"started": -9}))
    started = time.monotonic()
    start_search(store, SPEC, None, HERE)
    assert time.monotonic() - started < 10


def test_status_sees_that_a_run_on_another_machine_has_died(store, monkeypatch):
    manifest, journal = start_search(store, SPEC, None, ELSEWHERE["another machine"])
    assert search_status(manifest, journal)["state"] == "running"
    monkeypatch.setattr("nasflow.search.status.STALE_SECONDS", 0)
    assert search_status(manifest, journal)["state"] == "interrupted"


@pytest.mark.parametrize(("moment", "error"), [("plan_search", InputError), ("write_split", SupersededError)])
def test_one_that_starts_while_another_prepares_cannot_mix_their_data(store, monkeypatch, moment, error):
    def interrupted(*arguments):
        outcome = real(*arguments)
        monkeypatch.setattr(start, moment, real)
        Simulation(store.location, make_spec(data={"source": "digits", "limit": 99}))
        written.update({key: store.get(key) for key in ["search.json", *store.keys("data")]})
        return outcome

    real, written = getattr(start, moment), {}
    monkeypatch.setattr(start, moment, interrupted)
    with pytest.raises(error):
        Simulation(store.location, SPEC)
    assert {key: store.get(key) for key in written} == written
    assert read_manifest(store).data.counts["train"] == 99
