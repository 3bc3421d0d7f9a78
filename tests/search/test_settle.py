"""Names, transfer, and what follows from the data being text. Results are made up."""

import pytest

from nasflow.common.seeding import random_stream
from nasflow.errors import InputError
from nasflow.records.trial import Result
from nasflow.search.setup.planning import plan_search
from nasflow.search.status import search_status
from nasflow.spaces.named import NAMED
from nasflow.spec.loading import load_spec
from nasflow.views.terminal import status as views
from tests.helpers import Simulation, make_spec

DIVERGED = Result(state="failed", error="diverged", diverged=True)


@pytest.fixture
def text(tmp_path):
    (tmp_path / "corpus.txt").write_text("the cat sat on the mat\n" * 40)
    return {"source": str(tmp_path / "corpus.txt")}


def perplexity(trial):
    score = 100 + 50 * float(random_stream(trial.seed, str(trial.training)).random())
    return DIVERGED if trial.id in (0, 3) else Result(state="succeeded", score=score, test=score, params=1)


def test_text_gets_cells_and_the_lowest_perplexity_wins(tmp_path, text):
    spec = make_spec(data=text, strategies=["random"], budget={"children": 8}, grid={"lr": [0.1, 0.2, 0.3]})
    search, told = Simulation(tmp_path / "s", spec), []
    search.controller.strategies["random"].tell = lambda child, score: told.append(score)
    ledger = search.finish(perplexity)
    scores = [ledger.score(trial) for trial in ledger.trials]
    assert told == [score and pytest.approx(80 / score**2) for score in scores[:8]]
    ranked, status = sorted(filter(None, scores[:8])), search_status(search.manifest, search.journal)
    assert status["strategies"][0]["top"] == {"1": ranked[0], "5": pytest.approx(sum(ranked[:5]) / 5), "15": None}
    assert status["winner"]["genotype"] == ledger.trials[scores.index(ranked[0])].genotype
    assert status["winner"]["training"]["lr"] == ledger.trials[scores.index(min(scores[8:11]))].training["lr"]
    assert (status["metric"], status["winner"]["training"]["batch_size"]) == ("perplexity", 20)
    assert f"test        {scores[-1]:.1f} perplexity" in views.status(status)
    assert Simulation(tmp_path / "s", spec).ledger.ending  # the same spec is the same search


def test_by_character_it_reports_bits(tmp_path, text):
    search = Simulation(tmp_path / "s", make_spec(data=text | {"unit": "character"}), "LSTM")
    search.finish(lambda trial: Result(state="succeeded", score=4, test=8, params=1))
    status = search_status(search.manifest, search.journal)
    assert status["winner"]["bits_per_character"] == {"validation": 2, "test": 3}
    assert "3.000 bpc" in views.status(status)


@pytest.mark.parametrize("name", NAMED)
def test_a_name_brings_its_own_kind_of_space(tmp_path, text, name):
    spec = make_spec(space={"kind": "genetic"}, **({"data": text} if NAMED[name].kind == "cell" else {}))
    manifest = Simulation(tmp_path / "s", spec, name).manifest
    assert (manifest.spec.space.kind, manifest.genotype) == NAMED[name]
    assert Simulation(tmp_path / "s", spec, name).manifest == manifest


def test_a_searchs_winner_transfers_to_other_widths_or_keeps_its_own(tmp_path):
    source = Simulation(tmp_path / "a", make_spec(space={"widths": [5, 6, 7]}, strategies=["random"]))
    with pytest.raises(InputError, match="no winner yet"):
        Simulation(tmp_path / "b", make_spec(), str(tmp_path / "a"))
    winner = source.finish().trials[-1].genotype
    wider = Simulation(tmp_path / "b", make_spec(space={"widths": [9, 9, 9]}), str(tmp_path / "a")).manifest
    same = Simulation(tmp_path / "c", make_spec(genotype=str(tmp_path / "a"))).manifest
    assert [(each.genotype, each.spec.space.widths) for each in (wider, same)] == [
        (winner, [9] * 3),
        (winner, [5, 6, 7]),
    ]


@pytest.mark.parametrize(
    ("is_text", "keys", "cause"),
    [
        (False, {"genotype": "nascel"}, "did you mean 'nascell'"),
        (False, {"genotype": "runs/absent"}, "there is no search at"),
        (False, {"genotype": "nascell"}, "holds images, which a cell network cannot read"),
        (True, {"space": {"kind": "macro"}}, "holds text, which a macro network cannot read"),
        (True, {"grid": {"flip": [True]}}, "grid.flip does not apply to text"),
        (False, {"training": {"unroll": 3}}, "training.unroll does not apply to images"),
        (True, {"space": {"kind": "cell", "params": 5}}, "space.params is 5"),
    ],
)
def test_a_misfit_is_refused_before_anything_is_stored(tmp_path, text, is_text, keys, cause):
    with pytest.raises(InputError, match=cause):
        Simulation(tmp_path / "s", make_spec(**keys, **({"data": text} if is_text else {})))
    assert not (tmp_path / "s").exists()


def test_a_predicted_rate_trains_its_child_unless_the_grid_varies_it(tmp_path):
    spec = make_spec(space={"kind": "macro", "rates": [0.5, 0.25]}, strategies=["random"], grid={"momentum": [0.1]})
    trials = Simulation(tmp_path / "a", spec).finish().trials
    assert all(trial.genotype.endswith(f"@{trial.training['lr']}") for trial in trials)
    assert {trial.training["lr"] for trial in trials} == {0.5, 0.25}
    varied = Simulation(tmp_path / "b", make_spec(space={"kind": "macro"}, grid={"lr": [2]}), "1x1x1@0.5").finish()
    assert [trial.training["lr"] for trial in varied.trials] == [2, 2]


def test_status_tabulates_each_generations_fitness(tmp_path):
    strategy = {"kind": "ga", "population": 4, "start": "zeros", "mutation": 0}
    search = Simulation(tmp_path, make_spec(space={"nodes": [2]}, strategies=[strategy], budget={"children": 8}))
    search.finish(lambda trial: Result(state="succeeded", score=trial.id / 10, params=1))
    status = search_status(search.manifest, search.journal)
    means = [[row[key] for key in ("max", "min", "mean", "median")] for row in status["strategies"][0]["generations"]]
    assert means == [pytest.approx([0.15] * 4), pytest.approx([0.35] * 4)]
    assert "1              35.00%  35.00%  35.00%  35.00%  0.00%  0" in views.status(status)


@pytest.mark.parametrize(("change", "hidden"), [("space.hidden=32", 32), ("space={}", None)])
def test_a_space_with_no_kind_is_the_default_one_for_text(text, change, hidden):
    manifest, *_ = plan_search(load_spec(text["source"], [change]), None)
    assert (manifest.spec.space.kind, manifest.spec.space.hidden) == ("cell", hidden)


@pytest.mark.parametrize(("grid", "reuses"), [({"shift": [0, 1]}, [0, None]), ({"flip": [True, False]}, [None, 0])])
def test_a_grid_point_that_spells_out_a_default_reuses_the_childs_result(tmp_path, grid, reuses):
    ledger = Simulation(tmp_path, make_spec(budget={"children": 1}, grid=grid)).finish()
    assert [trial.reuses for trial in ledger.trials if trial.stage == "grid"] == reuses
