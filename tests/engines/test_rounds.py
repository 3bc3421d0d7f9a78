import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from nasflow.engines.kubeflow.rounds import loop_round_count, rounds_needed, why_too_large, with_strategies
from nasflow.search.journal.ledger import Ledger
from nasflow.search.manifest import Plan
from tests.helpers import Simulation, make_spec


@pytest.mark.slow
@settings(max_examples=40)
@example(
    strategies=["rl"],
    sizes=(4, 2),
    budget={"children": 12, "parallel": 4},
    space={"kind": "macro", "depth": 1, "grow_every": 1},
    earlier_rounds=0,
)
@example(
    strategies=["surrogate", "ga"],
    sizes=(1, 3),
    budget={"children": 14, "parallel": 4},
    space={"nodes": [3]},
    earlier_rounds=0,
)
@given(
    strategies=st.lists(
        st.sampled_from(["rl", "ga", "random", "surrogate", "evolution"]), min_size=1, max_size=3, unique=True
    ),
    sizes=st.tuples(st.integers(1, 5), st.integers(2, 7)),
    budget=st.fixed_dictionaries({"children": st.integers(1, 14), "parallel": st.integers(1, 9)}),
    space=st.sampled_from([{"nodes": [3]}, {}, *({"kind": "macro", "depth": 1, "grow_every": n} for n in (1, 3))]),
    earlier_rounds=st.integers(0, 3),
)
def test_the_bound_on_rounds_holds_from_the_start_and_on_resuming(
    tmp_path_factory, strategies, sizes, budget, space, earlier_rounds
):
    options = {"rl": {"batch": sizes[0]}, "ga": {"population": sizes[1]}}
    listed = [{"kind": kind} | options.get(kind, {}) for kind in strategies]
    spec = make_spec(strategies=listed, budget=budget, space=space, grid={"lr": [1, 2, 3]})
    simulation = Simulation(tmp_path_factory.mktemp("search"), spec)
    for _ in range(earlier_rounds):
        simulation.round()
    if earlier_rounds:
        simulation.round(lambda trial: None)
    bound, simulation.rounds = rounds_needed(simulation.manifest, simulation.ledger), []
    simulation.finish()
    assert len(simulation.rounds) <= bound


def test_the_bound_is_close_since_every_spare_round_costs_pods(tmp_path):
    simulation = Simulation(tmp_path, make_spec(strategies=["rl", "ga", "random"], budget={"children": 24}))
    bound = rounds_needed(simulation.manifest, simulation.ledger)
    simulation.finish()
    assert bound <= 1.2 * len(simulation.rounds)


@pytest.mark.parametrize(
    ("kinds", "expected"), [(["rl"], ["rl"]), (["ga"], ["ga"]), (["rl", "ga", "random"], ["random", "ga", "rl"])]
)
def test_a_named_pipeline_fixes_the_strategies_and_keeps_their_settings(kinds, expected):
    fixed = with_strategies(make_spec(strategies=["random", {"kind": "ga", "population": 3}], seed=7), kinds)
    assert ([strategy.kind for strategy in fixed.strategies], fixed.seed) == (expected, 7)
    assert all(strategy.population == 3 for strategy in fixed.strategies if strategy.kind == "ga")


@pytest.mark.parametrize(
    ("budget", "fits"),
    [
        ({"children": 150, "parallel": 8}, True),
        ({"children": 160, "parallel": 8}, False),
        ({"children": 55, "parallel": 1}, True),
        ({"children": 60, "parallel": 1}, False),
        ({"children": 320, "parallel": 8, "per_pod": 4}, True),
        ({"hours": 1000, "parallel": 8}, True),
        ({"hours": 1000, "parallel": 300}, False),
    ],
)
def test_a_search_in_rounds_stays_within_the_workflows_record(budget, fits):
    plan = Plan(spec=make_spec(strategies=["random"], budget=budget), genotype=None)
    assert (why_too_large(plan, Ledger(), loop_round_count(plan, Ledger())) is None) == fits
