"""Two controllers start on one search."""

import time
from contextlib import ExitStack
from unittest.mock import Mock

import pytest

from nasflow.engines.local import run_locally
from nasflow.errors import InputError
from nasflow.records.trial import Result
from nasflow.search.journal import heartbeat
from nasflow.search.journal.heartbeat import sending_heartbeats
from nasflow.search.journal.journal import Journal, SupersededError
from nasflow.search.journal.ledger import CANCELLED, Owner
from nasflow.search.journal.tickets import write_result
from nasflow.search.manifest import read_manifest
from nasflow.search.setup import start
from nasflow.search.setup.start import resume_stored_search, start_search
from nasflow.search.status import search_status
from nasflow.store import open_store
from tests.helpers import Simulation, made_up_result, make_spec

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
    with sending_heartbeats(store, first.head.epoch):
        time.sleep(0.2)
        for second in (lambda: start_search(store, SPEC, None, HERE), lambda: resume_stored_search(store, HERE)):
            with pytest.raises(InputError, match=r"is being run by (process \d+ on|a cluster)"):
                second()
    first.check_claim(first.head.epoch)
    assert Simulation(store.location, SPEC).finish().winner.id == 5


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

    monkeypatch.setattr(heartbeat, "BEAT_SECONDS", 600)  # the first is silent, so the second takes over
    real, written = getattr(start, moment), {}
    monkeypatch.setattr(start, moment, interrupted)
    with pytest.raises(error):
        Simulation(store.location, SPEC)
    assert {key: store.get(key) for key in written} == written
    assert read_manifest(store).task.counts["train"] == 99


def test_one_that_claims_while_the_second_checks_its_data_turns_it_away(store, monkeypatch):
    def unchanged(*source):
        epoch = Journal(store).claim(ELSEWHERE["another machine"]).head.epoch
        stack.enter_context(sending_heartbeats(store, epoch))

    Simulation(store.location, SPEC)
    monkeypatch.setattr(start.data_changes, "data_changes", unchanged)
    with ExitStack() as stack, pytest.raises(InputError, match="is being run by"):
        start_search(store, SPEC, None, HERE)


def test_a_superseded_one_deletes_none_of_its_successors_weights(store):
    def train_final(search):
        while (tickets := search.round(lambda t: None if t.stage == "final" else made_up_result(t)))[0].id < 5:
            pass
        return tickets[0]

    first = Simulation(store.location, SPEC)
    late = train_final(first)
    second, result = Simulation(store.location, SPEC), Result(state="succeeded", score=1)
    write_result(store, train_final(second), result, b"the winner")
    second.finish()
    write_result(store, late, result, b"late")
    with pytest.raises(SupersededError):
        first.round()
    assert store.get(Journal(store).ledger.results[5].model) == b"the winner"


def test_a_cancel_from_elsewhere_stops_a_local_run_without_waiting_for_a_child(store):
    search = Simulation(store.location, make_spec(strategies=["random"], training={"epochs": 10**6}))
    observer = Mock(stepped=lambda: Journal(store).claim(Owner(engine=CANCELLED)))
    with pytest.raises(SupersededError):
        run_locally(search.manifest, search.journal, observer)
