"""Splits that do not flatter, and searches that keep theirs."""

import shutil

import numpy as np
import pytest
from PIL import Image

from nasflow.data import photos
from nasflow.data.images import Images, make_dataset
from nasflow.data.prepared.split_files import read_split
from nasflow.errors import InputError
from nasflow.spec.loading import load_spec
from nasflow.store import open_store
from nasflow.tasks.images.splits import image_splits
from tests.data.pictures import encoded, noise, pictures, report_of, rows, split_of, splits_by
from tests.helpers import ROOT, Simulation, make_spec, stored

PETS = pictures("cat/{}.png", "dog/{}.png")


def test_copies_and_near_copies_stay_in_one_split(tmp_path):
    files = {}
    for patient in range(20):
        base = Image.fromarray(noise(patient)[:4, :4] // 2 + 50).resize((32, 32), Image.Resampling.BICUBIC)
        shots = [
            encoded(base),
            encoded(base),
            encoded(base.resize((48, 48)), "JPEG", quality=95, subsampling=0),
            encoded(np.asarray(base) + 9),
        ]
        files |= {f"{'ab'[patient % 2]}/{patient}-{shot}.png": content for shot, content in enumerate(shots)}
    found = split_of(tmp_path, files)
    assert {len(own) for own in splits_by(lambda name: name.split("-")[0], found)} == {1}
    assert set(found.values()) == {"train", "validation", "test"}


def test_a_group_stays_in_one_split_and_is_left_out_where_the_source_parts_it(tmp_path):
    lines = "".join(f"{n}.png,{'ab'[n % 2]},P{n // 4},{'test' if n > 77 else 'train'}\n" for n in range(80))
    files = pictures("{}.png", count=80)
    found = split_of(tmp_path, files | {"a.csv": "path,label,patient,other\n" + lines}, group_column="patient")
    assert {len(own) for own in splits_by(lambda name: int(name[:-4]) // 4, found)} == {1}
    assert 8 <= list(found.values()).count("test") <= 24
    lines = lines.replace("72.png,a,P18,train", "72.png,a,P20,test")
    report = report_of(tmp_path, {"a.csv": "path,label,patient,split\n" + lines}, group_column="patient")
    assert (report["test"], [each["file"] for each in report["left_out"]]) == (1, ["78.png", "79.png"])
    assert "its group is in the train split" in report["warnings"][0]


def test_a_class_of_near_copies_is_still_split_with_a_warning(tmp_path):
    files = PETS | {f"dog/{n}.png": encoded(noise(0) // 2 + n) for n in range(10)}
    report = report_of(tmp_path, files)
    assert report["test"] == 4 and "10 images, over half of a class, are near copies" in report["warnings"][0]


def test_a_photo_keeps_its_split_as_the_folder_doubles(tmp_path):
    patterns = [f"class{label}/{{}}.png" for label in range(5)]
    before, after = (split_of(tmp_path, pictures(*patterns, count=count)) for count in (50, 100))
    moves = [(split, after[name]) for name, split in before.items() if after[name] != split]
    assert len(moves) <= 10 and not {("test", "train"), ("train", "test")} & set(moves)


def test_a_limit_decodes_only_what_it_needs_and_moves_no_photo(tmp_path, monkeypatch):
    whole = split_of(tmp_path, pictures("a/{}.png", "b/{}.png", count=150))
    looked, glance = [], photos.glance
    monkeypatch.setattr(photos, "glance", lambda path, decoder: looked.append(path) or glance(path))
    limited = split_of(tmp_path, {}, limit=10)
    held_out = sum(split != "train" for split in whole.values())
    assert limited.items() <= whole.items() and len(limited) == held_out + 10 and len(looked) == held_out + 21


def test_copies_among_arrays_are_dropped_from_the_held_out_splits():
    values = np.append(np.arange(100), np.arange(20)).astype(np.uint8)
    task, splits = image_splits(
        make_dataset(Images(values.reshape(-1, 1, 1, 1), values % 2), None, None, False), None, None
    )
    train, validation, test = (set(own.pixels.ravel().tolist()) for own in splits.values())
    assert len(train) + len(validation) + len(test) == len(train | validation | test) == 100
    assert "are copies of images in another split" in task.warnings[0]


def test_a_search_resumes_whatever_is_renamed_unreadable_or_deleted_and_a_real_change_is_named(
    tmp_path, monkeypatch, caplog
):
    spec = make_spec(data={"source": stored(source := tmp_path / "photos", PETS)})
    Simulation(tmp_path / "s", spec)
    (source / "cat/0.png").rename(source / "cat/renamed.png")
    with monkeypatch.context() as patch:
        patch.setattr(Image, "open", None)  # Nothing is decoded.
        Simulation(tmp_path / "s", spec)
    stored(source, {"cat/broken.png": b"x"})
    Simulation(tmp_path / "s", spec)
    stored(source, {"cat/1.png": encoded(noise(1)), "dog/extra.png": encoded(noise(2))})
    (source / "dog/3.png").unlink()
    with pytest.raises(InputError, match=r"\(changed: cat/1.png; new: dog/extra.png; gone: dog/3.png\)"):
        Simulation(tmp_path / "s", spec)
    shutil.rmtree(source)
    assert Simulation(tmp_path / "s", spec).finish().winner
    assert "resuming from the prepared data" in caplog.text
    with pytest.raises(InputError, match="does not exist"):
        Simulation(tmp_path / "s", make_spec(data={"source": str(tmp_path / "typo")}))


def test_a_deleted_split_is_prepared_again_as_it_was(tmp_path):
    files = pictures("p{}.png", count=90) | {"a.csv": rows("path,label", "p{n},{label}", 90)}
    search = Simulation(
        tmp_path / "s", spec := make_spec(data={"source": stored(tmp_path / "photos", files), "limit": 30})
    )
    before = {key: search.store.get(key) for key in search.store.keys("data") if key.endswith("safetensors")}
    for key in before:
        search.store.delete(key)
    Simulation(tmp_path / "s", spec)
    assert {key: search.store.get(key) for key in before} == before


def test_a_search_of_photos_from_an_earlier_release_keeps_its_splits(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/fixtures/photos-format-3", tmp_path / "copy"))
    stored("photos", {"a/broken.png": b"x"})
    released = read_split(open_store(str(ROOT / "tests/fixtures/photos-format-3/search")), "test")
    store = Simulation("search", spec := load_spec("spec.yaml")).store
    assert read_split(store, "test").pixels.tobytes() == released.pixels.tobytes()
    shutil.move("search/data", "lost")
    with pytest.raises(InputError, match="lacks its train split, and any record of it"):
        Simulation("search", spec)
    shutil.move("lost", "search/data")
    stored("photos", {"a/new.png": encoded(noise(0))})
    with pytest.raises(InputError, match="not the data that it was started on"):
        Simulation("search", spec)
