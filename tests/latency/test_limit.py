"""Searches under a latency limit, with made-up timings and scores."""

import pytest

from nasflow.errors import InputError
from nasflow.runtimes.predictor import fit_predictor
from nasflow.search.journal.ledger import Owner
from nasflow.search.setup.start import start_search
from nasflow.search.status import search_status
from nasflow.store import open_store
from tests.helpers import Simulation, make_spec

SPACE = {"kind": "genetic", "nodes": [4, 5]}
LIMIT = 0.5


def limited(**keys):
    return make_spec(**{"space": SPACE, "limits": {"latency_ms": LIMIT}, "budget": {"children": 10}} | keys)


def true_ms(search, device, genotype):
    return search.manifest.size(genotype)["multiply_adds"] / 1e6 * device.surprise(genotype)


@pytest.mark.parametrize("strategy", ["surrogate", "random", "evolution", {"kind": "rl", "batch": 2}, "ga"])
def test_a_child_that_is_slower_than_predicted_costs_no_training_and_no_budget(strategy, device, tmp_path):
    device.surprise = lambda genotype: 1 + genotype.count("1") % 2
    search = Simulation(tmp_path, limited(strategies=[strategy]))
    samples = len(device.timed)
    ledger = search.finish()
    assert any(true_ms(search, device, genotype) > LIMIT for genotype in device.timed[samples:])
    assert sum(trial.is_child for trial in ledger.trials) == 10
    for trial in ledger.trials:
        assert trial.latency_ms == pytest.approx(true_ms(search, device, trial.canonical), rel=1e-3)
        assert trial.latency_ms <= LIMIT


def test_load_that_comes_later_changes_no_latency_and_a_new_controller_times_nothing_again(device, tmp_path):
    quiet = Simulation(tmp_path / "quiet", limited()).finish()
    search = Simulation(tmp_path / "loaded", limited())
    device.load, device.timed = 3, []
    assert search.finish(fresh=True).trials == quiet.trials
    assert len(device.timed) == len(set(device.timed)) > 0


@pytest.mark.slow
def test_a_growing_space_stays_within_the_limit(device, tmp_path):
    space = {"kind": "macro", "depth": 2, "max_depth": 8, "grow_every": 2}
    ledger = Simulation(tmp_path, limited(space=space, objectives=["score", "latency_ms"])).finish()
    assert ledger.winner
    assert all(trial.latency_ms <= LIMIT for trial in ledger.trials)


def test_an_impossible_limit_names_the_fastest_child_and_stores_nothing(device, tmp_path):
    with pytest.raises(InputError, match=r"is 0.001, but the fastest child, 0-00-000\|0-00-000-0000, takes 0\.\d+ ms"):
        Simulation(tmp_path, limited(limits={"latency_ms": 0.001}))
    assert not open_store(str(tmp_path)).keys("")


def test_a_limit_that_proves_impossible_after_the_start_can_be_raised(device, tmp_path, monkeypatch):
    monkeypatch.setattr("nasflow.search.setup.planning.check_latency_here", lambda plan: None)  # as on a cluster
    refused = Simulation(tmp_path, limited(limits={"latency_ms": 0.001}, strategies=["rl"])).finish()
    assert "the fastest child" in refused.ending.error and not refused.trials
    assert Simulation(tmp_path, limited(strategies=["rl"])).finish().winner
    with pytest.raises(InputError, match=r"limits\.latency_ms was 0\.5"):
        Simulation(tmp_path, limited(limits={"latency_ms": 3}, strategies=["rl"]))


def test_the_latency_settings_can_be_corrected_until_a_network_has_been_timed(device, tmp_path):
    start_search(
        open_store(str(tmp_path)), limited(latency={"agent": True, "provider": "Typo"}), None, Owner(engine="test")
    )
    assert Simulation(tmp_path, limited()).manifest.spec.latency.provider == "CPUExecutionProvider"
    with pytest.raises(InputError, match=r"latency\.threads was 1"):
        Simulation(tmp_path, limited(latency={"threads": 2}))


def test_the_status_gives_the_latency_of_the_winner_and_of_the_baseline(device, tmp_path):
    (search := Simulation(tmp_path, limited(baseline=True))).finish()
    status = search_status(search.manifest, search.journal)
    assert status["winners"] == [status["winner"]] and status["timed_on"] == "made up"
    assert status["winner"]["latency_ms"] <= LIMIT < status["baseline"]["latency_ms"] == 100


def test_the_predictor_recovers_the_cost_of_each_term():
    def terms(genotype):
        return {"call": 1, "a": 1e8 * genotype.count("a"), "b": genotype.count("b")}

    predict = fit_predictor(terms, ["", "a", "b", "aab"], [0.5, 2.5, 3.5, 7.5])
    assert predict("aaabb") == pytest.approx(12.5)
