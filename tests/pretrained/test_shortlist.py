"""The stages around the probes, with made-up scores: stock networks, the shortlist, effort and promotions."""

import pytest

from nasflow.engines.kubeflow.rounds import rounds_needed, why_too_large
from nasflow.records.trial import Result
from nasflow.search.journal.ledger import Ledger
from nasflow.search.manifest import Plan
from nasflow.search.selection.ranking import ranked_architectures
from nasflow.search.status import search_status
from nasflow.spaces.pretrained import effort
from tests.helpers import Simulation, made_up_result


def with_recipe(ledger, *recipes):
    return [trial for trial in ledger.trials if trial.notes.get("recipe") in recipes]


def scoring(score_of):
    """Makes results with these scores. A promotion repeats the score of the trial that it promotes."""
    scores = {}

    def train(trial):
        scores[trial.id] = score = scores[trial.promotion.trial] if trial.promotion else score_of(trial)
        return Result(state="succeeded", score=score, test=score if trial.is_final else None, params=1, model="kept")

    return train


def by_stage(search=0.5, shortlist=0.6, final=0.7):
    return scoring(lambda t: {"search": search, "shortlist": shortlist, "final": final}[t.stage] + t.child / 1e4)


@pytest.mark.parametrize("mode", ["rounds", "async"])
@pytest.mark.parametrize("strategy", ["surrogate", "random", "rl", "ga", "evolution"])
def test_whole_backbones_come_first_and_the_shortlists_leader_tries_the_other_recipes(spec, tmp_path, strategy, mode):
    budget = {"children": 18, "parallel": 3, "mode": mode}
    search = Simulation(tmp_path, spec("resnet", "uncut", space={"shortlist": 5}, strategies=[strategy], budget=budget))
    most_rounds = rounds_needed(search.manifest, search.ledger)
    ledger = search.finish(fresh=True)
    assert [trial.canonical for trial in ledger.trials[:2]] == ["resnet@48:1-11-111-11", "uncut@48:1"]
    assert sum(trial.is_child for trial in ledger.trials) == 18
    first, others = with_recipe(ledger, 0), with_recipe(ledger, *range(1, 9))
    assert len({trial.canonical for trial in first}) == len(first) == 5
    assert {trial.canonical for trial in others} == {max(first, key=ledger.score).canonical}
    assert len({str(trial.training) for trial in others}) == len(search.manifest.recipes) - 1 > 1
    assert all(trial.reuses is None for trial in first), "a probe does not stand for a training"
    assert mode == "async" or len(search.rounds) <= most_rounds


def test_a_pipelines_rounds_are_estimated_before_the_backbones_are_chosen(spec, tmp_path):
    early, planned = Plan(spec=spec(), genotype=None), Simulation(tmp_path, spec()).manifest
    assert why_too_large(early, Ledger(), rounds := rounds_needed(early, Ledger())) is None
    assert rounds + 1 == rounds_needed(planned, Ledger()), "one more round probes the stock network"


def test_the_best_stock_network_is_fine_tuned_however_poor_its_probe(spec, tmp_path):
    search = Simulation(tmp_path, spec(space={"shortlist": 2}, budget={"children": 18}))
    ledger = search.finish(scoring(lambda trial: 0.1 if trial.is_stock else 0.5 + trial.id / 1000))
    best_child, stock = with_recipe(ledger, 0)
    assert stock.canonical == "resnet@48:1-11-111-11" != best_child.canonical


@pytest.mark.parametrize(("families", "trained"), [(["fixed", "resnet"], "resnet"), (["fixed"], "fixed")])
def test_a_network_that_is_too_costly_to_train_leaves_its_place_to_any_other(spec, tmp_path, families, trained):
    own = spec(*families, training={"batch_size": 4}, final={}, budget={"hours": 0.001, "children": 4})
    search = Simulation(tmp_path, own)
    ledger = search.finish(scoring(lambda t: 0.9 if t.is_search and t.canonical.startswith("fixed") else 0.5))
    assert search.manifest.training_of("fixed@48").limit < 24, "its probe reads 48 images"
    assert {trial.canonical.partition("@")[0] for trial in with_recipe(ledger, 0)} == {trained}
    assert ledger.winner.canonical.startswith("fixed"), "its probe still wins"


@pytest.mark.parametrize(("lead", "flips"), [(0.01, True), (0.2, False)])
def test_another_recipe_needs_a_clear_lead(spec, tmp_path, lead, flips):
    train = scoring(lambda t: 0.99 if t.is_final else 0.5 + lead * (t.stage == "shortlist" and not t.training["flip"]))
    assert bool(Simulation(tmp_path, spec()).finish(train).winner.training["flip"]) == flips


def test_no_recipe_changes_a_key_that_the_user_chose(spec, tmp_path):
    ledger = Simulation(tmp_path, spec(training={"flip": False, "lr": 0.004, "epochs": 2})).finish()
    assert {(trial.training["flip"], trial.training["lr"]) for trial in ledger.trials} == {(False, 0.004)}


@pytest.mark.parametrize("best", ["search", "shortlist", "final"])
def test_the_best_candidate_on_the_validation_split_wins(spec, tmp_path, best):
    search = Simulation(tmp_path, spec())
    ledger = search.finish(by_stage(**{best: 0.9}))
    status, promotion = search_status(search.manifest, search.journal), ledger.winner.promotion
    assert status["winner"]["validation"] == max(result.score for result in ledger.results.values())
    assert (ledger.trials[promotion.trial].stage if promotion else "final") == best
    assert (status["winner"]["training"]["epochs"] == 0) == (best == "search")
    assert any("no final training beat" in note for note in status["notes"]) == (best != "final")


