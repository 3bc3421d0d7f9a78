"""A child is preempted."""

import signal
import subprocess
from threading import Event
from unittest.mock import Mock

import pytest
import torch

from nasflow.errors import StoreError
from nasflow.search.journal.tickets import read_result, read_trial
from nasflow.search.recovery.retries import AttemptOutcome, write_outcome
from nasflow.search.weights import checkpoint_key
from nasflow.training import loop
from nasflow.training.hooks import CheckpointHooks
from nasflow.worker.worker import StoreCheckpoints, Worker
from tests.helpers import COMMAND, DEVICES, Simulation, make_spec

IMAGES = {"training": {"epochs": 2, "limit": 192, "shift": 1, "best_of_last": 2}}
RECIPE = {"optimiser": "adamw", "crop": 0.6, "rotate": 9, "colour": 0.2, "label_smoothing": 0.1, "average": 0.25}
DROPOUT = dict.fromkeys(["embedding_dropout", "recurrent_dropout", "layer_dropout"], 0.2)
TEXT = {"data": {"source": "python-docs", "limit": 2100, "validation": 200, "vocabulary": 50}}
TEXT |= {"space": {"kind": "cell", "hidden": 8}, "training": {"epochs": 2, **DROPOUT}}


class Hoarder(CheckpointHooks):
    def __init__(self, *earlier):
        self.given, self.kept = earlier, []

    def earlier(self):
        return self.given

    def is_due(self):
        return True

    def keep(self, checkpoint):
        self.kept.append(checkpoint)


def first_child(folder, **keys):
    search = Simulation(folder, make_spec(**{"strategies": ["random"], "budget": {"parallel": 1}} | keys))
    (ticket,) = search.controller.step()
    return search, ticket


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("keys", "precision"),
    [
        (IMAGES, None),
        (IMAGES, torch.float16),
        ({"training": IMAGES["training"] | {"optimiser": "adam"}}, None),
        ({"training": IMAGES["training"] | RECIPE}, None),
        (TEXT, None),
    ],
)
def test_it_goes_on_from_any_step_as_if_undisturbed(tmp_path, monkeypatch, device, keys, precision):
    monkeypatch.setattr("nasflow.worker.training_evaluator.pick_device", lambda slot: torch.device(device))
    if precision:
        monkeypatch.setattr(loop, "mixed_precision", lambda device: precision)
        keys = keys | {"space": {"kind": "macro", "depth": 1, "filters": [2]}}
    search, ticket = first_child(tmp_path, **keys)
    trainer, trial = Worker(search.store).evaluator("training").trainer, read_trial(search.store, ticket)
    expected, weights = trainer.run(trial, lambda point: None)
    trainer.run(trial, lambda point: None, hoarder := Hoarder())
    assert (expected.state, len(hoarder.kept)) == ("succeeded", 6)
    for done, checkpoint in enumerate(hoarder.kept, 1):
        result, own = trainer.run(trial, lambda point: None, resumed := Hoarder(checkpoint[:-1], b"", checkpoint))
        assert len(resumed.kept) == 6 - done
        if device == "cpu":
            assert (result.curve, result.score, own) == (expected.curve, expected.score, weights)
        assert [at.loss for at in result.curve] == pytest.approx([at.loss for at in expected.curve], rel=0.05)
    trainer.run(trial.model_copy(update={"seed": 1}), lambda point: None, another := Hoarder(hoarder.kept[2]))
    assert len(another.kept) == 6


@pytest.mark.slow
@pytest.mark.ci
def test_sigterm_saves_a_checkpoint_and_the_next_attempt_takes_it_up(tmp_path):
    search, ticket = first_child(tmp_path, training={"epochs": 12, "limit": 512})
    command = [*COMMAND, "container", "train", tmp_path, str(ticket)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as pod:
        assert any("epoch 2" in line for line in pod.stdout)
        pod.terminate()
        pod.stdout.read()
    assert (pod.returncode, read_result(search.store, ticket)) == (128 + signal.SIGTERM, None)
    assert search.store.keys("weights") == [checkpoint_key(*ticket)]

    worker, points, (again,) = Worker(search.store), [], search.controller.step()
    result = worker.work(again, 1, points.append)
    assert (points[0].epoch > 1, len(result.curve)) == (True, 12)
    if result.device == "cpu":
        assert (
            result.curve
            == worker.evaluator("training").trainer.run(read_trial(search.store, again), lambda point: None)[0].curve
        )
    assert [key for key in search.store.keys("weights") if "checkpoint" in key] == []


@pytest.mark.parametrize(
    "loss",
    [None, AttemptOutcome(reason="evicted", attempts=None), AttemptOutcome(reason="crashed")],
    ids=["silent", "evicted", "crashed"],
)
def test_a_lost_machine_is_never_a_bad_architecture(tmp_path, loss):
    search, ticket = first_child(tmp_path)
    for _ in range(10):
        if not loss or loss.attempts:
            search.store.put(checkpoint_key(*ticket), b"it got further")
        (ticket,) = search.controller.step(outcomes={0: loss} if loss else {})
    assert (ticket.id, search.ledger.results) == (0, {})


def test_a_checkpoint_that_cannot_be_stored_does_not_end_the_training(tmp_path, monkeypatch, caplog):
    def put(key, data):
        if "checkpoint" in key:
            raise StoreError("it is full")
        real(key, data)

    search, ticket = first_child(tmp_path, budget={"parallel": 1, "checkpoint_seconds": 1e-6}, **IMAGES)
    real = search.store.put
    monkeypatch.setattr(search.store, "put", put)
    assert Worker(search.store).work(ticket, 1, lambda point: None).state == "succeeded"
    assert "without a checkpoint: it is full" in caplog.text


def test_losses_of_another_kind_do_not_count_even_to_a_new_controller(tmp_path):
    search, ticket = first_child(tmp_path)
    for loss in [
        AttemptOutcome(reason="stopped", attempts=None),
        AttemptOutcome(reason="crashed"),
        AttemptOutcome(reason="out of memory", attempts=2),
        AttemptOutcome(reason="crashed"),
        AttemptOutcome(reason="crashed"),
    ]:
        assert ticket.id == 0
        write_outcome(search.store, ticket, loss)
        (ticket,) = search.round(lambda trial: None, fresh=True)
    assert search.ledger.results[0].error == "lost 3 times: crashed"


def test_an_outage_during_a_save_does_not_put_the_next_off_for_long(tmp_path, monkeypatch):
    search, ticket = first_child(tmp_path)
    monkeypatch.setattr("nasflow.worker.worker.time", Mock(monotonic=Mock(side_effect=[0, 0, 100, 100])))
    (hooks := StoreCheckpoints(search.store, ticket, 60, Event(), Mock())).keep(b"")
    assert hooks.due == 700
