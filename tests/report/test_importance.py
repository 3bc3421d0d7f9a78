"""Which decisions mattered most, on scores whose causes are known."""

import numpy as np
import pytest

from nasflow.records.trial import Trial
from nasflow.spaces.cell.space import CellSpace
from nasflow.spaces.genetic import GeneticSpace
from nasflow.spaces.macro.space import MacroSpace
from nasflow.spaces.pretrained.space import PretrainedSpace
from nasflow.views.html.decisions import traits
from nasflow.views.html.importance import importances


def random_networks(rng, count):
    return [
        {"x": float(rng.random()), "act": str(rng.choice(["relu", "gelu", "tanh"]))}
        | {f"bit{number}": bool(rng.integers(2)) for number in range(20)}
        for _ in range(count)
    ]


def clear(networks, scores):
    return {each.name: each for each in importances(networks, scores) if each.is_clear}


def test_planted_effects_are_found_in_order_with_their_best_values():
    networks = random_networks(rng := np.random.default_rng(0), 200)
    scores = [-8 * (n["x"] - 0.5) ** 2 + 0.6 * (n["act"] == "gelu") + rng.normal(0, 0.2) for n in networks]
    found = clear(networks, scores)
    assert (list(found), found["act"].best) == (["x", "act"], "gelu")
    low, high = map(float, found["x"].best.split(" to "))
    assert low < 0.5 < high and 0.7 < found["x"].share + found["act"].share < 1


@pytest.mark.parametrize("count", [12, 60])
def test_noise_is_rarely_called_clear(count):
    rng = np.random.default_rng(1)
    assert sum(bool(clear(random_networks(rng, count), rng.random(count))) for _ in range(100)) <= 10


def test_a_decision_that_only_follows_another_is_not_credited():
    networks = [{"cause": n % 2, "echo": n % 2 if n > 10 else 0} for n in range(100)]
    assert list(clear(networks, [n["cause"] for n in networks])) == ["cause"]


def test_a_conditional_decision_is_judged_only_where_it_applies():
    networks = [{"optimiser": "adam"} if n % 2 else {"optimiser": "sgd", "momentum": n % 4} for n in range(40)]
    assert list(clear(networks, [float(n["optimiser"] == "sgd") for n in networks])) == ["optimiser"]


def test_equal_scores_or_equal_decisions_explain_nothing():
    assert importances([{"x": [n % 2]} for n in range(20)], [1.0] * 20) == []
    assert importances([{"x": 1}] * 20, range(20)) == []


@pytest.mark.parametrize(
    ("space", "genotype", "expected"),
    [
        (GeneticSpace, "1-01|0;widths.0=8", {"stage 1: edge 1 to 3": False, "stage 1: edges": 2, "stage 2: edges": 0}),
        (MacroSpace, "3x3x36|5x1x48(1)", {"layers": 2, "layer 2: height": 5, "layer 2: inputs": 1}),
        (
            CellSpace,
            "add/tanh|mul/relu|mul/sigmoid|add/sin|1|0",
            {"node 1: activation": "relu", "memory from": "node 1"},
        ),
        (PretrainedSpace, "resnet18.a1@96:11-10", {"backbone": "resnet18.a1", "stages": 2, "stage 2: blocks": 1}),
    ],
)
def test_each_space_has_its_decisions_read(space, genotype, expected):
    trial = Trial.model_construct(genotype=genotype, choices={"training.lr": 0.1})
    assert traits(space.model_construct(), trial).items() > (expected | trial.choices).items()
