"""Copies, look-alikes and subfolders, and the splits that they get."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from nasflow.data.images import Images, make_dataset
from nasflow.data.settings import Data, ScoredData
from nasflow.data.sources.opening import decoded, opened_source
from nasflow.errors import InputError
from nasflow.search.setup.data_changes import _has_same_files, file_list, with_recorded_splits
from nasflow.tasks.images.splits import image_splits
from tests.data.pictures import encoded, noise, pictures, report_of, split_of, splits_by
from tests.helpers import stored

ALL_SPLITS = {"train", "validation", "test"}


def scene(seed):
    return Image.fromarray(noise(seed)[:5, :5]).resize((96, 64), Image.Resampling.BICUBIC)


def test_mirrored_and_turned_copies_stay_in_one_split(tmp_path):
    files = {f"{'ab'[n % 2]}/{n}-as it is.png": encoded(scene(n)) for n in range(20)}
    for n in range(20):
        for turn in Image.Transpose:
            files[f"{'ab'[n % 2]}/{n}-{turn.name}.jpg"] = encoded(scene(n).transpose(turn), "JPEG", quality=90)
    found = split_of(tmp_path, files)
    assert {len(own) for own in splits_by(lambda name: name.split("-")[0], found)} == {1}
    assert set(found.values()) == ALL_SPLITS


def test_a_mirrored_photo_under_another_label_is_no_copy(tmp_path):
    files = {f"train/left/{n}.png": encoded(scene(n)) for n in range(10)} | pictures("train/right/{}.png")
    files |= {f"test/right/{n}.png": encoded(np.asarray(scene(n))[:, ::-1]) for n in range(4)}
    report = report_of(tmp_path, files)
    assert (report["test"], report["warnings"]) == (4, [])


@pytest.mark.parametrize("name", ["{}_jpg.rf.{:032x}.jpg", "a_original_{}.jpg_{:08x}-aaaa-bbbb-cccc-0123456789ab.jpg"])
def test_copies_that_a_tool_named_stay_in_one_split(tmp_path, name):
    files = {f"{'ab'[n // 30]}/{name.format(f'[{n // 3}]', n)}": encoded(noise(n)) for n in range(60)}
    assert {len(own) for own in splits_by(lambda name: name.split("]")[0], split_of(tmp_path, files))} == {1}


def test_parts_that_look_alike_are_not_copies(tmp_path):
    def cell(seed, is_cracked=False):
        grain = np.kron(np.random.default_rng(seed).normal(0, 6, (32, 32)), np.ones((4, 4)))
        image = Image.fromarray(np.uint8(grain + np.where(np.arange(128) % 43 < 10, 40, 170)))
        if is_cracked:
            ImageDraw.Draw(image).line((60, 20, 80, 50), 40, 2)
        return encoded(image)

    files = {f"{['train', 'test'][n > 19]}/{'ab'[n % 2]}/{n}.png": cell(n) for n in range(24)}
    report = report_of(tmp_path, files | {"test/a/cracked.png": cell(0, True), "test/a/copy.png": cell(2) + b"\0"})
    assert (report["test"], [each["file"] for each in report["left_out"]]) == (5, ["test/a/copy.png"])
    assert len(report["warnings"]) == 1


def test_copies_across_the_sources_splits_leave_the_later_split(tmp_path):
    files = {
        f"{['train', 'val', 'test'][max(0, n // 4 - 2)]}/{'ab'[n % 2]}/{n}.png": encoded(scene(n)) for n in range(20)
    }
    files |= {
        "val/a/same.png": files["train/a/0.png"],
        "test/b/smaller.jpg": encoded(scene(1).resize((72, 48)), "JPEG", quality=90),
        "test/a/turned.png": encoded(scene(12).transpose(Image.Transpose.ROTATE_90)),
    }
    report = report_of(tmp_path, files)
    assert (report["train"], report["validation"], report["test"]) == (12, 4, 4)
    assert {each["file"]: each["reason"].split(",")[0] for each in report["left_out"]} == {
        "val/a/same.png": "a copy of it is in the train split",
        "test/b/smaller.jpg": "a copy of it is in the train split",
        "test/a/turned.png": "a copy of it is in the validation split",
    }


def test_a_test_split_of_nothing_but_copies_is_replaced(tmp_path):
    pets = pictures("cat/{}.png", "dog/{}.png")
    report = report_of(tmp_path, {f"{split}/{name}": own for split in ("train", "test") for name, own in pets.items()})
    assert (report["train"], report["validation"], report["test"], len(report["left_out"])) == (13, 3, 4, 20)


def test_copies_leave_the_arrays_own_test_split_at_every_size():
    def images(values):
        return Images(np.stack([noise(n) for n in values]), np.array(values) % 2)

    source = make_dataset(images(range(20)), images([0, 1, 30, 31, 32]), None, False)
    task, splits = image_splits(decoded(source, Data(source="-"), [(4, 4)]), None, None)
    assert task.counts["test"] == 3 and splits["test"].labels.tolist() == splits["test-4x4"].labels.tolist() == [
        0,
        1,
        0,
    ]


def clips(count, pattern="{label}/clip {label}{clip}/{{}}.png"):
    return pictures(*(pattern.format(label=label, clip=clip) for label in "ab" for clip in range(count)), count=5)


def folder_of(name):
    return name.rpartition("/")[0]


@pytest.mark.parametrize(
    "files", [clips(8), clips(3), clips(4, "{label}/2024/{clip}/{{}}.png"), clips(4, "train/{label}/{clip}/{{}}.png")]
)
def test_subfolders_stay_in_one_split_and_every_class_is_in_each(tmp_path, files):
    found = split_of(tmp_path, files)
    assert {len(own) for own in splits_by(folder_of, found)} == {1}
    assert splits_by(lambda name: name.removeprefix("train/")[0], found) == [ALL_SPLITS] * 2
    assert "stays in one split; data.groups: none" in report_of(tmp_path, {})["warnings"][0]
    assert max(map(len, splits_by(folder_of, split_of(tmp_path, {}, groups="none")))) > 1


def test_a_patient_in_two_classes_is_one_group_and_the_rare_class_is_in_each_split(tmp_path):
    files = pictures(*(f"a/p{n}/{{}}.png" for n in range(20)), *(f"b/p{n}/{{}}.png" for n in range(3)), count=3)
    found = split_of(tmp_path, files)
    assert {len(own) for own in splits_by(lambda name: name.split("/")[1], found)} == {1}
    assert splits_by(lambda name: name[0], found) == [ALL_SPLITS] * 2


def test_subfolders_that_span_the_sources_splits_need_the_key(tmp_path):
    files = clips(4, "train/{label}/{clip}/{{}}.png") | pictures(
        "test/a/0/{}.png", "test/a/9/{}.png", "test/b/9/{}.png", count=2
    )
    with pytest.raises(InputError, match=r"one subject in two splits; set data\.groups"):
        report_of(tmp_path, files)
    assert [report_of(tmp_path, {}, groups=groups)["test"] for groups in ("folders", "none")] == [4, 6]
    with opened_source(ScoredData(source=str(tmp_path))) as scored:
        assert (len(scored.entries), scored.warnings) == (46, [])


def test_groups_by_folder_need_subfolders(tmp_path):
    with pytest.raises(InputError, match="not in CLASS/GROUP/"):
        report_of(tmp_path, pictures("a/{}.png", "b/{}.png"), groups="folders")


def test_a_search_from_before_subfolders_were_groups_keeps_its_fingerprint_and_splits(tmp_path):
    with opened_source(Data(source=stored(tmp_path, clips(4)), groups="none")) as before:
        recorded = file_list(before)
    with opened_source(Data(source=str(tmp_path))) as now:
        assert now.splits != before.splits and now.fingerprint() == before.fingerprint()
        assert with_recorded_splits(now, recorded).splits == before.splits


def test_a_folder_that_is_no_longer_a_class_is_no_change_of_the_files(tmp_path):
    source = stored(tmp_path, pictures("a/{}.png", "b/{}.png", "unlabelled/{}.png"))
    with opened_source(Data(source=source, exact_labels=True)) as before, opened_source(Data(source=source)) as now:
        assert now.fingerprint() != before.fingerprint() and _has_same_files(now, before.contents())
        assert not _has_same_files(now, before.contents() | {"a/0.png": "train a other"})
