"""Searching for a runtime and a precision, and shipping the file that was scored."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest

import nasflow
from nasflow.errors import InputError
from nasflow.model.classifier import model_input
from nasflow.model.export.formats import ncnn_outputs
from nasflow.model.given_images import Decoding, given_pixels
from nasflow.records.cards import ModelCard
from nasflow.store import open_store
from tests.backbones import backbone_folder, photo_folder
from tests.export.conftest import run_predict_py
from tests.helpers import Simulation, checked, command, make_spec, trained
from tests.latency.conftest import device  # noqa: F401

LIMIT = 0.3


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return photo_folder(tmp_path_factory.mktemp("photos"), (48, 48), count=24, noise=150)


def small_spec(photos, folder, **keys):
    space = {"backbones": [backbone_folder(folder, "resnet")], "sizes": [48], "shortlist": 1}
    training = {
        "epochs": 1,
        "batch_size": 16,
        "flip": True,
        "flip_vertical": True,
        "crop": 1,
        "lr": 0.002,
        "freeze_statistics": False,
    }
    return make_spec(
        data={"source": photos}, space=space, budget={"children": 1}, training=training, final={"epochs": 1}, **keys
    )


@pytest.mark.slow
@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino"])
def test_an_int8_winner_is_scored_by_the_file_that_ships(runtime, photos, tmp_path, monkeypatch):
    monkeypatch.setattr("nasflow.runtimes.timing.TURN_SECONDS", 0.001)
    ledger = trained(
        tmp_path / "s", small_spec(photos, tmp_path, latency={"runtime": runtime, "precision": "int8"}), steps=20
    ).ledger
    assert all(bool(ledger.results[trial.id].quantisation) != trial.is_search for trial in ledger.trials)
    status = (search := nasflow.Search(tmp_path / "s")).status()
    card, model = checked(search.export(tmp_path / "model"), ModelCard), tmp_path / "model"
    assert card["runtime"]["files"] == (["model.int8.onnx"] if runtime == "onnxruntime" else ["model.xml", "model.bin"])
    assert runtime in status["timed_on"] and ("floats as f32" in status["timed_on"]) == (runtime == "openvino")
    assert "QuantizeLinear" in {node.op_type for node in onnx.load(model / "model.int8.onnx").graph.node}
    assert "in int8" in command("status", tmp_path / "s") and card["latency_ms"] == status["winner"]["latency_ms"]
    (model / "model.onnx").unlink()
    tested = nasflow.evaluate(model, photos, split="test")["score"]
    assert tested == status["winner"]["test"] == card["scores"]["test"]
    rows = nasflow.predict(model, f"{photos}/test/down")
    assert json.loads(run_predict_py(model, f"{photos}/test/down").stdout) == rows


def test_auto_keeps_floats_within_the_limit_and_quantises_what_needs_it(device, tmp_path):  # noqa: F811
    device.in_int8 = lambda genotype: 0.5 if genotype.count("1") % 2 else 1.2
    keys = {"space": {"nodes": [4, 5]}, "limits": {"latency_ms": LIMIT}, "latency": {"precision": "auto"}}
    search = Simulation(tmp_path, make_spec(strategies=["random"], **keys))
    for trial in search.finish().trials:
        floats = search.manifest.size(trial.canonical)["multiply_adds"] / 1e6
        assert (
            trial.latency_ms == pytest.approx(floats if floats <= LIMIT else floats / 2, rel=1e-3)
            and trial.latency_ms <= LIMIT
        )
        assert trial.precision == ("float" if floats <= LIMIT else "int8")
    assert {trial.precision for trial in search.ledger.trials} == {"float", "int8"}


def test_a_limit_that_only_a_heavier_network_meets_is_possible(device, photos, tmp_path):  # noqa: F811
    space = {"backbones": [backbone_folder(tmp_path, each) for each in ("convnext", "resnet")], "sizes": [48]}
    device.surprise = lambda genotype: 1000 if "convnext" in genotype else 1
    spec = make_spec(data={"source": photos}, space=space, limits={"latency_ms": 20}, budget={"children": 3})
    assert all("resnet" in trial.genotype for trial in Simulation(tmp_path / "s", spec).finish().trials)


def test_a_dry_run_counts_only_networks_within_the_limit(device, monkeypatch):  # noqa: F811
    monkeypatch.setattr(
        "nasflow.worker.estimate._seconds_per_example", lambda trainer, sample, settings: sample.multiply_adds
    )
    spec = {"name": "a", "data": {"source": "digits"}, "space": {"nodes": [4, 5]}}
    free, limited = (
        nasflow.run(spec | keys, dry_run=True)["hours"] for keys in ({}, {"limits": {"latency_ms": LIMIT}})
    )
    assert limited < 0.7 * free


@pytest.mark.parametrize(("missing", "precision"), [("openvino", "float"), ("nncf", "auto")])
def test_a_missing_extra_gives_its_install_command_before_any_work(missing, precision, tmp_path, monkeypatch):
    monkeypatch.setattr("nasflow.runtimes.open_vino.find_spec", lambda name: name != missing)
    spec = make_spec(data={"source": "not read"}, latency={"runtime": "openvino", "precision": precision})
    with pytest.raises(InputError, match=f"{missing} is missing: pip install openvino nncf"):
        Simulation(tmp_path, spec)
    assert not open_store(str(tmp_path)).keys("")


def test_openvino_and_nncf_cannot_import_their_telemetry():
    program = """
import sys
from nasflow.runtimes.open_vino import without_telemetry
without_telemetry("openvino"), without_telemetry("nncf")
assert not [name for name, module in sys.modules.items() if name.startswith("openvino_telemetry") and module]
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.slow
@pytest.mark.ci
def test_the_phone_file_and_openvinos_give_the_labels_of_predict(photos, tmp_path):
    trained(tmp_path / "s", small_spec(photos, tmp_path), "resnet@48", steps=3)
    model = tmp_path / "model"
    command("export", tmp_path / "s", model, "--format", "ncnn", "--format", "openvino")
    card, labels = (
        json.loads((model / "model.json").read_text()),
        [row["label"] for row in nasflow.predict(model, f"{photos}/test")],
    )
    images = model_input(
        [pixels for _, pixels in given_pixels([f"{photos}/test"], Decoding.of(card["preprocessing"]), [])]
    )
    compiled = sys.modules["openvino"].compile_model(model / "model.xml", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    for outputs in (ncnn_outputs(model, images), compiled(images)[0]):
        assert np.array(card["classes"])[outputs.argmax(1)].tolist() == labels
    assert len({*labels}) > 1
    nasflow.Search(tmp_path / "s").export(model)
    assert not [*model.glob("model.xml"), *model.glob("*ncnn*")], "a stale file must not pass for the new model's"
