"""What a worker tells the store about an attempt that is still running."""

import time
from threading import Event

import pytest

from nasflow.errors import StoreError
from nasflow.records.curve import CurvePoint
from nasflow.search.journal.tickets import Ticket
from nasflow.search.transcripts import attempt_transcript, trial_transcript
from nasflow.search.weights import progress_key
from nasflow.store.folder import FolderStore
from nasflow.worker import publisher
from nasflow.worker.worker import Worker
from tests.cluster.namespace import until
from tests.custom.scripts import command_spec
from tests.helpers import Simulation, make_spec, trained

TICKET = Ticket(0, "000001-00000000-00000001")
TALKER = "print('hello', flush=True); report(loss=2); time.sleep(0.3); report(loss=1); print('bye')"


class WatchedStore(FolderStore):
    """A store that calls `on_progress` before each write of a running attempt's transcript."""

    def __init__(self, root, on_progress):
        super().__init__(root)
        self.on_progress = on_progress

    def put(self, key, data):
        if key.endswith("-progress.json"):
            self.on_progress(data)
        super().put(key, data)


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(publisher, "MIN_PAUSE_SECONDS", 0.01)


def test_a_commands_log_is_published_while_it_runs_and_kept_outside_the_journal(tmp_path, eager):
    store = WatchedStore(tmp_path / "store", (written := []).append)
    search = trained(store, command_spec(tmp_path, TALKER), steps=3)
    assert any(b'"log":"hello"' in each for each in written)
    assert len(written) == len(set(written)), "an unchanged transcript is not written again"
    assert not [key for key in store.keys("") if "progress" in key]
    assert (trial_transcript(store, search.ledger, 0).log, search.ledger.results[0].log) == ("hello\nbye", None)


def test_a_training_publishes_its_curve(tmp_path, eager):
    search = Simulation(tmp_path, make_spec(strategies=["random"], training={"epochs": 2, "limit": 64}))
    ticket = search.controller.step()[0]

    def wait_until_published(point):
        until(lambda: list(attempt_transcript(search.store, ticket).curve)[-1:] == [point], 10, 0.01)

    result = Worker(search.store).work(ticket, 1, wait_until_published)
    transcript = attempt_transcript(search.store, ticket)
    assert (result.state, transcript.has_ended, transcript.curve) == ("succeeded", True, result.curve)


@pytest.mark.parametrize("fault", ["fails", "hangs"])
def test_a_store_that_fails_or_hangs_does_not_harm_the_trial(tmp_path, eager, fault):
    tried, released = Event(), Event()

    def misbehave(_):
        tried.set()
        released.wait(60 * (fault == "hangs"))
        raise StoreError("the disk is full")

    started = time.monotonic()
    search = trained(WatchedStore(tmp_path / "store", misbehave), command_spec(tmp_path, TALKER), steps=3)
    released.set()
    assert tried.is_set() and search.ledger.results[0].score == 1 and time.monotonic() - started < 30


def test_a_quick_attempt_writes_nothing(tmp_path):
    with publisher.Publisher(FolderStore(tmp_path), TICKET) as publishing:
        publishing.add(CurvePoint(1, 0.5))
    assert list(tmp_path.iterdir()) == []


def test_a_long_curve_is_thinned_and_repeated_epochs_replace_the_old(tmp_path, eager):
    store, publishing = FolderStore(tmp_path), publisher.Publisher(FolderStore(tmp_path), TICKET)
    for epoch in [*range(1, 3000), *range(1000, 2000)]:
        publishing.add(CurvePoint(epoch, 0.5))
    with publishing:
        epochs = [point.epoch for point in until(lambda: attempt_transcript(store, TICKET).curve, 10, 0.01)]
    assert epochs == sorted(epochs) and epochs[-1] == 1999 and len(epochs) <= publisher.MAX_POINTS


def test_the_controller_deletes_what_a_killed_worker_left(tmp_path):
    search = Simulation(tmp_path, make_spec(strategies=["random"], budget={"children": 2}))
    search.store.put(progress_key(*search.round()[0]), b"{}")
    search.finish()
    assert search.store.keys("weights") == []
