"""outside/ is an installed package that adds one of each kind of part, each as one file and one line."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import nasflow
from nasflow.data.prepared.split_files import read_split
from nasflow.errors import InputError
from nasflow.search.journal.journal import Journal
from nasflow.store import open_store
from tests.export.conftest import run_predict_py
from tests.helpers import Simulation, command, make_spec, nasflow_json, stored, trained

OUTSIDE = Path(__file__).with_name("outside")


@pytest.fixture
def installed(monkeypatch):
    monkeypatch.syspath_prepend(OUTSIDE)
    monkeypatch.setenv(
        "PYTHONPATH", os.pathsep.join([str(OUTSIDE), os.environ.get("PYTHONPATH", "")]).strip(os.pathsep)
    )


@pytest.mark.slow
@pytest.mark.ci
def test_a_search_made_of_outside_parts_runs_reports_and_exports(installed, tmp_path):
    spec = {
        "name": "outside",
        "data": {"source": "digits"},
        "space": {"kind": "gated", "scored_by": "widest"},
        "strategies": [{"kind": "sweep", "start": 1}],
        "budget": {"children": 3, "parallel": 1},
        "training": {"epochs": 1, "whiten": True, "upsample": 1.1},
    }
    started, search = time.time(), nasflow.run(spec, store=tmp_path)
    children, winner = search.trials()[:3], search.status()["winner"]
    assert [(row["genotype"], row["score"]) for row in children] == [("4", 0.4), ("8", 0.8), ("2", 0.2)]
    assert (winner["genotype"], winner["test"] > 0.85) == ("8", True)
    store = open_store(str(tmp_path / "outside"))
    first, _, _, grid, _ = Journal(store).ledger.results.values()
    assert (first.metrics, started < first.started <= first.ended < grid.started) == ({"width": 4}, True)
    assert grid.curve, "another evaluator's score must not stand for a training"

    search.report(tmp_path / "report.html")
    assert "14,336 multiply-adds" in (tmp_path / "report.html").read_text()
    assert search.export(tmp_path / "model")["params"] == winner["params"]
    images = read_split(store, "test")
    for number, pixels in enumerate(images.pixels):
        Image.fromarray(pixels[..., 0]).save(tmp_path / f"{number}.png")
    rows = nasflow.predict(tmp_path / "model", [tmp_path / f"{number}.png" for number in range(len(images))])
    assert (
        sum(int(row["label"]) == label for row, label in zip(rows, images.labels, strict=True)) / len(rows)
        == winner["test"]
    )
    program = "import sys; sys.modules['nasflow'] = sys.modules['gated_space'] = None; import model, torch\n"
    program += "print(model.load()(torch.rand(5, 1, 8, 8)).shape)"
    assert "[5, 10]" in subprocess.check_output(
        [sys.executable, "-B", "-c", program], cwd=tmp_path / "model", text=True
    )


def test_an_outside_target_and_runtime_search_export_and_predict(installed, tmp_path, monkeypatch):
    monkeypatch.setattr("nasflow.runtimes.timing.TURN_SECONDS", 0.001)
    rng, lines, (down, right) = np.random.default_rng(0), ["image,label"], np.mgrid[-4:4, -4:4] + 0.5
    for number, degrees in enumerate(rng.uniform(0, 360, 200)):
        slope = right * np.cos(np.radians(degrees)) + down * np.sin(np.radians(degrees))
        Image.fromarray(rng.normal(128 + 12 * slope, 20).clip(0, 255).astype(np.uint8)).save(tmp_path / f"{number}.png")
        lines.append(f"{number}.png,{degrees:.1f}")
    data = {"source": stored(tmp_path, {"t.csv": "\n".join(lines)}) + "/t.csv", "target": "direction"}
    keys = {
        "space": {"kind": "gated"},
        "latency": {"runtime": "reference"},
        "training": {"batch_size": 16, "lr": 0.005},
    }
    trained(tmp_path / "search", make_spec(data=data, **keys), "2", steps=3)
    status = (search := nasflow.Search(tmp_path / "search")).status()
    assert status["winner"]["test"] < 30 < status["constant"] and "ONNX's reference" in status["timed_on"]
    search.report(tmp_path / "report.html")
    assert search.export(tmp_path / "model")["runtime"]["name"] == "reference"
    report = nasflow.evaluate(tmp_path / "model", data["source"], split="test")
    assert report["score"] == pytest.approx(status["winner"]["test"], rel=1e-3)
    (row,) = nasflow.predict(tmp_path / "model", tmp_path / "0.png")
    printed = run_predict_py(tmp_path / "model", tmp_path / "0.png", also=["onnx"])
    assert json.loads(printed.stdout) == [row] and 0 <= row["degrees"] < 360


def test_size_and_limits_come_from_the_module(installed, tmp_path):
    stored(tmp_path, {"spec.yaml": "{name: a, data: {source: digits}, space: {kind: gated}}"})
    size = nasflow_json("describe", tmp_path / "spec.yaml", "--genotype=2")
    assert (size["params"], size["multiply_adds"]) == (4 * 10 + 8 + 129 * 10, 4 * 9 * 64 + 128 * 10)
    assert command("describe", tmp_path / "spec.yaml", "--genotype=2").startswith("1,338 params")
    spec = make_spec(space={"kind": "gated"}, strategies=["sweep"], budget={"children": 3}, limits={"params": 3000})
    assert {trial.genotype for trial in Simulation(tmp_path / "s", spec).finish().trials} == {"2", "4"}


def test_without_the_package_its_search_asks_for_it(monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.syspath_prepend(OUTSIDE)
        Simulation(tmp_path, make_spec(strategies=["sweep"]))
    with pytest.raises(InputError, match=r"unknown kind 'sweep'\); upgrade nasflow, or install the package"):
        nasflow.Search(tmp_path)
