"""Whole searches in the pretrained space, and their exports."""

import hashlib
import json
import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import nasflow
from benchmarks.photos import right_answers
from nasflow.records.cards import ModelCard
from nasflow.records.trial import Result
from nasflow.search.journal.ledger import Owner
from nasflow.search.journal.tickets import read_trial, write_result
from nasflow.search.setup.planning import plan_search
from nasflow.search.setup.start import start_search
from nasflow.store import open_store
from nasflow.worker.estimate import estimate
from nasflow.worker.worker import Worker
from tests import helpers
from tests.backbones import photo_folder
from tests.faults.test_killed_controller import KILLS, run_with_kills
from tests.faults.test_preempted_child import Hoarder
from tests.helpers import Simulation, checked, command, make_spec, outcomes, trained

pytestmark = pytest.mark.filterwarnings("ignore:.*have no effect in the current local runner")
WITHOUT_NASFLOW = """
import sys, torch
sys.modules["nasflow"] = None
import model
print(list(model.load()(torch.rand(2, 3, 32, 40)).shape))
"""


def as_file(spec, folder):
    (path := folder / "spec.yaml").write_text(spec.model_dump_json(exclude_unset=True))
    return path


@pytest.mark.slow
def test_with_training_decisions_the_children_are_fine_tuned_and_not_probed(spec, tmp_path):
    own = spec(space={"kind": "pretrained", "decisions": {"training.lr": [1e-4, 1e-3]}}, budget={"children": 2})
    trained(tmp_path, own, steps=4)
    search = nasflow.Search(tmp_path)
    rows = search.trials()
    assert [row["stage"] for row in rows] == ["search", "search", "grid", "final"]
    assert all(row["training"]["lr"] == row["choices"]["training.lr"] for row in rows) and len(rows[0]["curve"]) == 2
    assert search.load_model()(torch.rand(1, 3, 48, 48)).shape[0] == 1


@pytest.mark.slow
@pytest.mark.ci
def test_the_onnx_file_scores_raw_photos_as_reported_and_model_py_needs_no_nasflow(spec, backbone, tmp_path):
    photos = photo_folder(tmp_path / "photos", size=(90, 70), count=24, noise=60)
    own = spec(data={"source": photos}, space={"sizes": [32, 64]}, limits={"multiply_adds": 5_000_000}, retrain=True)
    trained(tmp_path / "search", own)
    search = nasflow.Search(tmp_path / "search")
    card = checked(search.export(tmp_path / "model"), ModelCard)
    assert card["inputs"]["image"] == ["batch", 3, 32, 40], "smaller than the prepared photos"
    assert np.mean(right_answers(tmp_path / "model", Path(photos))) == card["scores"]["test"] > 0.5
    digest = hashlib.sha256(Path(backbone("resnet"), "model.safetensors").read_bytes()).hexdigest()
    origin = {"backbone": backbone("resnet"), "source": backbone("resnet"), "licence": "mit", "sha256": digest}
    build = card["provenance"]["weights"].pop("build")
    assert card["provenance"]["weights"] == origin and (build["architecture"], build["size"]) == ("resnet18", [32, 40])
    assert subprocess.check_output([sys.executable, "-c", WITHOUT_NASFLOW], cwd=tmp_path / "model") == b"[2, 3]\n"

    search.report(tmp_path / "report.html")
    assert "The shortlist" in (tmp_path / "report.html").read_text()
    described = json.loads(command("describe", as_file(own, tmp_path), "--genotype", tmp_path / "search", "--json"))
    assert described["params"] == card["params"] == search.status()["winner"]["params"]


def test_the_test_photos_are_resized_in_one_step_as_an_exports_input_is(spec, photos):
    copies = plan_search(spec(), None).splits["test-32x40"]
    raw = (Image.open(path).resize((40, 32), Image.Resampling.BILINEAR) for path in Path(photos).glob("test/down/*"))
    stored = np.asarray(copies.pixels)[copies.labels == 1]
    assert {image.tobytes() for image in stored} == {image.tobytes() for image in raw}


def test_grey_photos_and_a_given_size_are_the_exports_input(spec, tmp_path):
    data = {"source": photo_folder(tmp_path / "photos", mode="L"), "size": [50, 60]}
    trained(tmp_path / "search", spec("vit", data=data), steps=2)
    card = nasflow.Search(tmp_path / "search").export(tmp_path / "model")
    assert card["inputs"]["image"] == ["batch", 1, 50, 60]
    assert card["provenance"]["stage"] == "search", "a probe can be exported before any training"


@pytest.mark.slow
@pytest.mark.ci
def test_a_training_goes_on_from_any_step_as_if_undisturbed(spec, tmp_path, monkeypatch):
    monkeypatch.setattr("nasflow.worker.training_evaluator.pick_device", lambda slot: torch.device("cpu"))
    search = Simulation(tmp_path, spec(), "resnet@32:1-11-111-11")
    (ticket,) = search.controller.step()
    trainer, trial = Worker(search.store).evaluator("pretrained").trainer, read_trial(search.store, ticket)
    _, weights = trainer.run(trial, lambda point: None, hoarder := Hoarder())
    assert len(hoarder.kept) == 6
    for checkpoint in hoarder.kept:
        assert (trainer.run(trial, lambda point: None, Hoarder(checkpoint))[1] == weights) is True


