"""Layouts and labels as public data sets and labelling tools have them."""

import json
import os
from base64 import b64decode
from typing import NamedTuple

import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st

from nasflow.errors import InputError
from nasflow.records.outputs import DataReport
from tests.data.pictures import encoded, noise, pictures, report_of, rows
from tests.helpers import checked, command, stored

PETS, FLAT = pictures("cat/{}.png", "dog/{}.png"), pictures("images/p{}.png", count=20)
SPLIT_PETS = pictures("train/cat/{}.png", "train/dog/{}.png")
KAGGLE = pictures("train/{}.jpg", count=20) | pictures("test/{}.jpg", count=4)
BATCHES = {f"part_{n // 10}/p{n}.png": encoded(noise(n)) for n in range(20)}
CAMERAS = {f"{['north', 'south'][n // 10]}/p{n}.png": encoded(noise(n)) for n in range(20)}
DIAGNOSES = {"meta.csv": rows("lesion,image_id,dx", "l{n},p{n},{label}")}
BREEDS = {"labels.csv": rows("code,breed", "p{n},{label}")}
STUDIO = [
    {"id": n, "data": {"image": f"/data/local-files/?d=images/p{n}%2Epng"}, "predictions": [{"choices": ["fox"]}]}
    | {"annotations": [{"id": 9, "result": [{"value": {"choices": [["cat", "dog"][n % 2]]}}]}]}
    for n in range(20)
]
ROBOFLOW = {
    f"{split}/_classes.csv": rows("filename, Cat, Dog", "{n}.jpg, {odd}, {even}", 10)
    for split in ("train", "valid", "test")
}
HUB = {
    f"{split}/metadata.jsonl": rows("", '{{"file_name": "{n}.png", "label": {odd}}}', 10) for split in ("train", "test")
}

# A blue square, since the installed decoder cannot write HEIC.
HEIC = (
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAVZtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAAAAAAAAAAACJpbG9jAA"
    "AAAERAAAEAAQAAAAABegABAAAAAAAAAB0AAAAjaWluZgAAAAAAAQAAABVpbmZlAgAAAAABAABodmMxAAAAAA5waXRtAAAAAAABAAAA1mlwcnAA"
    "AAC3aXBjbwAAAHhodmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADwNgAAEAGEABDAH//wNwAAADAJAAAAMAAAMAHroCQGEAAQArQgEBA3AAAAMAkA"
    "AAAwAAAwAeoCCBBZbqSSmubgIaDAgAAAMAyAAAAwAIQGIAAQAHRAHBcrAiQAAAABNjb2xybmNseAABAA0ABoAAAAAUaXNwZQAAAAAAAABAAAAA"
    "QAAAABBwaXhpAAAAAAMICAgAAAAXaXBtYQAAAAAAAAABAAEEgQIDBAAAACVtZGF0AAAAGSgBrxOA5qhw0//+JpRX/i6av/NzStJ5v3w="
)


class Case(NamedTuple):
    files: dict
    classes: str = "cat dog"
    counts: tuple = (13, 3, 4)
    left_out: int = 0
    warning: str = ""
    source: str = ""
    keys: dict = {}  # noqa: RUF012


def coco(annotated=range(20), extra=()):
    pairs = [*((n, n % 2) for n in annotated), *extra]
    return json.dumps(
        {
            "images": [{"id": n, "file_name": f"p{n}.png"} for n in range(20)],
            "annotations": [{"image_id": n, "category_id": 7 + label} for n, label in pairs],
            "categories": [{"id": 8, "name": "dog"}, {"id": 7, "name": "cat"}],
        },
        indent=1,
    )


def labelled(*labels, **fields):
    return Case(FLAT | {"a.csv": rows("path,label", "images/p{n}.png,{label}", labels=labels)}, **fields)


