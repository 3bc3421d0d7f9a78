"""A Job that prepares the data has none of the submitter's files, so they travel through the store."""

import shutil
from pathlib import Path

import pytest
from safetensors.torch import save_file

import nasflow
from nasflow.cli.cluster_containers import start
from nasflow.search.manifest import read_manifest
from nasflow.search.setup.sent_inputs import received_inputs, send_inputs
from nasflow.spaces.pretrained import backbones
from nasflow.spaces.pretrained.network import backbone_network
from nasflow.store import open_store
from tests.backbones import backbone_folder, photo_folder
from tests.helpers import make_spec, trained


def started_elsewhere(spec, local, tmp_path):
    send_inputs(spec, store := open_store(str(tmp_path / "job")), on_gpu=False)
    shutil.rmtree(local)
    start(spec.model_dump_json(exclude_unset=True), store.location, gpus="0")
    return read_manifest(store), store


def test_backbones_from_a_folder_and_from_the_hub_reach_the_job(spec, tmp_path, monkeypatch):
    names = [backbone_folder(local := tmp_path / "local", "resnet"), "test_efficientnet.r160_in1k"]
    save_file(backbone_network("test_efficientnet", {}).state_dict(), downloaded := local / "downloaded")
    monkeypatch.setattr(backbones, "hf_hub_download", lambda *_: downloaded.resolve(strict=True))
    manifest, store = started_elsewhere(spec(space={"backbones": names}), local, tmp_path)
    sources = [each.source for each in manifest.spec.space.pins.backbones.values()]
    assert sources == [names[0], "https://huggingface.co/timm/test_efficientnet.r160_in1k"]
    assert len(store.keys("backbones")) == 2


def test_a_spec_with_no_space_sends_the_default_backbones(tmp_path, monkeypatch):
    (downloaded := tmp_path / "downloaded").write_bytes(b"weights")
    monkeypatch.setattr(backbones, "hf_hub_download", lambda *_: downloaded)
    send_inputs(make_spec(data={"source": "pvc://photos/set"}), store := open_store(str(tmp_path / "job")), False)
    with received_inputs(store):
        _, path, _ = backbones._located("convnext_tiny.fb_in22k")
        assert path != downloaded and path.read_bytes() == b"weights"


@pytest.fixture(scope="module")
def earlier(backbone, photos, tmp_path_factory):
    folder, space = tmp_path_factory.mktemp("earlier"), {"backbones": [backbone("resnet")]}
    trained(folder / "search", make_spec(data={"source": photos}, space=space, final={"epochs": 1}), "resnet@32")
    nasflow.Search(folder / "search").export(folder / "export")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["search", "export"])
def test_an_earlier_model_and_a_teacher_reach_the_job_under_their_own_names(earlier, kind, tmp_path):
    local, photos = shutil.copytree(earlier, tmp_path / "local"), photo_folder(tmp_path / "new", noise=25)
    name = str(Path(local, kind))
    spec = make_spec(data={"source": photos}, start_from=name, final={"teacher": name})
    manifest, store = started_elsewhere(spec, local, tmp_path)
    assert (manifest.origin.name, manifest.teacher.name) == (name, name)
    assert store.keys("start") and store.keys("teacher")
