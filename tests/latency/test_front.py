"""Searches with `objectives`, with made-up timings and scores."""

from statistics import fmean

import pytest

from nasflow.engines.kubeflow.rounds import rounds_needed
from nasflow.errors import InputError
from nasflow.records.curve import Curve, CurvePoint
from nasflow.records.metric import Metric
from nasflow.records.trial import Result, Trial
from nasflow.search.selection.front import front_of, nearest_to_front, spread_over
from nasflow.search.selection.halving import SuccessiveHalving
from nasflow.search.selection.ranking import Ranked, best_model
from nasflow.search.setup.resolving import resolve_spec
from nasflow.search.status import search_status
from nasflow.spec.budget import EarlyStopping
from tests.helpers import Simulation, command, made_up_result, make_spec

FRONT = {"space": {"nodes": [4, 5]}, "objectives": ["score", "latency_ms"], "budget": {"children": 16}, "winners": 3}


def points(*pairs):
    return [Ranked(Trial.model_construct(id=id, cost=cost), score) for id, (cost, score) in enumerate(pairs)]


def pairs(ranked):
    return [(each.trial.cost, each.score) for each in ranked]


def slower_is_better(trial):
    result = made_up_result(trial)
    score = 0.5 + trial.cost / 20 + (0 if trial.is_final else result.score / 100)
    return result.model_copy(update={"score": score, "model": "weights/made-up" if trial.is_final else None})


def test_the_winners_are_the_best_score_and_then_the_knees_of_the_front():
    every = points((1, 0.3), (2, 0.8), (2, 0.7), (3, 0.8), (7, 0.81), (8, 0.9), (30, 0.91), (32, 0.92), (40, 0.5))
    front = front_of(every, Metric())
    assert pairs(front) == [(1, 0.3), (2, 0.8), (7, 0.81), (8, 0.9), (30, 0.91), (32, 0.92)]
    assert pairs(spread_over(front, Metric(), 3)) == [(32, 0.92), (2, 0.8), (8, 0.9)]
    assert pairs(nearest_to_front(every, Metric(), 7))[-1] == (3, 0.8)
    assert pairs(front_of(points((1, 90), (2, 95), (3, 80)), Metric("perplexity"))) == [(1, 90), (3, 80)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"grid": {"lr": [0.1, 0.2]}, "retrain": True},
        {"final": {"teacher": "front"}},
        {"budget": {"mode": "async", "children": 16}},
    ],
)
def test_a_search_ends_with_trained_winners_fastest_first_within_its_planned_rounds(keys, device, tmp_path):
    search = Simulation(tmp_path, make_spec(**FRONT | keys))
    planned_rounds = rounds_needed(search.manifest, search.ledger)
    ledger = search.finish(slower_is_better, fresh="final" in keys)
    status = search_status(search.manifest, search.journal)
    latencies = [winner["latency_ms"] for winner in status["winners"]]
    assert len(set(latencies)) == 3 and latencies == sorted(latencies)
    assert status["winner"] == max(status["winners"], key=lambda winner: winner["validation"])
    assert [trial.id for trial in ledger.trials if trial.is_final] == sorted(ledger.ending.winners)
    assert len(search.rounds) <= planned_rounds
    teachers = [(teacher := ledger.trials[each["trial"]].teacher) and teacher.name for each in status["winners"]]
    assert teachers == ([ledger.winner.canonical] * 2 + [None] if "final" in keys else [None] * 3)


def test_a_failed_winner_is_trained_again_and_the_others_are_kept(device, tmp_path):
    def second_final_fails(trial):
        is_second = trial.is_final and sum(each.is_final for each in search.ledger.trials[: trial.id]) == 1
        return Result(state="failed", error="no memory") if is_second else slower_is_better(trial)

    search = Simulation(tmp_path, make_spec(**FRONT))
    assert "the final training failed" in search.finish(second_final_fails).ending.error
    ledger = Simulation(tmp_path, make_spec(**FRONT)).finish(slower_is_better)
    assert len(ledger.ending.winners) == 3 and sum(trial.is_final for trial in ledger.trials) == 4


def test_the_final_scores_decide_which_network_a_search_stands_for_even_before_it_ends(device, tmp_path):
    def second_final_is_best(trial):
        result, earlier = slower_is_better(trial), sum(each.is_final for each in search.ledger.trials[: trial.id])
        return result.model_copy(update={"score": [0.8, 0.9, 0.7][earlier]}) if trial.is_final else result

    ledger = (search := Simulation(tmp_path, make_spec(**FRONT))).finish(second_final_is_best)
    second = [trial for trial in ledger.trials if trial.is_final][1]
    assert resolve_spec(make_spec(), str(tmp_path), None)[1] == second.genotype
    assert best_model(ledger.model_copy(update={"ending": None}), Metric()) == second


def test_the_winners_show_the_cost_that_was_searched(tmp_path):
    def larger_is_better(trial):
        return made_up_result(trial).model_copy(update={"score": trial.cost / 1e9, "params": 1})

    search = Simulation(tmp_path, make_spec(**FRONT | {"objectives": ["multiply_adds", "score"]}))
    search.finish(larger_is_better)
    assert search.manifest.spec.objectives == ["score", "multiply_adds"]
    status, text = search_status(search.manifest, search.journal), command("status", tmp_path)
    costs = [search.manifest.size(winner["genotype"])["multiply_adds"] for winner in status["winners"]]
    assert [winner["cost"] for winner in status["winners"]] == costs and len(costs) == 3
    assert all(f"{cost:,}" in text for cost in costs) and "trial  multiply-adds  parameters" in text


def test_a_child_is_stopped_only_by_children_that_cost_no_more():
    halving = SuccessiveHalving(EarlyStopping(), 3, Metric())
    for cost, score in [(1, 0.3), (2, 0.4), (8, 0.8), (9, 0.9)]:
        curve = Curve().extended(CurvePoint(epoch=1, loss=1, validation=score))
        halving.add(Result(state="succeeded", score=score, curve=curve), cost)
    assert [halving.cutoffs(cost)[1] for cost in (1, 2, 10, None)] == [None, 0.4, 0.9, 0.9]


@pytest.mark.parametrize("strategy", [{"kind": "rl", "batch": 4}, {"kind": "ga", "population": 10}])
def test_among_equal_scores_the_reward_leads_to_cheap_networks(strategy, tmp_path):
    keys = {"objectives": ["score", "params"], "strategies": [strategy], "budget": {"children": 160, "parallel": 10}}
    ledger = Simulation(tmp_path, make_spec(**FRONT | keys)).finish(lambda _: Result(state="succeeded", score=0.9))
    costs = [trial.cost for trial in ledger.trials if trial.is_child]
    assert fmean(costs[-30:]) < 0.9 * fmean(costs[:30])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"objectives": ["latency_ms"]}, "list score and one cost"),
        ({"objectives": ["score", "params", "latency_ms"]}, "bound other costs with `limits`"),
        ({"final": {"teacher": "front"}}, "only a search with a cost"),
        ({"final": {"teacher": 3}}, "teacher must be front, none, or the path"),
    ],
)
def test_a_bad_spec_is_explained(keys, message):
    with pytest.raises(InputError, match=message):
        make_spec(**keys)
