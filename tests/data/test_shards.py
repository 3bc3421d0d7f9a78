"""Large photo sets, which are stored compressed and in shards. The limits are lowered to make a small one large."""

import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import nasflow
from benchmarks.photos import right_answers
from nasflow.data.prepared.node_cache import VARIABLE, read_through_cache
from nasflow.data.prepared.split_files import read_split, stored_bytes
from nasflow.errors import InputError, NasflowError, StoreError
from nasflow.search.setup.planning import plan_search
from nasflow.store.memory import MemoryStore
from nasflow.tasks.images.batches import DeviceImages
from nasflow.worker.worker import Worker
from tests.backbones import backbone_folder, photo_folder
from tests.helpers import Simulation, make_spec, trained


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    root = tmp_path_factory.mktemp("large")
    photos = Path(photo_folder(root / "photos", size=(128, 112), noise=40))
    for path in [*photos.glob("test/*/*.png")]:
        Image.open(path).save(path.with_suffix(".jpg"))
        path.unlink()
    space = {"backbones": backbone_folder(root, "resnet"), "sizes": [48, 96], "shortlist": 1, "probe_limit": 12}
    training = {"epochs": 1, "batch_size": 16}
    return {"data": {"source": str(photos)}, "space": space, "training": training, "budget": {"children": 1}}


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr("nasflow.data.compressed.MAX_RAW_BYTES", 10**6)
    monkeypatch.setattr("nasflow.data.compressed.PHOTOS_PER_SHARD", 10)
    monkeypatch.setattr("nasflow.tasks.images.batches.MAX_DECODED_BYTES", 250_000)
    monkeypatch.setattr("nasflow.spaces.pretrained.space.MIN_PROBED_PER_CLASS", 1)


class Counting(MemoryStore):
    def __init__(self):
        super().__init__()
        self.fetched = []

    def get(self, key):
        self.fetched += [key] * key.endswith(".tar")
        return super().get(key)


def test_the_test_photos_lose_nothing_and_are_stored_once(keys, request, tmp_path):
    raw = plan_search(make_spec(**keys), None).splits
    request.getfixturevalue("large")
    store = Simulation(tmp_path, make_spec(**keys)).store
    for split, expected in raw.items():
        found = read_split(store, split)
        gap = np.abs(np.asarray(found.pixels).astype(int) - np.asarray(expected.pixels)).mean()
        assert gap == 0 if split.startswith("test") else 0 < gap < 10
        assert np.array_equal(found.labels, expected.labels) and found.digests() == expected.digests()
    shards = [*tmp_path.glob("data/*.tar")]
    assert sum(len(tarfile.open(path).getnames()) for path in shards) == 48 + 24 + 24  # noqa: SIM115
    assert sum(path.stat().st_size for path in shards) < stored_bytes(raw.values()) / 3
    (search := nasflow.Search(tmp_path)).cancel()
    assert search.delete()["left"] == []


def test_searches_in_one_folder_share_intact_shards_and_outlive_each_other(keys, large, tmp_path):
    expected = np.asarray(read_split(Simulation(tmp_path / "first", make_spec(**keys)).store, "train").pixels)
    damaged, *intact = sorted(tmp_path.glob("first/data/*.tar"))
    damaged.write_bytes(b"damaged")
    second = Simulation(tmp_path / "second", make_spec(**keys, seed=1)).store
    assert all(path.samefile(second.root / "data" / path.name) for path in intact)
    assert not damaged.samefile(second.root / "data" / damaged.name)
    (first := nasflow.Search(tmp_path / "first")).cancel()
    first.delete()
    assert np.array_equal(np.asarray(read_split(second, "train").pixels), expected)


def test_a_photos_own_file_is_not_stored_if_it_has_metadata(keys, large, tmp_path):
    photos = shutil.copytree(keys["data"]["source"], tmp_path / "photos")
    (exif := Image.Exif())[0x010E] = "at my home"
    for path in photos.glob("test/*/*"):
        Image.open(path).save(path, exif=exif)
    Simulation(tmp_path / "search", make_spec(**keys | {"data": {"source": str(photos)}}))
    shards = [path.read_bytes() for path in tmp_path.glob("search/data/*.tar")]
    assert shards and not any(b"at my home" in shard for shard in shards)