def test_a_longer_training_that_scores_worse_does_not_replace_the_winner(spec, tmp_path):
    first = Simulation(tmp_path, spec()).finish(by_stage()).winner
    ledger = Simulation(tmp_path, spec(final={"epochs": 9})).finish(by_stage(final=0.65))
    assert (ledger.trials[-1].training["epochs"], ledger.winner) == (9, first)


def test_the_stock_network_is_the_best_whole_backbone_within_the_limits_and_is_the_baseline(spec, tmp_path):
    limit = Simulation(tmp_path / "free", spec()).manifest.size("resnet@32")["multiply_adds"]
    own = spec("convnext", "resnet", "fixed", limits={"multiply_adds": limit}, baseline=True)
    search = Simulation(tmp_path / "limited", own)
    ledger = search.finish(scoring(lambda t: 0.9 if t.is_final else 0.5 + 0.1 * t.canonical.startswith("resnet")))
    status, whole = search_status(search.manifest, search.journal), "resnet@32:1-11-111-11"
    probed = [trial.canonical for trial in ledger.trials if trial.is_stock and trial.is_search]
    assert probed == ["convnext@48:1-11-111-11", whole], "the third backbone is too large at every size"
    assert (status["stock"]["genotype"], status["stock"]["test"], status["baseline"]["genotype"]) == (whole, 0.6, whole)
    assert status["stock"].keys() == status["winner"].keys()
    assert [ledger.trials[-1].training[key] for key in ("freeze", "layer_decay", "resolution")] == [0, 1, 1]


def test_a_front_has_the_most_accurate_network_even_if_training_spoiled_it(spec, tmp_path):
    train = scoring(lambda t: 0.95 if t.id == 0 else 0.3 + t.cost / 1e8 + 0.1 * t.is_final)
    ledger = Simulation(tmp_path, spec(objectives=["score", "multiply_adds"], winners=3)).finish(train)
    winners = [ledger.trials[id] for id in ledger.ending.winners]
    assert (winners[0].promotion.trial, len(winners)) == (0, 3)
    assert [trial.cost for trial in winners] == sorted((trial.cost for trial in winners), reverse=True)


def test_cheap_networks_get_more_epochs_and_hours_buy_more_for_all(spec, tmp_path):
    def epochs(hours, genotype):
        budget = {"hours": hours, "children": 2}
        manifest = Simulation(tmp_path / str(hours), spec(training={}, final={}, budget=budget)).manifest
        short = manifest.training_of(genotype)
        return short.epochs, manifest.final_training(genotype, short).epochs

    (short, final), cheaper, longer = epochs(0.002, "resnet@48"), epochs(0.002, "resnet@32"), epochs(0.006, "resnet@48")
    assert 5 < short < cheaper[0] and final == pytest.approx(8 * short, abs=4)
    assert longer == pytest.approx((3 * short, 3 * final), rel=0.1)


def test_a_share_of_less_than_an_epoch_takes_part_of_the_data_except_in_the_final_training(spec):
    training = spec().child_training
    short, final = (effort.with_affordable_epochs(training, 1, 10_000, shares, 500, False) for shares in (1, 4))
    assert [(short.epochs, short.limit), (final.epochs, final.limit)] == [(1, 500), (1, None)]


def test_more_hours_extend_a_finished_search(spec, tmp_path):
    def finals(hours):
        own = spec(training={}, final={}, budget={"hours": hours, "children": 2})
        trials = Simulation(tmp_path, own).finish(by_stage()).trials
        return [trial.training["epochs"] for trial in trials if trial.is_final and not trial.promotion]

    (first,), (same, longer) = finals(0.002), finals(0.004)
    assert first == same < longer


def test_the_best_of_each_backbone_and_cut_come_before_any_second_best(spec, tmp_path):
    search = Simulation(tmp_path, spec(budget={"children": 20}, space={"shortlist": 5}))
    ledger = search.finish()
    ranked = [trial.canonical for trial, _ in ranked_architectures(ledger, search.manifest.metric)]
    leaders = {next(name for name in ranked if name.count("-") == dashes) for dashes in (1, 2, 3)}
    leaders.add("resnet@48:1-11-111-11")  # the stock network
    *firsts, last = [trial.canonical for trial in with_recipe(ledger, 0)]
    assert (set(firsts), last) == (leaders, next(name for name in ranked if name not in leaders))


def test_the_best_probe_is_trained_if_the_whole_shortlist_fails(spec, tmp_path):
    failed = Result(state="failed", error="no memory")
    ledger = Simulation(tmp_path, spec()).finish(lambda t: failed if t.stage == "shortlist" else made_up_result(t))
    (final,) = [trial for trial in ledger.trials if trial.is_final and not trial.promotion]
    assert final.canonical == max(ledger.trials[:7], key=ledger.score).canonical


def test_a_larger_budget_trains_only_the_newcomers(spec, tmp_path):
    before = len(with_recipe(Simulation(tmp_path, spec(budget={"children": 3})).finish(), 0))
    first = with_recipe(Simulation(tmp_path, spec(budget={"children": 30})).finish(), 0)
    assert len({trial.canonical for trial in first}) == len(first) > before


@pytest.mark.parametrize("name", ["shortlist", "stock"])
def test_a_strategy_may_be_named_after_a_stage(spec, tmp_path, name):
    for children in (4, 8):
        own = spec(strategies=[{"kind": "random", "name": name}], budget={"children": children})
        assert sum(trial.is_child for trial in Simulation(tmp_path, own).finish().trials) == children
