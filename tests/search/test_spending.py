"""Early stopping, retraining, limits and hours, under the real controller. Results are made up."""

import pytest

from nasflow.common.seeding import random_stream
from nasflow.errors import InputError
from nasflow.records.curve import Curve, CurvePoint
from nasflow.records.metric import Metric
from nasflow.records.trial import Result
from nasflow.search.selection.halving import SuccessiveHalving
from nasflow.search.status import search_status
from nasflow.spec.budget import EarlyStopping
from tests.helpers import Simulation, made_up_result, make_spec, trained

KINDS = ["surrogate", "evolution", "rl", "ga", "random"]


def with_curve(scores, state="succeeded"):
    curve = [CurvePoint(epoch, 1, score) for epoch, score in enumerate(scores, start=1)]
    return Result(state=state, score=scores[-1], curve=Curve().extended(*curve), train_seconds=len(scores))


def quality(trial):
    return float(random_stream(trial.canonical).random())


def obeying_cutoffs(trial):
    scores = [quality(trial) * epoch / 9 for epoch in range(1, 10)]
    stop = next((rung for rung, least in trial.cutoffs.items() if least and scores[rung - 1] < least), None)
    return with_curve(scores[:stop], "stopped" if stop else "succeeded")


def test_the_cutoff_is_the_best_third_in_either_direction():
    for metric, expected in [(Metric(), [None, 2, 3, 4, 4, 5]), (Metric("perplexity"), [None, 1, 1, 1, 2, 2])]:
        halving, cutoffs = SuccessiveHalving(EarlyStopping(), 9, metric), []
        for score in range(1, 7):
            halving.add(with_curve([score], "stopped"))
            cutoffs.append(halving.cutoffs())
        assert cutoffs == [{1: least, 3: None} for least in expected]


def test_a_stopped_child_is_told_as_what_it_was_heading_for_and_never_wins(tmp_path):
    spec = make_spec(strategies=["random"], budget={"children": 60}, training={"epochs": 9}, early_stopping=True)
    search, told = Simulation(tmp_path, spec), {}
    search.controller.strategies["random"].tell = told.__setitem__
    ledger = search.finish(obeying_cutoffs)
    children = [trial for trial in ledger.trials if trial.stage == "search"]
    stopped = [trial for trial in children if ledger.results[trial.id].state == "stopped"]
    assert sum(len(ledger.results[trial.id].curve) for trial in children) < 0.4 * 9 * 60
    assert all(told[trial.child] <= quality(trial) + 1e-9 for trial in stopped)
    assert all(told[trial.child] == pytest.approx(quality(trial)) for trial in stopped if quality(trial) < 0.3)
    assert ledger.trials[-1].genotype == max(children, key=quality).genotype
    assert not ledger.trials[-1].cutoffs
    assert search_status(search.manifest, search.journal)["trials"]["stopped"] == len(stopped) > 40


@pytest.mark.parametrize("mode", ["rounds", "async"])
def test_every_option_together_does_not_depend_on_the_controllers_memory(tmp_path, mode):
    options = {"early_stopping": True, "retrain": True, "baseline": True, "limits": {"params": 40_000}}
    budget = {"children": 6, "parallel": 4, "mode": mode, "hours": 1}
    spec = make_spec(strategies=KINDS, budget=budget, training={"epochs": 9}, **options)
    kept, fresh = (Simulation(tmp_path / str(n), spec).finish(obeying_cutoffs, fresh=n) for n in (0, 1))
    assert kept.trials == fresh.trials
    assert kept.winner.strategy == "final"


def test_a_real_child_stops_at_its_rung(tmp_path):
    budget, training = {"children": 6, "parallel": 1}, {"epochs": 3, "limit": 64}
    spec = make_spec(
        space={"nodes": [4]}, budget=budget, training=training, early_stopping={"factor": 2}, final={"epochs": 1}
    )
    ledger = trained(tmp_path, spec).ledger
    stopped = [(ledger.trials[id], result) for id, result in ledger.results.items() if result.state == "stopped"]
    assert stopped
    assert all(result.score < trial.cutoffs[len(result.curve)] for trial, result in stopped)


