import csv
import io
import json
from unittest.mock import Mock

import numpy as np
import pytest
import requests
import torch

import nasflow
from nasflow.records.trial import Result
from nasflow.spec.loading import load_spec
from tests.helpers import Simulation, command, make_spec, stored


@pytest.mark.slow
def test_a_notebook_runs_a_spec_and_loads_the_winner(tmp_path):
    spec = {
        "name": "notebook",
        "data": {"source": "digits", "limit": np.int64(16), "validation": 8, "size": 4},
        "training": {"epochs": 1},
    }
    changes = {"budget": {"children": 1}, "baseline": True, "final.epochs": 1, "metric": "macro_f1"}
    search = nasflow.run(spec, store=tmp_path, changes=changes)
    status = nasflow.Search(tmp_path / "notebook").status()
    assert (status["state"], status["metric"], status["baseline"]["params"]) == ("finished", "macro_f1", 11_172_810)
    assert [row["strategy"] for row in search.trials()] == ["surrogate", "grid", "final", "baseline"]
    assert search.load_model()(torch.zeros(3, 1, 4, 4)).shape == (3, 10)
    with pytest.raises(nasflow.InputError, match="did you mean 'budget'"):
        nasflow.run("demo", changes={"budgets": 1})


def test_an_interrupted_notebook_lets_go_of_the_search(tmp_path, monkeypatch):
    monkeypatch.setattr("nasflow.searches.here.run_locally", Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        nasflow.run("digits", store=tmp_path)
    assert nasflow.Search(tmp_path / "digits").status()["state"] == "cancelled"


@pytest.mark.parametrize(
    ("argument", "name"),
    [
        ("./My photos/", "My photos"),
        ("corpus.txt", "corpus"),
        ("a.b.tar.gz", "a.b"),
        ("s3://bucket/cats/", "cats"),
        ("mnist", "mnist"),
    ],
)
def test_data_may_stand_for_a_spec(tmp_path, monkeypatch, argument, name):
    monkeypatch.chdir(
        stored(tmp_path, {"My photos/a": "", "corpus.txt": "name: a source", "spec.txt": "name: x\ndata:\n  source: y"})
    )
    spec = load_spec(argument, ["seed=4"])
    assert (spec.name, spec.data.source, spec.seed) == (name, argument, 4)
    assert load_spec("spec.txt").data.source == "y"


def test_trials_as_csv_keep_text_as_text(tmp_path):
    spec = make_spec(strategies=[{"kind": "random", "name": "=cmd()"}], budget={"children": 2}, grid={"lr": [0.5]})
    Simulation(tmp_path, spec).finish(
        lambda trial: Result(state="succeeded", score=0.25) if trial.id else Result(state="failed", error='@a, "b"')
    )
    first, second, grid, _ = csv.DictReader(io.StringIO(command("trials", tmp_path, "--csv")))
    assert (first["strategy"], first["error"], first["score"]) == ("'=cmd()", '\'@a, "b"', "")
    assert (second["score"], second["lr"], grid["lr"]) == ("0.25", "0.03", "0.5")


def test_python_gives_what_the_commands_print(tmp_path):
    table = stored(tmp_path, {"t.csv": "a,b,score\n" + "".join(f"{n // 3},{n % 3},{n}\n" for n in range(9))}) + "/t.csv"
    flags = ["--decisions=?", "--score=score", "--strategy=random", "--budget=3", "--seeds=2"]
    for found, arguments in [
        (nasflow.presets(), ["presets"]),
        (nasflow.describe("digits", genotype="1"), ["describe", "digits", "--genotype=1"]),
        (
            nasflow.compare_strategies(table, decisions=["?"], score="score", strategies=["random"], budget=3, seeds=2),
            ["bench", table, *flags],
        ),
    ]:
        assert found == json.loads(command(*arguments, "--json"))


def test_a_search_shows_itself_in_a_notebook_and_is_served(tmp_path):
    Simulation(tmp_path / "a", make_spec(name="<b>", budget={"children": 1})).finish(
        lambda trial: Result(state="succeeded", score=0.25, test=0.5 if trial.is_final else None, params=1)
    )
    html = nasflow.Search(tmp_path / "a")._repr_html_()
    assert "&lt;b&gt;" in html and "50.00%" in html
    with nasflow.serve(tmp_path, port=0) as server:
        assert "50.00%" in requests.get(server.url, timeout=30).text
