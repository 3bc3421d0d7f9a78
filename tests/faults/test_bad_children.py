"""Children that run out of memory, crash, hang or score NaN, one or all; and results that nobody awaits."""

import gc
import os
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch

from nasflow.records.trial import Result
from nasflow.search.journal.tickets import Ticket, read_trial, write_result
from nasflow.search.recovery.retries import AttemptOutcome, write_outcome
from nasflow.spaces.convolutional.network import ConvNet
from nasflow.worker.worker import Worker
from tests.helpers import Simulation, made_up_result, make_spec, nasflow, nasflow_json

SABOTAGE = os.pathsep.join(filter(None, [str(Path(__file__).parent / "sabotage"), os.environ.get("PYTHONPATH")]))
DIVERGED = Result(state="failed", error="diverged: the loss was nan", diverged=True)


@pytest.mark.slow
@pytest.mark.ci
def test_one_that_crashes_hangs_or_exhausts_memory_is_recorded_with_its_reason_and_log(tmp_path):
    changes = ["strategies=[random]", "budget={children: 4, hang_seconds: 3}", "training={epochs: 1, limit: 64}"]
    changes = [f"--set={change}" for change in [*changes, "final.epochs=1", "space={kind: macro, depth: 2}"]]
    nasflow("run", "digits", "--store", tmp_path, *changes, env=os.environ | {"PYTHONPATH": SABOTAGE})
    crashed, hung, exhausted, sound, *_, final = nasflow_json("trials", tmp_path / "digits")
    assert crashed["error"].startswith("lost 3 times: its process crashed: Segmentation fault")
    assert hung["error"] == "lost 2 times: it hung for 3 s (budget.hang_seconds)"
    assert exhausted["error"] == "MemoryError:"
    assert all(words in crashed["log"] for words in ("last words", "in crash"))
    assert ("in hang" in hung["log"], "in exhaust" in exhausted["log"]) == (True, True)
    assert (final["state"], final["genotype"]) == ("succeeded", sound["genotype"])


@pytest.mark.slow
def test_a_pod_leaves_word_of_its_childs_crash_for_the_controller(tmp_path):
    search = Simulation(tmp_path, make_spec(strategies=["random"], budget={"parallel": 1}))
    (ticket,) = search.controller.step()
    for _ in range(2):
        write_outcome(search.store, ticket, AttemptOutcome(reason="crashed"))
        (ticket,) = search.controller.step()
    nasflow("container", "train", tmp_path, ticket, env=os.environ | {"PYTHONPATH": SABOTAGE})
    search.controller.step()
    assert "Segmentation fault" in search.ledger.results[0].error
    assert "in crash" in search.ledger.results[0].log


def test_the_next_child_gets_a_clean_device(tmp_path, monkeypatch):
    def exhausted(self, images):
        held.append(weakref.ref(self))
        self.error = error = torch.OutOfMemoryError("no room")
        raise error

    held, search = [], Simulation(tmp_path, make_spec())
    worker = Worker(search.store)
    monkeypatch.setattr(ConvNet, "forward", exhausted)
    gc.disable()
    try:
        assert worker.work(search.controller.step()[0], 1, lambda point: None).state == "failed"
        assert [each() for each in held] == [None] * 6, "batches of 64 down to 2"
    finally:
        gc.enable()


@pytest.mark.parametrize("reward", ["rank", "score", "cubed"])
def test_nan_never_wins_and_the_policy_stays_finite(tmp_path, reward):
    search = Simulation(tmp_path, make_spec(strategies=[{"kind": "rl", "batch": 2, "reward": reward}]))
    while tickets := search.round(lambda t: made_up_result(t) if t.id in (5, 6) or t.id > 23 else DIVERGED):
        if tickets[0].id == 6 and len(search.ledger.attempts[6]) == 1:
            search.store.put(f"{tickets[0].folder}/result.json", b'{"state": "succeeded", "score": NaN}')
    trials = search.ledger.trials
    assert trials[search.ledger.winner.id].genotype in (trials[5].genotype, trials[6].genotype)
    assert all(np.isfinite(each).all() for each in search.controller.strategies["rl"].state().arrays.values())


def test_if_every_child_fails_the_search_stops_early_with_the_shared_cause(tmp_path):
    def fail(trial):
        return Result(state="failed", error=f"no room for {trial.id} GiB" if trial.id > 1 else "odd")

    spec = make_spec(budget={"children": 40})
    for issued in (10, 20):
        ledger = Simulation(tmp_path, spec).finish(fail)
        assert len(ledger.trials) == issued
        assert ledger.ending.error.startswith("every child failed, most often with: no room for 2 GiB;")
    assert Simulation(tmp_path, spec).finish().winner.id == 41


def test_quick_failures_do_not_stop_a_search_whose_slow_children_may_succeed(tmp_path):
    search = Simulation(tmp_path, make_spec(strategies=["random"], budget={"children": 40, "mode": "async"}))
    slow, quick = search.controller.step()
    for _ in range(25):
        write_result(search.store, quick, Result(state="failed", error="exploded"))
        (quick,) = search.controller.step([slow.id])
    write_result(search.store, slow, DIVERGED)
    assert search.controller.step([quick.id]) == []
    assert "every child failed" in search.ledger.ending.error


def test_a_result_that_is_late_repeated_or_for_an_unknown_trial_is_harmless(tmp_path):
    spec, perfect = make_spec(strategies=["rl", "ga"], budget={"children": 6}), Result(state="succeeded", score=1)
    expected, search = Simulation(tmp_path / "whole", spec).finish(), Simulation(tmp_path / "other", spec)
    earlier = search.round(lambda trial: None)
    while tickets := search.round():
        for ticket in earlier:
            if ticket.id in search.ledger.results:
                write_result(search.store, ticket, perfect, b"late")
        write_result(search.store, tickets[0], made_up_result(read_trial(search.store, tickets[0])))
        write_result(search.store, Ticket(tickets[-1].id + 1, tickets[0].attempt), perfect)
        write_result(search.store, Ticket(999, "0"), perfect)
        earlier += tickets
    assert search.ledger == expected
    assert search.store.keys("weights") == []
