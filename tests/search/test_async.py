"""The controller with attempts that end one at a time, in any order."""

import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nasflow.search.journal.journal import Journal
from nasflow.search.journal.tickets import read_trial, write_result
from nasflow.search.recovery.retries import AttemptOutcome
from tests.helpers import Simulation, assert_counted_once, made_up_result, make_spec

GRID = {"lr": [0.01, 0.02, 0.03, 0.04, 0.05]}


def spec_of(mode, strategies=("rl", "ga", "random"), children=10, parallel=4, **keys):
    budget = {"children": children, "parallel": parallel, "mode": mode}
    return make_spec(strategies=list(strategies), budget=budget, grid=GRID, **keys)


def run(folder, spec, seed=0, losing=0.0, restarting=0.0):
    """Gives the ledger, and after each step the attempts in flight and the trials issued."""
    rng, simulation, running, steps = random.Random(seed), Simulation(folder, spec), {}, []
    losses = {}
    while True:
        if rng.random() < restarting:
            simulation = Simulation(folder, spec)
        running |= {ticket.id: ticket for ticket in simulation.controller.step(running, losses)}
        steps.append((len(running), len(simulation.ledger.trials)))
        if simulation.ledger.ending:
            return simulation.ledger, steps
        ticket = running.pop(rng.choice(sorted(running)))
        losses = {ticket.id: AttemptOutcome(reason="preempted", attempts=None)}
        if rng.random() >= losing:
            write_result(simulation.store, ticket, made_up_result(read_trial(simulation.store, ticket)))


@pytest.mark.parametrize("kind", ["rl", "random"])
def test_a_slot_is_refilled_as_soon_as_it_frees(tmp_path, kind):
    _, steps = run(tmp_path, spec_of("async", [kind], children=40, parallel=6))
    assert {in_flight for in_flight, issued in steps if issued < 40} == {6}
    assert max(in_flight for in_flight, _ in steps) == 6


def test_rounds_take_the_same_course_whatever_order_results_come_in(tmp_path):
    expected = Simulation(tmp_path / "whole", spec_of("rounds")).finish()
    assert run(tmp_path / "shuffled", spec_of("rounds"), losing=0.3, restarting=0.2)[0] == expected


@pytest.mark.slow
@settings(max_examples=12)
@given(seed=st.integers(0, 999), parallel=st.integers(1, 9), nodes=st.sampled_from([[2], [3], [3, 4]]))
def test_every_trial_is_counted_once_through_losses_and_restarts(tmp_path_factory, seed, parallel, nodes):
    folder = tmp_path_factory.mktemp("search")
    spec = spec_of("async", children=7, parallel=parallel, space={"nodes": nodes})
    ledger, steps = run(folder, spec, seed, losing=0.3, restarting=0.1)
    assert [trial.stage for trial in ledger.trials] == ["search"] * 21 + ["grid"] * 5 + ["final"]
    assert Counter(trial.strategy for trial in ledger.trials[:21]) == {"rl": 7, "ga": 7, "random": 7}
    assert max(in_flight for in_flight, _ in steps) <= parallel
    store = Simulation(folder, spec).store
    assert_counted_once(store, 27)
    assert all(ledger.score(trial) == made_up_result(trial).score for trial in ledger.trials)
    assert Journal(store).ledger == ledger


@pytest.mark.parametrize(("first", "then"), [("async", "rounds"), ("rounds", "async")])
def test_the_mode_may_change_between_runs(tmp_path, first, then):
    begun = Simulation(tmp_path, spec_of(first))
    done, *running = begun.controller.step()
    write_result(begun.store, done, made_up_result(read_trial(begun.store, done)))
    begun.controller.step([ticket.id for ticket in running])
    assert run(tmp_path, spec_of(then))[0].winner.id == 35


def test_a_loss_says_how_often_its_trial_is_tried(tmp_path):
    simulation = Simulation(tmp_path, spec_of("async", ["random"], parallel=2))
    losses = {
        0: AttemptOutcome(reason="out of memory", attempts=1),
        1: AttemptOutcome(reason="preempted", attempts=None),
    }
    for _ in range(6):
        simulation.controller.step([2], losses)
    assert {id: result.error for id, result in simulation.ledger.results.items()} == {0: "out of memory"}
    assert len(simulation.ledger.attempts[1]) == 6
    for _ in range(3):
        assert 1 not in simulation.ledger.results, "preemptions use up no attempt"
        simulation.controller.step([2], {1: AttemptOutcome(reason="crashed")})
    assert simulation.ledger.results[1].error == "lost 3 times: crashed"


def test_giving_up_blames_no_trial(tmp_path):
    simulation = Simulation(tmp_path, spec_of("async"))
    simulation.controller.step()
    simulation.controller.give_up("no such image")
    assert Journal(simulation.store).ledger.ending.error == "no such image"
    assert {result.state for result in run(tmp_path, spec_of("async"))[0].results.values()} == {"succeeded"}
