from collections import Counter

import pytest

from nasflow.common.seeding import derive_seed
from nasflow.records.checksums import with_checksum
from nasflow.records.metric import Metric
from nasflow.records.trial import Result
from nasflow.search.selection.ranking import best_architecture
from nasflow.search.status import search_status
from tests.helpers import Simulation, made_up_result, make_spec

FAILED = Result(state="failed", error="boom")
DIVERGED = Result(state="failed", error="diverged", diverged=True)
ALL_THREE = {"strategies": ["rl", "ga", "random"], "budget": {"children": 9, "parallel": 4}}
SPEC = make_spec(**ALL_THREE, grid={"lr": [0.01, 0.03], "weight_decay": [1e-4, 5e-4, 1e-3]}, training={"limit": 100})
SMALL_SPACE = make_spec(**ALL_THREE, space={"nodes": [3]})


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    simulation = Simulation(tmp_path_factory.mktemp("undisturbed"), SPEC)
    simulation.finish()
    return simulation


def test_budgets_are_exact_and_rounds_fit_the_parallel_limit(undisturbed):
    trials = undisturbed.ledger.trials
    assert Counter(trial.strategy for trial in trials) == {"rl": 9, "ga": 9, "random": 9, "grid": 6, "final": 1}
    assert [trial.stage for trial in trials] == ["search"] * 27 + ["grid"] * 6 + ["final"]
    assert max(map(len, undisturbed.rounds)) == 4
    assert all(trial.seed == derive_seed(0, trial.canonical, trial.repeat) for trial in trials)


def test_the_best_architecture_goes_to_the_grid_and_its_best_point_to_the_final(undisturbed):
    ledger = undisturbed.ledger
    *grid, final = ledger.trials[27:]
    assert {trial.genotype for trial in [*grid, final]} == {best_architecture(ledger, Metric()).trial.genotype}
    assert len({str(trial.training) for trial in grid}) == 6
    assert {trial.training["limit"] for trial in grid} == {100}
    assert final.training == max(grid, key=ledger.score).training | {"epochs": 20, "limit": None}
    assert ledger.winner.id == final.id


def test_a_new_controller_at_every_step_takes_the_same_course(undisturbed, tmp_path):
    assert Simulation(tmp_path, SPEC).finish(fresh=True) == undisturbed.ledger


def test_lost_attempts_do_not_change_the_course(undisturbed, tmp_path):
    attempts = Counter()

    def flaky(trial):
        attempts[trial.id] += 1
        return made_up_result(trial) if attempts[trial.id] > trial.id % 3 else None

    assert Simulation(tmp_path, SPEC).finish(flaky) == undisturbed.ledger


@pytest.mark.parametrize("kind", ["rl", "ga", "random"])
def test_a_strategy_does_not_depend_on_the_others(undisturbed, tmp_path, kind):
    alone = Simulation(tmp_path, make_spec(strategies=[kind], budget={"children": 9}, training={"limit": 100})).finish()
    in_parallel = [trial.genotype for trial in undisturbed.ledger.trials if trial.strategy == kind]
    assert [trial.genotype for trial in alone.trials[:9]] == in_parallel


def test_only_the_ga_retrains_a_repeat(tmp_path):
    simulation = Simulation(tmp_path, SMALL_SPACE)
    ledger = simulation.finish()
    children = ledger.trials[:27]
    trained = [ledger.trials[ticket.id] for tickets in simulation.rounds for ticket in tickets][:-1]
    assert len({(trial.canonical, trial.repeat) for trial in trained}) == len(trained) < 20
    assert {trial.strategy for trial in children if trial.repeat} == {"ga"}
    assert len({trial.seed for trial in children if trial.strategy == "ga"}) == 9
    for trial in (trial for trial in children if trial not in trained):
        first = ledger.trials[trial.reuses]
        assert (trial.canonical, ledger.score(trial)) == (first.canonical, ledger.score(first))
        assert ledger.results[trial.id].train_seconds == 0


@pytest.mark.parametrize("unlucky", [Result(state="succeeded", score=0.1), DIVERGED])
def test_the_winner_has_the_best_mean_not_the_luckiest_training(tmp_path, unlucky):
    def train(trial):
        if trial.genotype == "0" and trial.repeat:
            return unlucky
        return Result(state="succeeded", score=0.6 if trial.genotype == "1" else 0.9)

    spec = make_spec(space={"nodes": [2]}, strategies=["ga", "random"], budget={"children": 20})
    ledger = Simulation(tmp_path, spec).finish(train)
    assert {unlucky.score, 0.9} < {result.score for result in ledger.results.values()}
    assert ledger.trials[-1].genotype == "1"


