"""The stage between the probes and the grid, with made-up scores."""

import pytest

from nasflow.engines.kubeflow.rounds import rounds_needed
from nasflow.records.trial import Result
from nasflow.search.ranking import ranked_architectures
from nasflow.search.status import search_status
from tests.helpers import Simulation, made_up_result


def rungs(ledger):
    shortlist = [trial for trial in ledger.trials if trial.stage == "shortlist"]
    return [[trial for trial in shortlist if trial.notes["rung"] == rung] for rung in range(3)]


@pytest.mark.parametrize("mode", ["rounds", "async"])
@pytest.mark.parametrize("strategy", ["surrogate", "random", "rl", "ga", "evolution"])
def test_each_rung_keeps_the_better_half_and_doubles_the_epochs(spec, tmp_path, strategy, mode):
    budget = {"children": 18, "parallel": 3, "mode": mode}
    own = spec(space={"shortlist": 7}, strategies=[strategy], budget=budget, training={"epochs": 4})
    search = Simulation(tmp_path, own)
    most_rounds = rounds_needed(search.manifest, search.ledger)
    ledger = search.finish(fresh=True)
    first, second, third = rungs(ledger)
    assert [[trial.training["epochs"] for trial in rung] for rung in rungs(ledger)] == [[1] * 7, [2] * 4, [4] * 2]
    for earlier, later in [(first, second), (second, third)]:
        best = sorted(earlier, key=ledger.score, reverse=True)[: len(later)]
        assert [trial.canonical for trial in later] == [trial.canonical for trial in best]
    assert ledger.winner.canonical == max(third, key=ledger.score).canonical
    assert all(trial.reuses is None for trial in third), "a probe does not stand for a training"
    assert ledger.trials[-2].reuses == max(third, key=ledger.score).id, "the empty grid"
    assert mode == "async" or len(search.rounds) <= most_rounds
    assert search_status(search.manifest, search.journal)["best"]["strategy"] == strategy


def test_a_rung_of_less_than_an_epoch_takes_part_of_the_data(spec, tmp_path):
    ledger = Simulation(tmp_path, spec(space={"shortlist": 5}, training={"batch_size": 16})).finish()
    assert [rung[0].training["limit"] for rung in rungs(ledger)] == [16, 24, None], "of 48, and at least a batch"


def test_the_best_of_each_backbone_and_cut_come_before_any_second_best(spec, tmp_path):
    search = Simulation(tmp_path, spec(budget={"children": 20}))
    ledger = search.finish()
    ranked = [trial.canonical for trial, _ in ranked_architectures(ledger, search.manifest.metric)]
    leaders = {next(name for name in ranked if name.count("-") == dashes) for dashes in (1, 2, 3)}
    *firsts, fourth = [trial.canonical for trial in rungs(ledger)[0]]
    assert (set(firsts), fourth) == (leaders, next(name for name in ranked if name not in leaders))
    assert [trial.canonical for trial in ledger.trials[:2]] == ["resnet@48:1-11-111-11", "resnet@48:1-11-111"]


def test_the_best_probe_wins_if_the_whole_shortlist_fails(spec, tmp_path):
    failed = Result(state="failed", error="no memory")
    ledger = Simulation(tmp_path, spec()).finish(lambda t: failed if t.stage == "shortlist" else made_up_result(t))
    assert ledger.winner.canonical == max(ledger.trials[:6], key=ledger.score).canonical


def test_a_larger_budget_trains_only_the_newcomers(spec, tmp_path):
    Simulation(tmp_path, spec(budget={"children": 3})).finish()
    ledger = Simulation(tmp_path, spec(budget={"children": 30})).finish()
    first, second, _ = rungs(ledger)
    assert len({trial.canonical for trial in first}) == len(first) > 4
    assert ledger.winner.canonical == max(second, key=ledger.score).canonical


def test_a_strategy_may_be_named_after_the_stage(spec, tmp_path):
    for children in (4, 8):
        own = spec(strategies=[{"kind": "random", "name": "shortlist"}], budget={"children": children})
        assert sum(trial.is_child for trial in Simulation(tmp_path, own).finish().trials) == children
