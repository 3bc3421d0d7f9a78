"""A device breaks in the middle of a search, and is mended."""

from collections import Counter

import pytest

from nasflow.engines.kubeflow.rounds import rounds_needed
from nasflow.records.trial import Result
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.tickets import read_trial, write_result
from nasflow.store.memory import MemoryStore
from tests.custom.scripts import command_spec
from tests.helpers import Simulation, made_up_result, make_spec


def broken(trial):
    return Result(state="failed", error=f"RuntimeError: CUDA error at {trial.id}")


def breaking_after(successes, trainings):
    def train(trial):
        trainings.append(trial.id)
        return made_up_result(trial) if len(trainings) <= successes else broken(trial)

    return train


def spec_of(children, strategy="random", **budget):
    return make_spec(strategies=[strategy], budget={"children": children} | budget)


def states(ledger):
    return Counter(result.state for result in ledger.results.values())


def finish_with_weights(search, train):
    while tickets := search.controller.step():
        for ticket in tickets:
            result = train(read_trial(search.store, ticket))
            write_result(search.store, ticket, result, None if result.error else b"output", "zip")
    return search.ledger


@pytest.mark.parametrize(("strategy", "fresh"), [("random", False), ("random", True), ("rl", True), ("ga", True)])
def test_a_run_of_failures_stops_the_search_and_is_tried_again_once_the_device_is_mended(strategy, fresh):
    store, spec, trainings = MemoryStore(), spec_of(30, strategy), []
    ledger = Simulation(None, spec, store=store).finish(breaking_after(2, trainings), fresh)
    assert ledger.ending.error.startswith("10 trials in a row failed, most often with: RuntimeError: CUDA error at 2;")
    assert (len(trainings), states(ledger)) == (13, {"succeeded": 2, "failed": 10})
    ledger = Simulation(None, spec, store=store).finish(broken, fresh)
    assert (len(ledger.trials), "10 trials in a row failed" in ledger.ending.error) == (12, True)
    mended = Simulation(None, spec, store=store)
    bound = rounds_needed(mended.manifest, mended.ledger)
    assert states(mended.finish(fresh=fresh)) == {"succeeded": 32}
    assert len(mended.rounds) <= bound
    store.delete(*store.keys("snapshots"))
    assert Journal(store).ledger == mended.ledger


def test_failures_that_were_in_flight_at_the_stop_are_tried_again_too():
    store, spec, train = MemoryStore(), spec_of(30, mode="async", parallel=4), breaking_after(2, trainings := [])
    search, running = Simulation(None, spec, store=store), []
    while not search.ledger.ending:
        for ticket in search.controller.step(running):
            write_result(store, ticket, train(read_trial(store, ticket)))
            running.append(ticket.id)
        running = running[1:]
    assert len(trainings) <= 16
    assert states(Simulation(None, spec, store=store).finish()) == {"succeeded": 32}


@pytest.mark.parametrize(("successes", "children"), [(2, 6), (0, 4), (0, 14)])
def test_failures_are_tried_again_however_the_run_ended(successes, children):
    store, spec = MemoryStore(), spec_of(children)
    assert "CUDA error" in Simulation(None, spec, store=store).finish(breaking_after(successes, [])).ending.error
    ledger = Simulation(None, spec, store=store).finish()
    assert ledger.winner
    assert [ledger.results[trial.id].state for trial in ledger.trials if trial.is_child] == ["succeeded"] * children


def test_a_short_search_of_a_command_does_not_finish_on_a_broken_machine(tmp_path):
    spec = command_spec(tmp_path, "", {"x": list(range(8))}, strategies=["random"], budget={"children": 8})
    ledger = finish_with_weights(Simulation(tmp_path / "store", spec), breaking_after(2, []))
    assert "trials in a row failed, most often with: RuntimeError: CUDA error" in ledger.ending.error
    assert states(finish_with_weights(Simulation(tmp_path / "store", spec), made_up_result)) == {"succeeded": 8}


@pytest.mark.parametrize(
    ("failure", "checks"),
    [
        (Result(state="failed", error="the command exited with code 1"), 2),
        (Result(state="failed", error="diverged", diverged=True), 0),
        (Result(state="failed", error="its params is 9, which is over limits.params", is_over_limit=True), 0),
    ],
)
def test_the_trials_own_failures_do_not_stop_a_healthy_search(failure, checks):
    search = Simulation(None, spec_of(40), store=MemoryStore())
    ledger = search.finish(lambda trial: failure if trial.is_child and trial.id > 1 else made_up_result(trial))
    assert (ledger.winner.id, states(ledger)["failed"], ledger.checks_passed) == (41, 38, checks)


def test_a_space_whose_every_choice_failed_is_tried_again_though_budget_is_left(tmp_path):
    spec = command_spec(tmp_path, "", {"x": [1, 2, 3]}, budget={"children": 20})
    assert "every child failed" in finish_with_weights(Simulation(tmp_path / "store", spec), broken).ending.error
    assert set(states(finish_with_weights(Simulation(tmp_path / "store", spec), made_up_result))) == {"succeeded"}
