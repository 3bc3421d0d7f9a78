"""A budget larger than the space."""

from collections import Counter

import pytest

from tests.helpers import Simulation, make_spec
from tests.search.test_async import run

NETWORKS = 6  # of one stage with 3 nodes


def spec_of(strategies, children=9, mode="rounds", parallel=4):
    budget = {"children": children, "parallel": parallel, "mode": mode}
    return make_spec(space={"nodes": [3]}, strategies=strategies, budget=budget, grid={"lr": [0.1, 0.2]})


@pytest.mark.parametrize("mode", ["rounds", "async"])
@pytest.mark.parametrize("parallel", [3, 8])
@pytest.mark.parametrize("strategies", [["surrogate"], ["evolution", "surrogate", "ga"]], ids="+".join)
def test_the_grid_follows_the_last_child_through_losses_and_restarts(tmp_path, strategies, parallel, mode):
    ledger, _ = run(tmp_path, spec_of(strategies, mode=mode, parallel=parallel), losing=0.2, restarting=0.2)
    children = {kind: 9 if kind == "ga" else NETWORKS for kind in strategies}
    assert Counter(trial.strategy for trial in ledger.trials) == children | {"grid": 2, "final": 1}
    assert [trial.stage for trial in ledger.trials[-3:]] == ["grid", "grid", "final"]
    assert ledger.winner


def test_a_new_controller_at_every_step_and_then_a_larger_budget_change_nothing(tmp_path):
    expected = Simulation(tmp_path / "whole", spec_of(["surrogate"])).finish()
    assert Simulation(tmp_path / "stepped", spec_of(["surrogate"])).finish(fresh=True) == expected
    assert Simulation(tmp_path / "stepped", spec_of(["surrogate"], children=1000)).finish() == expected