def test_retraining_sees_through_a_lucky_score(tmp_path):
    def train(trial):
        score = {0: 0.9, 1: 0.8, 2: 0.79}[trial.child] if trial.strategy == "random" else 0.5 + 0.1 * (trial.id > 4)
        return Result(state="succeeded", score=score)

    ledger = Simulation(tmp_path, make_spec(strategies=["random"], budget={"children": 3}, retrain={"top": 2})).finish(
        train
    )
    first, second, _, *retrained, _, final = ledger.trials
    assert [trial.genotype for trial in retrained] == [first.genotype] * 2 + [second.genotype] * 2
    assert len({trial.seed for trial in [first, second, *retrained]}) == 6
    assert final.genotype == second.genotype


@pytest.mark.parametrize(
    ("space", "limits"), [("genetic", {"params": "3.5e4"}), ("macro", {"params": 30_000, "multiply_adds": 10**6})]
)
def test_every_child_of_every_strategy_is_within_the_limits(tmp_path, space, limits):
    search = Simulation(
        tmp_path,
        make_spec(space={"kind": space}, strategies=KINDS, budget={"children": 8, "parallel": 8}, limits=limits),
    )
    trials, manifest = search.finish().trials, search.manifest
    sizes = [manifest.spec.space.size(trial.genotype, manifest.task.dimensions) for trial in trials]
    loads = [max(size[name] / float(limit) for name, limit in limits.items()) for size in sizes]
    assert len(trials) == 42
    assert 0.9 < max(loads) <= 1
    assert len({trial.canonical for trial in trials}) > 10


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"limits": {"params": 1000}}, "limits.params is 1,000, but the smallest network has 21,826"),
        ({"limits": {"params": 30_000}, "genotype": "genet-1"}, "but this genotype has"),
        ({"final": {"optimiser": "adam"}}, "must set lr too"),
    ],
)
def test_an_impossible_limit_is_refused_at_once(tmp_path, keys, cause):
    with pytest.raises(InputError, match=cause):
        Simulation(tmp_path / "s", make_spec(**keys))
    assert not (tmp_path / "s").exists()


def test_a_tight_limit_stops_the_growth_and_ends_the_search_when_nothing_new_fits(tmp_path):
    space = {"kind": "macro", "depth": 2, "grow_by": 1, "grow_every": 1, "max_depth": 5}
    ledger = Simulation(tmp_path, make_spec(space=space, limits={"params": 960})).finish()
    assert max(trial.genotype.count("|") + 1 for trial in ledger.trials) == 3
    assert ledger.winner.id < 24


@pytest.mark.parametrize("train", [made_up_result, lambda t: Result(state="failed") if t.id else made_up_result(t)])
def test_hours_end_a_search_of_nothing_but_reuses_or_failures(tmp_path, train):
    spec = make_spec(space={"nodes": [2]}, strategies=["random"], budget={"hours": 0.01})
    assert 36 <= len(Simulation(tmp_path, spec).finish(train).trials) <= 60


def test_hours_end_a_search_and_more_hours_extend_it(tmp_path):
    def children(hours, planned):
        search = Simulation(tmp_path, make_spec(budget={"hours": hours, "parallel": 2}))
        for _ in range(3):
            search.round(lambda trial: made_up_result(trial).model_copy(update={"train_seconds": 360}))
        assert search_status(search.manifest, search.journal)["trials"]["planned"] == planned
        ledger = search.finish(lambda trial: made_up_result(trial).model_copy(update={"train_seconds": 360}))
        assert ledger.winner
        return sum(trial.stage == "search" for trial in ledger.trials)

    assert [children(3, 32), children(4, 44)] == [30, 40]


def test_a_baseline_can_be_added_to_a_finished_search(tmp_path):
    final = Simulation(tmp_path, make_spec(budget={"children": 2})).finish().trials[-1]
    ledger = Simulation(tmp_path, make_spec(budget={"children": 2}, baseline=True)).finish()
    assert (ledger.winner.id, len(ledger.trials)) == (final.id, final.id + 2)
    assert (ledger.trials[-1].genotype, ledger.trials[-1].training) == ("resnet18", final.training)
