"""What every strategy must do on every space."""

import json

import pytest

from nasflow.common.seeding import random_stream
from nasflow.spaces.cell.space import CellSpace
from nasflow.spaces.custom.space import CustomSpace
from nasflow.spaces.genetic import GeneticSpace
from nasflow.spaces.macro.space import MacroSpace
from nasflow.strategies import STRATEGIES
from nasflow.strategies.base import State

SPACES = {
    "genetic": GeneticSpace(),
    "cell": CellSpace(),
    "one bit": GeneticSpace(nodes=[2]),
    "growing macro": MacroSpace(depth=1, grow_by=1, grow_every=7, max_depth=4),
    "one network": MacroSpace(depth=1, grow_by=0, filter_sizes=[3], filters=[8]),
    "ranges": CustomSpace(
        command=["unused"],
        decisions={"a": ["p", "q"], "b": {"low": 0, "high": 1.0, "when": {"a": "p"}}, "c": [1, 2, 4]},
    ),
}
pytestmark = [
    pytest.mark.parametrize("settings", [STRATEGIES[kind]() for kind in STRATEGIES.built_in], ids=lambda s: s.kind),
    pytest.mark.parametrize("space", SPACES.values(), ids=SPACES),
]


def drive(settings, space, seed=0, parallel=5, restart=False, failing=0.2):
    def rebuilt(strategy):
        if not restart:
            return strategy
        state, fresh = strategy.state(), settings.build(space, seed, parallel)
        fresh.load_state(State(json.loads(json.dumps(state.values)), state.arrays, state.parts))
        return fresh

    strategy, proposals, told = settings.build(space, seed, parallel), [], 0
    while len(proposals) < 30:
        while len(proposals) - told < parallel and (proposal := strategy.ask(len(proposals))):
            proposals.append(proposal)
        if len(proposals) == told:
            assert strategy.may_run_out, "it waits, but no result is due"
            break
        strategy = rebuilt(strategy)
        for child in range(told, len(proposals)):
            rng = random_stream("score", child)
            strategy.tell(child, None if rng.random() < failing else rng.random())
        strategy, told = rebuilt(strategy), len(proposals)
    return proposals


def test_a_restart_from_its_state_changes_nothing(settings, space):
    assert drive(settings, space, restart=True) == drive(settings, space)


def test_every_child_has_the_depth_that_its_number_calls_for_even_if_all_fail(settings, space):
    for child, proposal in enumerate(drive(settings, space, failing=1)):
        plainest = space.decode([0] * len(space.decisions(child)))
        assert space.canonical(proposal.genotype).count("|") == plainest.count("|")


def test_the_seed_matters_where_there_is_a_choice(settings, space):
    courses = (tuple(proposal.genotype for proposal in drive(settings, space, seed)) for seed in range(10))
    first = next(courses)
    assert all(course == first for course in courses) == (space is SPACES["one network"])
