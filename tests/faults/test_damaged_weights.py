"""A winner's stored weights are damaged or missing."""

import io
import shutil
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from safetensors import numpy as safetensors

import nasflow
from nasflow.common.zips import zipped
from nasflow.errors import DamagedError
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.tickets import read_trial, write_result
from nasflow.spec.loading import load_spec
from nasflow.store import open_store
from nasflow.training.weights import pack_tensors
from tests.custom.scripts import command_spec
from tests.helpers import ROOT, Simulation, made_up_result, make_spec, stored, trained

SPEC = make_spec(data={"source": "digits", "limit": 512}, space={"nodes": [2]}, final={"epochs": 2})
CURE = "run the command that began the search, which trains a winner again"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("finished"), SPEC, "1", steps=2)


def with_flipped_exponent(content, pick=max):
    """The weights as an earlier release stored them, with no checksum, and with one high bit flipped."""
    tensors = {key: value.copy() for key, value in safetensors.load(content).items()}
    chosen = tensors[pick(key for key in tensors if key.endswith("bias"))]
    chosen.reshape(-1).view(np.uint32)[np.abs(chosen).argmin()] ^= 1 << 30
    return safetensors.save(tensors)


DAMAGE = {
    "flipped": (lambda content: content[:-9] + bytes([content[-9] ^ 1]) + content[-8:], "is missing or damaged"),
    "missing": (lambda content: None, "is missing or damaged"),
    "no checksum": (with_flipped_exponent, r"recorded \S+% on the validation split"),
    "renamed": (lambda content: safetensors.save({"other": np.zeros(1)}), "does not fit its network"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_export_refuses_damaged_weights_and_the_same_run_trains_them_again(finished, tmp_path, kind):
    store, (damage, words) = open_store(str(shutil.copytree(finished.store.location, tmp_path / "s"))), DAMAGE[kind]
    sound = store.get(key := finished.ledger.results[0].model)
    store.delete(key)
    stored(store.location, {key: damage(sound)})
    with pytest.raises(DamagedError, match=f"{words}.*{CURE}"):
        nasflow.Search(store.location).export(tmp_path / "model")
    assert not list(tmp_path.glob("model/*"))
    ledger = trained(store, SPEC, "1", steps=3).ledger
    assert [store.get(key) for key in store.keys("weights")] == [sound]
    assert store.get(ledger.results[ledger.winner.id].model) == sound
    assert Simulation(store.location, SPEC, "1").journal.head.epoch.startswith("000002"), "a sound one is left alone"


def test_a_flipped_bit_in_an_earlier_releases_language_model_is_noticed_and_mended(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/fixtures/finished-format-3", tmp_path / "copy"))
    assert Simulation("search", load_spec("spec.yaml")).ledger.winner, "sound weights are left alone"
    path = Path((winner := nasflow.Search("search").status()["winner"])["model"])
    path.write_bytes(with_flipped_exponent(path.read_bytes(), min))
    with pytest.raises(DamagedError, match=f"on the validation split.*{CURE}"):
        nasflow.Search("search").export("model")
    trained("search", load_spec("spec.yaml"), steps=3)
    again = nasflow.Search("search").status()["winner"]
    assert (again["trial"], Path(again["model"]).exists(), path.exists()) == (winner["trial"], True, False)


@pytest.mark.slow
def test_the_stored_export_of_a_users_network_is_scored_without_its_code(tmp_path):
    network = f"""
import pathlib
from torch import nn
pathlib.Path({str(tmp_path / "imported")!r}).touch()
def build(choices, shape, classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(64, classes))
"""
    space = {"model": "net:build", "decisions": {"x": [1]}, "folder": stored(tmp_path / "own", {"net.py": network})}
    search = trained(tmp_path / "s", spec := make_spec(space=space, final={"epochs": 1}), "x=1", steps=2)
    (tmp_path / "imported").unlink()
    archive = zipfile.ZipFile(io.BytesIO(search.store.get(key := search.ledger.results[0].export)))
    model = onnx.load_from_string(archive.read("model.onnx"))
    weights = max(model.graph.initializer, key=lambda each: len(each.raw_data))
    weights.raw_data = bytes(len(weights.raw_data))
    files = {name: archive.read(name) for name in archive.namelist()} | {"model.onnx": model.SerializeToString()}
    search.store.put(key, zipped(files))
    with pytest.raises(DamagedError, match=r"its model now scores .*\.zip is damaged"):
        nasflow.Search(tmp_path / "s").export(tmp_path / "model")
    assert not (tmp_path / "imported").exists()
    search.store.delete(key)
    assert [ticket.id for ticket in Simulation(tmp_path / "s", spec, "x=1").controller.step()] == [0]


def finish(search, weights, file_type="safetensors"):
    """The trials that were trained. A new controller takes each step."""
    trials = []
    while tickets := search.round(lambda trial: None, fresh=True):
        for ticket in tickets:
            trials.append(trial := read_trial(search.store, ticket))
            write_result(search.store, ticket, made_up_result(trial), weights, file_type)
    return trials


def test_a_commands_lost_output_is_made_again(tmp_path):
    spec, output = command_spec(tmp_path, "", {"x": [1, 2, 3]}), zipped({"model.txt": b"trained"})
    finish(search := Simulation(tmp_path / "s", spec), output, "zip")
    winner = search.ledger.winner
    search.store.put(search.ledger.results[winner.id].model, output.replace(b"trained", b"traiNed"))
    with pytest.raises(DamagedError, match=CURE):
        nasflow.Search(tmp_path / "s").export(tmp_path / "model")
    assert [trial.id for trial in finish(Simulation(tmp_path / "s", spec), output, "zip")] == [winner.id]
    nasflow.Search(tmp_path / "s").export(tmp_path / "model")
    assert (tmp_path / "model/model.txt").read_text() == "trained"


@pytest.mark.slow
def test_a_fronts_teacher_is_trained_again_before_its_students(tmp_path):
    keys = {"objectives": ["score", "params"], "final": {"teacher": "front"}, "budget": {"children": 16}}
    finish(search := Simulation(tmp_path, spec := make_spec(strategies=["random"], **keys)), pack_tensors({}))
    shutil.rmtree(tmp_path / "weights")
    teacher, *students = finish(Simulation(tmp_path, spec), pack_tensors({}))
    assert [trial.id for trial in [teacher, *students]] == sorted({teacher.id, *search.ledger.ending.winners})
    assert students and not teacher.teacher
    assert {student.teacher.key for student in students} == {Journal(search.store).ledger.results[teacher.id].model}
