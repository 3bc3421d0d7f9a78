"""Reading several labels and numbers, as people write them."""

import json

import numpy as np
import pytest

from nasflow.data.settings import Data
from nasflow.errors import InputError
from nasflow.tasks import prepare
from tests.data.pictures import encoded, noise, pictures, report_of
from tests.helpers import stored

COUNT = 60
PHOTOS = pictures("{}.png", count=COUNT)
HELD = [[], ["a"], ["b"], ["a", "b"]] * (COUNT // 4)


def csv(header, cells, delimiter=","):
    return "\n".join([header, *(f"{number}.png{delimiter}{cell}" for number, cell in enumerate(cells))])


def flags(yes="1", no="0"):
    return [",".join(yes if name in held else no for name in "ab") for held in HELD]


def read(folder, name, text, **keys):
    """Return the task, and each photo's label in the table's order."""
    task, splits = prepare(Data(source=f"{stored(folder, PHOTOS | {name: text})}/{name}", **keys))
    found = {np.asarray(own.pixels)[at].tobytes(): own.labels[at] for own in splits.values() for at in range(len(own))}
    return task, [found.get(noise([number, *b"{}.png"]).tobytes()) for number in range(COUNT)]


COCO = {
    "images": [{"id": at, "file_name": f"{at}.png"} for at in range(COUNT)],
    "categories": [{"id": name, "name": name} for name in "ab"],
    "annotations": [{"image_id": at, "category_id": name} for at, held in enumerate(HELD) for name in held],
}


@pytest.mark.parametrize(
    ("name", "text", "keys"),
    [
        ("t.csv", csv("path,a,b", flags()), {}),
        ("t.csv", csv("path,a,b", flags("TRUE", "FALSE")), {"label_column": ["A", "b"]}),
        ("t.csv", csv("path,a,b", flags("x", "")), {"label_column": ["a", "b"]}),
        ("t.csv", csv("path,label", map(";".join, HELD)), {"label_separator": ";"}),
        ("t.csv", csv("path,label", (f'"{" , ".join(each)},"' for each in HELD)), {"label_separator": ","}),
        ("t.csv", csv("path,label", (f'"{each}"' for each in HELD)), {}),
        ("t.csv", csv("path,label", (str(np.array(each)) for each in HELD)), {}),
        ("t.json", json.dumps([{"path": f"{at}.png", "labels": each} for at, each in enumerate(HELD)]), {}),
        ("t.json", json.dumps(COCO), {"target": "labels"}),
        ("t.csv", csv("path,label", (f'"{each}"' if each else "" for each in HELD)), {}),
    ],
    ids=range(10),
)
def test_every_form_of_several_labels_reads_alike(name, text, keys, tmp_path):
    task, labels = read(tmp_path, name, text, **keys)
    assert (task.target.kind, task.labels, task.metric(None).name) == ("labels", ["a", "b"], "mean_average_precision")
    assert [each.tolist() for each in labels] == [[name in held for name in "ab"] for held in HELD]


@pytest.mark.parametrize(
    ("name", "text", "keys"),
    [
        ("t.csv", csv("path,a,b", [",", *flags()[1:]]), {"label_column": ["a", "b"]}),
        ("t.csv", csv("path,label", ["NA", *map(";".join, HELD[1:])]), {"label_separator": ";"}),
        ("t.csv", csv("path,label", ["", *(f'"{each}"' for each in HELD[1:])]), {"target": "labels"}),
        (
            "t.json",
            json.dumps(
                [{"path": f"{at}.png", "label": ";".join(each) if at else None} for at, each in enumerate(HELD)]
            ),
            {"label_separator": ";"},
        ),
    ],
    ids=range(4),
)
def test_an_unlabelled_row_differs_from_an_empty_list(name, text, keys, tmp_path):
    _, labels = read(tmp_path, name, text, **keys)
    assert labels[0] is None and labels[4].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("name", "scale", "kind"), [("t.csv", 1, "labels"), ("t.json", 1, "labels"), ("t.json", 0.5, "number")]
)
def test_a_vector_in_one_cell_is_read_by_position(name, scale, kind, tmp_path):
    vectors = [[scale * (each in held) for each in "aba"] for held in HELD]
    rows = [{"path": f"{at}.png", "label": each} for at, each in enumerate(vectors)]
    text = json.dumps(rows) if name == "t.json" else csv("path,label", (f'"{each}"' for each in vectors))
    task, labels = read(tmp_path, name, text)
    assert (task.target.kind, [each.tolist() for each in labels]) == (kind, vectors)


def test_one_column_of_ticks_keeps_its_empty_cells(tmp_path):
    _, labels = read(tmp_path, "t.csv", csv("path,rust", ["x", ""] * 30), label_column="rust", target="labels")
    assert np.ravel(labels).tolist() == [1, 0] * 30


def test_tables_agree_on_their_columns_although_only_one_has_a_row_with_two(tmp_path):
    train = "\n".join(csv("path,a,b", flags()).splitlines()[:41])
    test = "\n".join(["path,b,a", *(f"{at}.png,{at % 4 == 0:d},{at % 4 > 0:d}" for at in range(40, COUNT))])
    _, splits = prepare(Data(source=stored(tmp_path, PHOTOS | {"train.csv": train, "test.csv": test})))
    assert splits["test"].labels.sum(0).tolist() == [15, 5]