@pytest.mark.parametrize("has_weights", [True, False])
def test_a_promoted_probe_is_tested_and_exported_as_it_was_scored(spec, tmp_path, has_weights):
    search = Simulation(tmp_path / "search", spec(space={"shortlist": 1}, budget={"children": 1}))
    worker = Worker(search.store)
    while tickets := search.controller.step():
        for ticket in tickets:
            if not ((trial := read_trial(search.store, ticket)).is_search or trial.promotion):
                write_result(search.store, ticket, Result(state="succeeded", score=0.1, test=0.1))
                continue
            if trial.promotion and not has_weights:
                search.store.delete(trial.promotion.weights)
            worker.work(ticket, 1, lambda point: None)
    assert not search.store.keys("features")
    found = nasflow.Search(tmp_path / "search")
    status, card = found.status(), found.export(tmp_path / "model")
    assert status["winner"] == status["stock"] and status["winner"]["validation"] == search.ledger.results[0].score
    assert np.mean(right_answers(tmp_path / "model", Path(spec().data.source))) == status["stock"]["test"]
    assert card["provenance"]["training"]["epochs"] == 0
    found.report(tmp_path / "report.html")
    assert 'id="stock"' in (tmp_path / "report.html").read_text()
    next_month = make_spec(data={"source": spec().data.source}, start_from=str(tmp_path / "model"))
    assert Simulation(tmp_path / "next", next_month).finish().winner.training["epochs"] == 2
    found.delete()
    assert not (tmp_path / "search").exists()


def test_the_room_that_a_search_needs_includes_its_backbones(spec):
    contents = plan_search(spec(), None)
    weights = sum(path.stat().st_size for path in contents.files.values())
    assert contents.stored_bytes - contents._replace(files={}).stored_bytes == weights > 0


def test_a_dry_run_counts_the_shortlist(spec):
    stages = {row["stage"]: row for row in estimate(*plan_search(spec(), None)[:2])["stages"]}
    assert stages["shortlist"]["trials"] == 5
    assert stages["shortlist"]["worker_hours"] > stages["search"]["worker_hours"] > 0


@pytest.mark.slow
def test_a_pipeline_gives_the_trials_of_a_local_run(spec, run_pipeline, tmp_path):
    budget, limits = {"children": 2, "parallel": 2}, {"latency_ms": 1000}
    own = spec(space={"shortlist": 1}, strategies=["ga"], budget=budget, limits=limits)
    run_pipeline("ga", spec=as_file(own, tmp_path).read_text(), store=str(tmp_path / "pipeline"))
    trained(tmp_path / "local", own)
    pipeline, local = outcomes(tmp_path / "pipeline/test"), outcomes(tmp_path / "local")
    assert all(0 < trial.pop("latency_ms") <= 1000 for trial in pipeline + local)
    assert pipeline == local


@pytest.mark.slow
def test_the_defaults_for_a_gpu_run_on_a_cpu_with_every_family_and_a_latency_limit(
    backbone, photos, tmp_path, monkeypatch
):
    families = ["mobilenet4", "mobilenet", "convnext", "resnet", "dinov2"]
    monkeypatch.setattr("nasflow.spaces.pretrained.pinning.GPU_BACKBONES", [*map(backbone, families)])
    monkeypatch.setattr("nasflow.runtimes.timing.TURNS", 3)
    space = {"kind": "pretrained", "sizes": 48, "shortlist": 5}
    own = make_spec(data={"source": photos}, space=space, limits={"latency_ms": 1000}, budget={"children": 5})
    start_search(open_store(str(tmp_path / "search")), own, None, Owner(engine="test"), on_gpu=True)
    assert trained(tmp_path / "search", own).manifest.spec.space.pins.on_gpu
    search = nasflow.Search(tmp_path / "search")
    trials = search.trials()
    assert {each["state"] for each in trials} == {"succeeded"}
    assert {each["genotype"].partition("@")[0] for each in trials if each["stage"] == "shortlist"} == {*families}
    assert search.export(tmp_path / "model")["scores"]["test"] > 0.7


@pytest.mark.skipif(not KILLS, reason="it takes minutes: set NASFLOW_TEST_KILLS=100")
def test_random_sigkills_change_nothing(spec, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    budget, training = {"children": 8, "checkpoint_seconds": 0.05}, {"epochs": 4, "batch_size": 8, "average": 0.2}
    path = as_file(spec("resnet", "convnext", budget=budget, training=training, final={"epochs": 12}), tmp_path)
    helpers.nasflow("run", path, "--store", tmp_path / "undisturbed")
    kills = run_with_kills(path, tmp_path / "killed", random.Random(0))
    print(f"{dict(kills)} killed")
    assert kills.total()
    assert outcomes(tmp_path / "killed/test") == outcomes(tmp_path / "undisturbed/test")


@pytest.mark.skipif(not os.environ.get("NASFLOW_TEST_HUB"), reason="it downloads weights: set NASFLOW_TEST_HUB=1")
def test_real_weights_learn_flowers_from_a_hundred_photos(real_data, tmp_path):
    changes = ["data.limit=100", "data.size=64", "final.epochs=1"]
    arguments = ["train", real_data / "photos/flowers", "--genotype", "resnet18.a1_in1k@64:11-11-11", "--json"]
    online = os.environ | {"HF_HUB_OFFLINE": "0", "HF_HUB_CACHE": str(tmp_path / "hub")}
    arguments += [f"--set={change}" for change in changes]
    done = subprocess.run([*helpers.COMMAND, *arguments], env=online, cwd=tmp_path, capture_output=True, text=True)
    if "cannot download" in done.stderr:
        pytest.skip("NO REAL WEIGHTS ARE TESTED: the Hugging Face Hub is out of reach")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["winner"]["test"] > 0.6  # chance is 0.2