def test_a_probe_fetches_only_its_shards_and_a_node_fetches_each_once(keys, large, tmp_path, monkeypatch):
    search = Simulation(None, make_spec(**keys), store=Counting())
    assert Worker(search.store).work(search.controller.step()[0], 1, lambda point: None).state == "succeeded"
    assert len(search.store.fetched) == 2 + 3, "12 of the 48 training photos, and the 24 validation photos"
    monkeypatch.setenv(VARIABLE, str(tmp_path))
    search.store.fetched.clear()
    first, second = (np.asarray(read_through_cache(search.store, "identity", "train").pixels) for _ in range(2))
    assert len(search.store.fetched) == 5 and np.array_equal(first, second)


def test_a_damaged_shard_stops_the_search_with_a_cure_that_works(keys, large, tmp_path):
    store = Simulation(tmp_path, make_spec(**keys)).store
    sound = np.asarray((pixels := read_split(store, "train").pixels)[:48])
    store.put(pixels.read.keys[2], store.get(pixels.read.keys[2]).replace(b"JFIF", b"JFIX"))
    with pytest.raises(StoreError, match=r"damaged; delete data/train\.safetensors and run again"):
        np.asarray(read_split(store, "train").pixels)
    store.delete("data/train.safetensors")
    assert np.array_equal(read_split(Simulation(tmp_path, make_spec(**keys)).store, "train").pixels, sound)


@pytest.mark.slow
@pytest.mark.ci
def test_streaming_changes_no_score_and_the_export_repeats_it_on_the_files(keys, large, bucket, tmp_path, monkeypatch):
    streamed = trained(f"{bucket}/search", make_spec(**keys)).ledger.results
    monkeypatch.setattr("nasflow.tasks.images.batches.MAX_DECODED_BYTES", 10**9)
    whole = trained(tmp_path / "search", make_spec(**keys)).ledger.results
    assert [(each.score, each.test, each.curve) for each in streamed.values()] == [
        (each.score, each.test, each.curve) for each in whole.values()
    ]
    card, photos = nasflow.Search(f"{bucket}/search").export(tmp_path / "model"), Path(keys["data"]["source"])
    assert np.mean(right_answers(tmp_path / "model", photos)) == card["scores"]["test"] > 0.5
    for path in shutil.copytree(photos, tmp_path / "again").glob("train/*/*"):
        Image.open(path).save(path, compress_level=0)  # The bytes change, so only the pixels tell that it was seen.
    assert nasflow.evaluate(tmp_path / "model", tmp_path / "again", split="all")["seen"] == 48 + 24


@pytest.mark.gpu
def test_a_training_decodes_the_photos_onto_the_gpu(keys, large):
    train = plan_search(make_spec(**keys), None).splits["train"]
    (images := DeviceImages(train, [0], [1], torch.device("cuda"))).decode_onto_gpu()
    assert not images.is_streamed and np.array_equal(images.pixels.cpu(), train.pixels)


@pytest.mark.parametrize("full", ["temporary folder", "store"])
def test_a_lack_of_room_is_refused_before_anything_is_stored(keys, full, tmp_path, monkeypatch):
    def usage(folder):
        return real(folder)._replace(free=10**6 if (folder == tmp_path) == (full == "store") else 10**12)

    real = shutil.disk_usage
    monkeypatch.setattr(shutil, "disk_usage", usage)
    with pytest.raises(NasflowError, match="give another --store" if full == "store" else "set TMPDIR"):
        Simulation(tmp_path / "search", make_spec(**keys))
    assert not [*tmp_path.iterdir()]


def test_too_many_photos_are_refused(keys, monkeypatch):
    monkeypatch.setattr("nasflow.data.photos.MAX_PHOTOS", 95)
    with pytest.raises(InputError, match="has 96 photos, and the limit is 95"):
        plan_search(make_spec(**keys), None)