def test_a_label_of_three_photos_is_in_every_split(tmp_path):
    cells = ["rare;a" if at < 3 else "other" if at < 6 else ";".join(each) for at, each in enumerate(HELD)]
    task, splits = prepare(
        Data(source=stored(tmp_path, PHOTOS | {"t.csv": csv("path,label", cells)}), label_separator=";")
    )
    assert len(task.labels) == 4 and all(own.labels.any(0).all() for own in splits.values())


@pytest.mark.parametrize(
    ("cells", "delimiter", "keys", "expected"),
    [
        (["0", "0.25", "1e0"], ",", {}, [0, 0.25, 1]),
        (["0", "0,333", "-12,5"], ";", {}, [0, 0.333, -12.5]),
        (["0", "1", "4"], ",", {"target": "number"}, [0, 1, 4]),
        (["0", "1.0", "4"], ",", {}, [0, 1, 2]),
    ],
)
def test_fractions_are_numbers_and_a_few_integers_are_classes(cells, delimiter, keys, expected, tmp_path):
    task, labels = read(tmp_path, "t.csv", csv(f"path{delimiter}label", cells * 20, delimiter), **keys)
    assert np.ravel(labels[:3]).tolist() == pytest.approx(expected)
    assert task.summary()["target"] == ("class" if expected[-1] == 2 else "number")


@pytest.mark.parametrize(
    ("header", "cells", "keys", "message"),
    [
        ("label", map(";".join, HELD), {}, "seem to list several; set data.label_separator: ';'"),
        ("label", map(" ".join, HELD), {}, "set data.label_separator: ' '"),
        ("label", map(";".join, HELD), {"target": "labels"}, "line 5 of .*set data.label_separator to ';'"),
        ("label", ['"1,2"', "1", "2"] * 20, {}, "may be one number or two labels"),
        ("label", ['"10,2"', "1", '"3,12"'] * 20, {}, "may be one number or two labels"),
        ("label", [f"{at / 2} mm" for at in range(COUNT)], {}, "not all are plain numbers; set data.target: number"),
        ("label", [at / 7 if at % 5 else "-" for at in range(COUNT)], {}, "not all are plain numbers"),
        ("label", range(COUNT), {}, "60 different integers; set data.target: number"),
        ("label", [*["0.5", "1.5"] * 29, "abc", "1"], {}, r"line 60 of .*t.csv: label is 'abc'; write a plain number"),
        ("label", ["inf", *range(59)], {"target": "number"}, "line 2 of .*label is 'inf'"),
        ("label", ["1e99", *range(59)], {"target": "number"}, "line 2 of .*over the limit"),
        ("label", ['"1,234"', *range(59)], {"target": "number"}, "line 2 of .*label is '1,234'"),
        (
            "a,b",
            [*flags()[:9], "1,2", *flags()[10:]],
            {"label_column": ["a", "b"]},
            "line 11 of .*b is '2'; write 0 or 1",
        ),
        ("a,b", [*flags()[:9], "1,", *flags()[10:]], {"label_column": ["a", "b"]}, "line 11 of .*b is empty"),
        ("a,b", [f"{at / 7},3" for at in range(COUNT)], {"label_column": ["a", "b"]}, "b is the same for every"),
        ("a,b", flags(), {"label_column": ["a", "b"], "target": "class"}, "line 5 of .* marks a and b"),
        ("a,b", flags(), {"label_column": ["a", "c"]}, "unknown column 'c'"),
    ],
)
def test_a_bad_or_ambiguous_label_is_named(header, cells, keys, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, "t.csv", csv(f"path,{header}", cells), **keys)


def test_combined_folders_are_refused_until_a_key_says_what_they_are(tmp_path):
    files = pictures("a/{}.png", "b/{}.png", "a+b/{}.png")
    with pytest.raises(InputError, match=r"set data.label_separator: '\+'"):
        report_of(tmp_path, files)
    assert report_of(tmp_path, files, label_separator="+")["classes"] == ["a", "b"]
    assert report_of(tmp_path, files, target="class")["classes"] == ["a", "a+b", "b"]


@pytest.mark.parametrize(
    ("labels", "kind"),
    [(np.arange(COUNT) / 7, "number"), ([[name in held for name in "ab"] for held in HELD], "labels")],
)
def test_arrays_have_every_target(labels, kind, tmp_path):
    np.savez(tmp_path / "a.npz", x=[noise(at) for at in range(COUNT)], y=labels)
    task, splits = prepare(Data(source=str(tmp_path / "a.npz")))
    assert task.target.kind == kind
    assert sum(own.labels.sum() for own in splits.values()) == pytest.approx(np.sum(labels))


def test_parquet_has_lists_of_class_numbers(tmp_path):
    import pyarrow
    from pyarrow import parquet

    features = {"labels": {"feature": {"names": ["a", "b"]}, "_type": "Sequence"}}
    rows = [
        {"image": {"bytes": encoded(noise(at))}, "labels": [*map("ab".index, held)]} for at, held in enumerate(HELD)
    ]
    rows[0]["labels"] = None
    written = pyarrow.Table.from_pylist(rows).replace_schema_metadata(
        {"huggingface": json.dumps({"info": {"features": features}})}
    )
    parquet.write_table(written, tmp_path / "train.parquet")
    task, _ = prepare(Data(source=str(tmp_path)))
    assert (task.target.kind, task.labels, sum(task.counts.values())) == ("labels", ["a", "b"], COUNT - 1)