def test_a_failed_child_never_wins_and_the_search_goes_on(undisturbed, tmp_path):
    doomed = undisturbed.ledger.trials[-1].canonical
    ledger = Simulation(tmp_path, SPEC).finish(lambda t: FAILED if t.canonical == doomed else made_up_result(t))
    assert FAILED in ledger.results.values()
    assert len(ledger.trials) == 34
    assert ledger.winner.canonical != doomed


def test_a_trial_that_is_always_lost_fails_after_three_attempts(tmp_path):
    simulation = Simulation(tmp_path, SPEC)
    ledger = simulation.finish(lambda trial: made_up_result(trial) if trial.id else None)
    assert sum(ticket.id == 0 for tickets in simulation.rounds for ticket in tickets) == 3
    assert ledger.results[0].error.startswith("lost")
    assert ledger.winner.id == 33


def test_stopping_the_run_does_not_use_up_a_trials_attempts(undisturbed, tmp_path):
    for _ in range(5):
        Simulation(tmp_path, SPEC).round(lambda trial: None)
    assert Simulation(tmp_path, SPEC).finish() == undisturbed.ledger


@pytest.mark.parametrize(
    "content", [b'{"state": "succ', b'{"state": "succeeded", "score": NaN}', b'{"state": "succeeded"}']
)
@pytest.mark.parametrize("has_checksum", [False, True])
def test_an_unsound_result_is_trained_again(undisturbed, tmp_path, content, has_checksum):
    content = with_checksum(b'{"crc32":"00000000",' + content[1:]) if has_checksum else content
    simulation = Simulation(tmp_path, SPEC)
    simulation.store.put(f"{simulation.round()[0].folder}/result.json", content)
    assert [ticket.id for ticket in simulation.round()] == [0]
    assert simulation.finish() == undisturbed.ledger


def test_the_search_fails_with_the_cause_if_every_child_does(tmp_path):
    simulation = Simulation(tmp_path, SMALL_SPACE)
    simulation.finish(lambda trial: FAILED)
    status = search_status(simulation.manifest, simulation.journal)
    assert (status["state"], status["winner"]) == ("failed", None)
    assert status["error"].startswith("every child failed, most often with: boom;")


def test_if_the_whole_grid_fails_the_final_keeps_the_training_settings(tmp_path):
    spec = make_spec(strategies=["random"], budget={"children": 2}, grid={"lr": [8, 9]})
    ledger = Simulation(tmp_path, spec).finish(lambda t: FAILED if t.stage == "grid" else made_up_result(t))
    assert ledger.winner.training["lr"] == spec.child_training.lr


def test_a_failed_final_fails_the_search_and_a_rerun_tries_it_again(tmp_path):
    ledger = Simulation(tmp_path, SPEC).finish(lambda t: FAILED if t.stage == "final" else made_up_result(t))
    assert ledger.ending.error.startswith("the final training failed: boom;")
    rerun = Simulation(tmp_path, SPEC)
    assert rerun.finish().winner.id == 34
    assert len(rerun.rounds) == 1
    assert rerun.ledger.trials[34].seed != rerun.ledger.trials[33].seed


@pytest.mark.parametrize(("failure", "trainings"), [(DIVERGED, 2), (FAILED, 10)])
def test_only_divergence_is_a_failure_worth_reusing(tmp_path, failure, trainings):
    spec = make_spec(space={"nodes": [2]}, strategies=["random"], budget={"children": 10, "parallel": 1})
    ledger = Simulation(tmp_path, spec).finish(lambda trial: failure)
    assert sum(trial.reuses is None for trial in ledger.trials) == trainings


@pytest.mark.parametrize(("grid", "stages"), [({}, ["final"]), ({"lr": [1, 2]}, ["grid", "grid", "final"])])
def test_a_given_genotype_has_no_search_stage(tmp_path, grid, stages):
    ledger = Simulation(tmp_path, make_spec(grid=grid), genotype="0-01 | 1").finish()
    assert [(trial.stage, trial.genotype) for trial in ledger.trials] == [(stage, "0-01|1") for stage in stages]
