"""Children that share a process, with `budget.per_process`."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier, Event

import pytest
import torch

from nasflow.errors import InputError
from nasflow.search.journal.tickets import Bundle, read_result, read_trial
from nasflow.search.weights import checkpoint_key
from nasflow.spec.loading import validate_spec
from nasflow.worker.worker import Worker
from tests.faults.test_bad_children import SABOTAGE
from tests.faults.test_preempted_child import TEXT
from tests.helpers import COMMAND, DEVICES, Simulation, make_spec, nasflow, nasflow_json

BUDGET = {"children": 3, "parallel": 3, "per_pod": 3, "per_process": 3}


def alone(search, ticket):
    trainer = Worker(search.store).evaluator("training").trainer
    return trainer.run(read_trial(search.store, ticket), lambda point: None)[0]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("keys", [{"training": {"epochs": 2, "limit": 192, "shift": 1}}, TEXT], ids=["images", "text"])
def test_children_take_turns_and_each_trains_exactly_as_it_does_alone(tmp_path, monkeypatch, caplog, device, keys):
    monkeypatch.setattr("nasflow.worker.training_evaluator.pick_device", lambda slot: torch.device(device, 0))
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    search = Simulation(tmp_path, make_spec(strategies=["random"], budget=BUDGET, **keys))
    worker, tickets, epochs, together = Worker(search.store), search.controller.step(), [], Barrier(3)

    def work(ticket):
        together.wait()
        return worker.work(ticket, 1, lambda point: epochs.append(point.epoch), Event())

    with ThreadPoolExecutor(3) as threads:
        shared = list(threads.map(work, tickets))
    assert epochs[:2] == [1, 1]
    assert [result.curve for result in shared] == [alone(search, ticket).curve for ticket in tickets]
    assert "slower" not in caplog.text


def test_a_child_that_waits_long_for_its_turn_stops_its_hang_timer(tmp_path):
    pulses, has_paused = [], Event()
    worker = Worker(Simulation(tmp_path, make_spec()).store, 0, lambda on: pulses.append(on) or has_paused.set())
    sharing = worker.evaluator("training").sharing_process

    def take_a_turn():
        with sharing():
            pass

    pulses.clear()
    has_paused.clear()
    with ThreadPoolExecutor(1) as threads, sharing():
        threads.submit(take_a_turn)
        assert has_paused.wait(30)
    assert pulses == [False]


def test_a_command_cannot_share_a_process():
    space = {"kind": "custom", "command": ["true", "{x}"], "decisions": {"x": [1, 2]}}
    with pytest.raises(InputError, match="a command is a process of its own"):
        validate_spec({"name": "x", "space": space, "metric": {"name": "m", "goal": "maximize"}, "budget": BUDGET})


@pytest.mark.slow
def test_sigterm_saves_every_childs_checkpoint(tmp_path):
    budget = BUDGET | {"children": 2}
    search = Simulation(tmp_path, make_spec(strategies=["random"], budget=budget, training={"epochs": 8, "limit": 256}))
    tickets = search.controller.step()
    command = [*COMMAND, "container", "train", tmp_path, str(Bundle(tickets))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as pod:
        assert any("epoch 2" in line for line in pod.stdout)
        pod.terminate()
        pod.stdout.read()
    assert pod.returncode == 128 + signal.SIGTERM
    assert [read_result(search.store, ticket) for ticket in tickets] == [None, None]
    assert sorted(search.store.keys("weights")) == [checkpoint_key(*ticket) for ticket in tickets]
    for ticket in search.controller.step():
        result = Worker(search.store).work(ticket, 1, lambda point: None)
        assert result.device != "cpu" or result.curve == alone(search, ticket).curve


@pytest.mark.slow
def test_a_child_is_not_failed_by_a_crash_or_a_hang_of_another_in_its_process(tmp_path):
    budget = "budget={children: 5, parallel: 5, per_process: 5, hang_seconds: 6}"
    changes = ["strategies=[random]", budget, "training={epochs: 1, limit: 64}", "final.epochs=1"]
    changes = [f"--set={change}" for change in [*changes, "space={kind: macro, depth: 2}"]]
    nasflow("run", "digits", "--store", tmp_path, *changes, env=os.environ | {"PYTHONPATH": SABOTAGE})
    crashed, hung, exhausted, *sound = nasflow_json("trials", tmp_path / "digits")
    assert "Segmentation fault" in crashed["error"]
    assert "it hung for 6 s" in hung["error"]
    assert exhausted["error"] == "MemoryError:"
    assert {row["state"] for row in sound} == {"succeeded"}
