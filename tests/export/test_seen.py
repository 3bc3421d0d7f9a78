"""`evaluate` scores no image that the model was trained or selected on."""

import shutil

import numpy as np
import pytest
from PIL import Image

import nasflow
from nasflow.errors import InputError
from nasflow.records.storage import read_record, write_record
from nasflow.search.setup.data_changes import KEY, FileList
from nasflow.store import open_store
from tests.export.conftest import waste_photos
from tests.helpers import ROOT, command, make_spec, stored, trained


def counts_and_score(search):
    status = nasflow.Search(search).status()
    return status["data"]["train"] + status["data"]["validation"], status["data"]["test"], status["winner"]["test"]


def summary(*arguments, **options):
    report = nasflow.evaluate(*arguments, **options)
    return report["seen"], report["examples"], pytest.approx(report["score"])


def test_a_grown_and_renamed_folder_is_scored_without_the_seen_photos(waste, tmp_path):
    seen, tested, score = counts_and_score(waste / "search")
    assert summary(waste / "model", waste / "photos") == (seen, tested, score)
    photos = shutil.copytree(waste / "photos", tmp_path / "photos")
    for path in [*photos.glob("*/*")]:
        path.rename(path.with_name(f"IMG_{path.name}"))
    waste_photos(photos, ["glass"], 1, seed=9)
    assert summary(waste / "model", photos)[:2] == (seen, tested + 1)
    assert summary(waste / "model", photos, split="test") == (0, tested, score)
    assert f"left out {seen} images that the model was trained" in command("evaluate", waste / "model", photos)
    shutil.rmtree(photos / "paper")
    assert "not the reported score" in nasflow.evaluate(waste / "model", photos, split="test")["warnings"][-1]


@pytest.mark.parametrize("new", [0, 5])
def test_copies_in_the_sources_test_split_count_as_they_did_in_the_search(tmp_path, new):
    waste_photos(tmp_path / "photos/train", ["glass", "paper"], 20)
    waste_photos(tmp_path / "photos/test", ["glass", "paper"], 3)
    waste_photos(tmp_path / "photos/test", ["glass", "paper"], new, seed=1)
    trained(tmp_path / "s", make_spec(data={"source": str(tmp_path / "photos")}, final={"epochs": 1}), "1", steps=3)
    nasflow.Search(tmp_path / "s").export(tmp_path / "model")
    assert summary(tmp_path / "model", tmp_path / "photos", split="test")[1:] == counts_and_score(tmp_path / "s")[1:]


def test_a_photo_is_recognised_in_another_lossless_form(waste, tmp_path):
    files = sorted(waste.glob("photos/*/*"))
    np.savez(tmp_path / "a.npz", x=np.stack([*map(Image.open, files)]), y=[each.parent.name for each in files])
    for each in files:
        (folder := tmp_path / "photos" / each.parent.name).mkdir(parents=True, exist_ok=True)
        Image.open(each).save(folder / f"{each.stem}.bmp")
    seen, tested, score = counts_and_score(waste / "search")
    for source in (tmp_path / "a.npz", tmp_path / "photos"):
        assert summary(waste / "model", source) == (seen, tested, score)
        assert summary(waste / "model", source, split="test") == (0, tested, score)


def test_a_new_photo_of_a_seen_group_is_left_out_too(waste, tmp_path):
    old = waste / "photos" / read_record(open_store(str(waste / "search")), KEY, FileList).splits["train"][0]
    waste_photos(tmp_path, ["glass"], 2, seed=9)
    rows = ["path,kind,bin", f"{old},paper,a", "glass/9-0.png,glass,a", "glass/9-1.png,glass,b"]
    stored(tmp_path, {"labels.csv": "\n".join(rows)})
    changes = {"data.group_column": "bin", "data.label_column": "kind"}
    assert summary(waste / "model", tmp_path / "labels.csv", changes=changes)[:2] == (2, 1)


def test_data_with_nothing_to_score_is_refused_by_its_cause(waste, tmp_path):
    search = shutil.copytree(waste / "search", tmp_path / "search")
    listed = read_record(store := open_store(str(search)), KEY, FileList)
    write_record(store, KEY, listed.model_copy(update={"inherited": listed.in_order("test")}))
    nasflow.Search(search).export(tmp_path / "model")
    with pytest.raises(InputError, match="was trained or selected on all 240 images"):
        nasflow.evaluate(tmp_path / "model", waste / "photos")
    with pytest.raises(InputError, match="no test split of its own, and none of the model's test images"):
        nasflow.evaluate(waste / "model", waste_photos(tmp_path / "new", ["glass"], 2, seed=9), split="test")


def test_arrays_and_a_released_search_give_the_reported_score(tmp_path):
    data = {"source": "digits", "size": 6}
    trained(tmp_path / "search", make_spec(data=data, final={"epochs": 1}), "1", steps=3)
    released = ROOT / "tests/fixtures/photos-format-3"
    for search, source in ((tmp_path / "search", "digits"), (released / "search", released / "photos")):
        nasflow.Search(search).export(tmp_path / "model")
        seen, tested, score = counts_and_score(search)
        assert summary(tmp_path / "model", source, split="test") == (0, tested, score)
        assert summary(tmp_path / "model", source, split="all")[:2] == (seen, tested)


def test_a_text_with_no_test_file_gives_the_reported_score(tmp_path):
    words = np.random.default_rng(0).choice([*"abcdefg"], (200, 5))
    data = {"source": stored(tmp_path / "text", {"train.txt": "\n".join(map(" ".join, words))})}
    keys = {"name": "a", "data": data, "space": {"kind": "cell", "hidden": 3}, "final": {"epochs": 1}}
    trained(tmp_path / "search", make_spec(**keys), "lstm", steps=3)
    nasflow.Search(tmp_path / "search").export(tmp_path / "model")
    assert summary(tmp_path / "model", keys, split="test") == (0, *counts_and_score(tmp_path / "search")[1:])
    with pytest.raises(InputError, match="give the spec of its search"):
        nasflow.evaluate(tmp_path / "model", keys, split="test", changes={"data.vocabulary": 4})