CASES = {
    "no suffix": Case(pictures("cat/{}.jpg", "dog/{}")),
    "another format": Case(PETS | {f"fox/{n}.dcm": b"DICM" for n in range(12)}, left_out=12, warning="12 in fox/"),
    "classes named like splits": Case(
        pictures("bus/{}.png", "car/{}.png", "train/{}.png", "test tube/{}.png", count=5), "bus car test tube train"
    ),
    "splits inside classes": Case(
        pictures("cat/train/{}.png", "dog/train/{}.png") | pictures("cat/test/{}.png", "dog/test/{}.png", count=1),
        counts=(16, 4, 2),
    ),
    "numbers in train and test": Case(
        KAGGLE | {"train.csv": rows("id,label", "{n},{label}")}, left_out=4, warning="test/0.jpg"
    ),
    "test table with ids alone": Case(
        KAGGLE | {"train.csv": rows("id,label", "{n},{label}"), "test.csv": "id\n0\n1\n"},
        left_out=5,
        warning="(it has no labels): test.csv",
    ),
    "sample submission": Case(
        SPLIT_PETS | pictures("test/t{}.png") | {"sample_submission.csv": rows("id,label", "t{n},{label}", 10)},
        left_out=11,
        warning="made up",
    ),
    "predictions for the test folder": Case(
        SPLIT_PETS | pictures("test/t{}.png") | {"out.csv": rows("id,label", "t{n},{label}", 10)},
        left_out=11,
        warning="out.csv",
    ),
    "unlabelled test folder": Case(SPLIT_PETS | pictures("test/unknown/{}.png"), left_out=10, warning="unlabelled"),
    "a named sole column": Case(FLAT | BREEDS, keys={"label_column": "breed"}),
    "a licence that names the images": Case(
        PETS | {"LICENSE.txt": rows("", "cat/{n}.png CC-BY by {label}", 10)}, left_out=1
    ),
    "row numbers that fit too": Case(
        pictures("{}.png", count=20) | {"a.csv": "id,photo,label\n0,7.png,\n" + rows("", "{n},{n}.png,{label}", 7)},
        counts=None,
        left_out=13,
        warning="has no label): 7.png",
    ),
    "a missing training file": Case(
        {name: file for name, file in KAGGLE.items() if name != "train/3.jpg"}
        | {"train.csv": rows("id,label", "{n},{label}")},
        counts=(13, 3, 3),
        left_out=5,
        warning="(there is no such file): 3",
    ),
    "paths that go up": Case(
        CAMERAS
        | {
            "meta/a.csv": "path,label\n"
            + "".join(f"../{name},{['cat', 'dog'][n % 2]}\n" for n, name in enumerate(CAMERAS))
        },
        keys={"layout": "table"},
    ),
    "a wrapper named for its splits": Case(
        pictures("train_val/train/cat/{}.png", "train_val/train/dog/{}.png")
        | pictures("train_val/val/cat/{}.png", count=2),
        counts=(16, 2, 4),
    ),
    "camel case and eval": Case(
        pictures("TrainSet/cat/{}.png", "TrainSet/dog/{}.png")
        | pictures("eval/cat/{}.png", "TestImages/dog/{}.png", count=2),
        counts=(20, 2, 2),
    ),
    "lists that give only the splits": Case(
        PETS | {"train.txt": rows("", "cat/{n}\ndog/{n}", 9), "test.txt": "cat/9\ndog/9"}, counts=(15, 3, 2)
    ),
    "a list of ids": Case(FLAT | {"meta/list.txt": "#id class\n" + rows("", "p{n} {label}")}, source="meta/list.txt"),
    "a text file with tabs": Case(FLAT | {"a.txt": rows("label\tpath", "{label}\tp{n}.png")}),
    "a spreadsheet": Case(PETS | {"sources.xlsx": b"PK"}, left_out=1, warning="sources.xlsx"),
    "classes below images": Case(
        pictures("train/images/cat/{}.png", "train/images/dog/{}.png")
        | pictures("val/images/cat/{}.png", "test/images/cat/{}.png", "test/images/dog/{}.png", count=2),
        counts=(20, 2, 4),
    ),
    "unlabelled folder": Case(PETS | pictures("_Unlabeled/{}.png"), left_out=10, warning="it has no label"),
    "unlabelled rows": labelled("cat", "dog", "cat", "dog", "unlabelled", counts=None, left_out=4, warning="no label"),
    "a class called test": Case(pictures("cat/{}.png", "test/{}.png"), "cat test", keys={"layout": "folders"}),
    "COCO": Case(FLAT | {"annotations/all.json": coco()}),
    "COCO with one image of two classes and one of none": Case(
        FLAT | {"all.json": coco([*range(1, 20), 1, 2], extra=[(3, 0)])}, counts=None, left_out=2, warning="several"
    ),
    "COCO chosen over folders": Case(CAMERAS | {"all.json": coco()}, keys={"layout": "table"}),
    "no header, and ids": Case(FLAT | {"a.csv": rows("", "{label},p{n}")}),
    "no header": Case(FLAT | {"a.csv": rows("", "p{n}.png,{label}")}),
    "Label Studio's CSV": Case(
        FLAT | {"a.csv": rows("choice,id,image", "{label},{n},/data/upload/1/0000abcd-p{n}.png")}, source="a.csv"
    ),
    "Label Studio's JSON": Case(FLAT | {"a.json": json.dumps(STUDIO)}),
    "Roboflow": Case(pictures("train/{}.jpg", "valid/{}.jpg", "test/{}.jpg") | ROBOFLOW, "Cat Dog", (10, 10, 10)),
    "Hugging Face": Case(pictures("train/{}.png", "test/{}.png") | HUB, "0 1", (8, 2, 10)),
    "a list": Case(FLAT | {"train.txt": rows("", "images/p{n}.png {odd}")}, "0 1", source="train.txt"),
    "lists in a folder": Case(
        FLAT | {"meta/train.txt": rows("", "p{n} {odd}", 16), "meta/test.txt": "p16 0\np17 1"},
        "0 1",
        (13, 3, 2),
        2,
        "images/p18.png",
    ),
    "a named label column": Case(BATCHES | DIAGNOSES, keys={"label_column": "DX", "path_column": "image_id"}),
    "folders chosen over a table": Case(CAMERAS | DIAGNOSES, "north south", left_out=1, keys={"layout": "folders"}),
    "a table that agrees": Case(
        PETS | {"a.csv": "file,kind,by\n" + rows("", "cat/{n}.png,1,me", 10) + rows("", "dog/{n}.png,2,me", 10)},
        left_out=1,
        warning="a.csv",
    ),
    "a broken table": Case(PETS | {"a.csv": "path,label\na,b,c"}, left_out=1, warning="has 3 cells"),
    "masks": Case(
        pictures("cat/images/{}.png", "dog/images/{}.png", "cat/masks/{}.png", "dog/images/{}_mask.png"),
        left_out=20,
        warning="mask",
    ),
    "shared subfolders": Case(
        pictures("cat/a/{}.png", "cat/b/{}.png", "dog/a/{}.png", "dog/b/{}.png", count=5),
        warning="the subfolders of cat, dog are too few",
    ),
    "nested copy": Case(
        PETS | {f"pets/{name}": content for name, content in PETS.items()}, left_out=20, warning="second copy"
    ),
    "letters": labelled("a", "A", classes="A a", warning="differ only in case"),
    "letter case": labelled(
        "cat", "dog", "cat", "Dog", "Cat", "dog", "cat", "dog", "cat", "dog", warning="cat = Cat, dog = Dog"
    ),
    "number spellings": labelled(
        "1", "2", "1", "2.0", "01", "2", "1", "2", "1", "2", classes="1 2", warning="1 = 01, 2 = 2.0"
    ),
    "exact labels": labelled("NA", "Na", classes="NA Na", keys={"exact_labels": True}),
    "missing labels": labelled(
        "cat",
        "None",
        "cat",
        "None",
        "cat",
        "None",
        "NA",
        "NaN",
        "#N/A",
        "NULL",
        classes="cat None",
        counts=(8, 2, 2),
        left_out=8,
        warning="has no label",
    ),
    "a quoted line break": labelled('"big\ncat"', "dog", classes="big cat dog"),
    "escape codes": Case(
        pictures("\x1b[2Jcat/{}.png", "dog/{}.png") | {"dog/\x1b[1m.png": b""},
        "\\x1b[2Jcat dog",
        left_out=1,
        warning="dog/\\x1b[1m.png",
    ),
    "Windows-1251": Case(
        FLAT | {"a.csv": rows("path,label", "p{n},{label}", labels=["кошка", "пёс"]).encode("cp1251")},
        "кошка пёс",
        keys={"encoding": "cp1251"},
    ),
    "not Unicode": Case(
        FLAT | {"a.csv": rows("path,label", "p{n},{label}", labels=["café", "thé"]).encode("cp1252")},
        "café thé",
        warning="read as cp1252",
    ),
    "two labels": Case(
        PETS | {"dog/0.png": PETS["cat/0.png"]}, counts=None, warning="under another label: cat/0.png and dog/0.png"
    ),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_layout_is_read_rightly_and_every_file_is_accounted_for(tmp_path, case):
    report = checked(report_of(tmp_path, case.files, case.source, **case.keys), DataReport)
    assert (" ".join(report["classes"]), len(report["left_out"])) == (case.classes, case.left_out)
    assert case.counts in (None, (report["train"], report["validation"], report["test"]))
    assert case.warning in " ".join(report["warnings"]) if case.warning else not report["warnings"]


AMBIGUOUS = {
    "set data.label_column to one of lesion, dx": BATCHES | DIAGNOSES,
    "set data.label_column to one of breed": FLAT | BREEDS,
    "a.csv labels 20 images as cat, dog, but the folders label 20 as north, south; set data.layout": CAMERAS
    | {"a.csv": rows("path,label", "p{n}.png,{label}")},
    "never closed.* only if north, south are the classes": CAMERAS
    | {"a.csv": rows("path,label", "p{n}.png,{label}") + '"p0'},
    "the COCO file a.json labels 20 images": CAMERAS | {"a.json": coco()},
    "COCO file a.json gives several labels to 20": FLAT | {"a.json": coco(extra=[(n, 1 - n % 2) for n in range(20)])},
    r"no header; set data.label_column .* 2 \(cat\), 3 \(0\)": FLAT | {"a.csv": rows("", "p{n}.png,{label},{odd}")},
    "'test' in .* may hold unlabelled images": PETS | pictures("test/{}.png"),
    "no two classes; give each class a folder, or add a CSV of path and label$": pictures(
        "train/images/{}.png", "val/images/{}.png"
    ),
    "images, masks in .* are no classes": pictures("images/{}.png", "masks/m{}.png"),
    "not read labels in a spreadsheet": CAMERAS | {"labels.xlsx": b"PK"},
    "not read WebDataset": FLAT | {f"images/p{n}.cls": str(n % 2) for n in range(20)},
    "not read YOLO": pictures("train/images/{}.png", "val/images/{}.png")
    | {f"train/labels/{n}.txt": "1 0.5 0.5 0.25 1\n" * (n > 0) for n in range(10)},
    "not read Pascal VOC": CAMERAS | {"Annotations/p0.xml": "<annotation><filename>p0.png</filename></annotation>"},
    "not read CVAT": CAMERAS | {"annotations.xml": '<?xml version="1.0"?>\n<annotations>'},
    "not read LabelMe": CAMERAS | {"north/p0.json": '{"version": "5", "shapes": []}'},
    "not read TFRecord": {"train.tfrecord-00000-of-00001": b"\0"},
    "no column of .*a.json names images": CAMERAS | {"a.json": json.dumps({f"p{n}.png": n % 2 for n in range(20)})},
    "dx, or set data.layout to folders": CAMERAS | DIAGNOSES,
    "part_0, part_1 in .* do not look like classes": BATCHES,
    "train may be a class beside cat, dog": PETS | pictures("train/steam/{}.png", "train/diesel/{}.png", count=5),
    "labels 4 images as a, b, but the folders label 20 as cat, dog": PETS
    | {"a.csv": rows("path,label", "cat/{n}.png,{label}", 4, "ab")},
    "no two classes": pictures("train/{}.png", "test/{}.png", "extra/{}.png"),
    "the column 'label' of .* is empty": FLAT | {"a.csv": rows("path,label,batch", "p{n}.png,,{n}")},
    "a.csv has no rows": FLAT | {"a.csv": "path,label\n"},
    "nor JSON Lines": FLAT | {"a.jsonl": '{"path": "p0.png", "label": 1}\n{"path"'},
}


@pytest.mark.parametrize(("cause", "files"), AMBIGUOUS.items(), ids=AMBIGUOUS)
def test_an_ambiguous_layout_is_refused_with_the_key_that_chooses(tmp_path, cause, files):
    with pytest.raises(InputError, match=cause):
        report_of(tmp_path, files)


def test_heic_photos_are_read(tmp_path):
    report = report_of(tmp_path, PETS | {"cat/IMG_1.HEIC": b64decode(HEIC)})
    assert (report["train"] + report["validation"] + report["test"], report["left_out"]) == (21, [])


def test_links_between_folders_and_a_pipe_are_named_at_once(tmp_path):
    names = [f"class{n}" for n in range(12)]
    stored(tmp_path, pictures(*(f"{name}/{{}}.png" for name in names), count=3))
    for name in names:
        for other in set(names) - {name}:
            (tmp_path / name / other).symlink_to(tmp_path / other)
    os.mkfifo(tmp_path / "labels.csv")
    report = report_of(tmp_path, {})
    assert (report["train"] + report["validation"] + report["test"], len(report["left_out"])) == (36, 12 * 11 + 1)
    with pytest.raises(InputError, match="is a pipe"):
        command("data", tmp_path / "labels.csv")


def test_a_class_that_is_a_broken_link_is_refused(tmp_path):
    (tmp_path / "fox").symlink_to("unmounted/fox")
    with pytest.raises(InputError, match="fox is a link to unmounted/fox, which is not there"):
        report_of(tmp_path, PETS)


def test_the_command_prints_the_classes_and_what_is_left_out(tmp_path):
    printed = command("data", stored(tmp_path, PETS | {"cat/x.png": b"x"}))
    assert printed.splitlines()[0] == "8x8x3 images in 2 classes: 13 train, 3 validation, 4 test"
    assert printed.splitlines()[-1] == "1 left out (it is not an image in a known format): cat/x.png"


FOLDERS = st.lists(st.sampled_from(["cat", "dog", "train", "test", "val", "masks", "images", "set 1"]), max_size=3)
NAMES = st.sampled_from(["{}.png", "{}", "{}_mask.png", "x{}.JPG", ".{}.png", "{}.txt", "{}.dcm"])


@pytest.mark.slow
@settings(max_examples=150)
@given(
    st.sampled_from([PETS, SPLIT_PETS, FLAT, KAGGLE]),
    st.lists(
        st.tuples(FOLDERS, NAMES, st.integers(1, 4), st.sampled_from(["image"] * 3 + ["copy", "junk"])), max_size=5
    ),
    st.sampled_from(["", "labels.csv", "train.csv", "sample_submission.csv", "notes/list.jsonl"]),
    st.sampled_from([{}, {}, {"limit": 5}, {"validation": 2}, {"layout": "folders"}]),
)
def test_files_used_plus_files_named_equals_files_present(tmp_path_factory, base, extras, table, keys):
    files = dict(base)
    for folders, name, count, kind in extras:
        for path, content in pictures("/".join([*folders, name]), count=count).items():
            files[path] = {"image": content, "copy": PETS["cat/0.png"], "junk": b"junk"}[kind]
    listed = [{"path": name, "label": ["a", "b", "a", "b", "NA"][n % 5]} for n, name in enumerate(base)]
    lines = map(json.dumps, listed) if "jsonl" in table else ["path,label", *(",".join(row.values()) for row in listed)]
    try:
        report = report_of(
            tmp_path_factory.mktemp("layout"), files | ({table: "\n".join(lines)} if table else {}), **keys
        )
    except InputError:
        event("refused")
        return
    named = [each["file"] for each in report["left_out"]]
    assert len(named) == len(set(named)) and set(named) <= {*files, table}
    assert report["train"] + report["validation"] + report["test"] + len(set(named) - {table}) == len(files)


def test_a_test_split_with_one_label_is_refused_unless_the_labels_are_exact(tmp_path):
    files = pictures("train/cat/{}.png", "train/dog/{}.png", "test/cat/{}.png")
    with pytest.raises(InputError, match="every test image has the label 'cat', which may be a placeholder"):
        report_of(tmp_path, files)
    assert report_of(tmp_path, files, exact_labels=True)["test"] == 10
