"""Images in Parquet, as Hugging Face stores them."""

import io
import json
import sys

import numpy as np
import pyarrow
import pytest
from pyarrow import parquet

from nasflow.data.settings import Data
from nasflow.errors import InputError
from nasflow.tasks import prepare
from tests.data.pictures import encoded, noise, report_of
from tests.helpers import stored


def shard(numbers, column="label", label=lambda n: n % 2, images=("image",)):
    columns = {name: [{"bytes": encoded(noise(n)), "path": None} for n in numbers] for name in images}
    columns |= {column: [*map(label, numbers)], "boxes": [[1, 2]] * len(numbers)}
    features = {column: {"names": ["dog", "cat"], "_type": "ClassLabel"}, "image": {"_type": "Image"}}
    table = pyarrow.table(columns, metadata={"huggingface": json.dumps({"info": {"features": features}})})
    parquet.write_table(table, buffer := io.BytesIO())
    return buffer.getvalue()


def test_shards_give_their_splits_pixels_and_class_names(tmp_path):
    files = {
        "data/train-00000-of-00002.parquet": shard(range(10)),
        "data/train-00001-of-00002.parquet": shard(range(10, 20)),
        "data/test-00000-of-00001.parquet": shard(range(20, 23)),
        "README.md": "A card",
    }
    task, splits = prepare(Data(source=stored(tmp_path, files)))
    assert task.counts == {"train": 16, "validation": 4, "test": 3}
    names = [task.labels[label] for label in splits["test"].labels]
    assert dict(zip(map(bytes, np.asarray(splits["test"].pixels)), names, strict=True)) == {
        bytes(noise(20)): "dog",
        bytes(noise(21)): "cat",
        bytes(noise(22)): "dog",
    }


def test_one_file_is_split_and_its_unlabelled_rows_are_left_out(tmp_path):
    files = {"test.parquet": shard(range(22), "breed", lambda n: n % 2 if n < 20 else -1)}
    report = report_of(tmp_path, files, "test.parquet", label_column="breed")
    assert [report[key] for key in ("train", "validation", "test", "classes")] == [13, 3, 4, ["cat", "dog"]]
    assert len(report["left_out"]) == 2


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"train.parquet": b"PAR1\x15\x04PAR1"}, r"cannot read the Parquet file .*train\.parquet"),
        ({"train.parquet": shard(range(9), "breed")}, "set data.label_column to one of breed$"),
        ({"train.parquet": shard(range(9), images=())}, "holds no images"),
        ({"train.parquet": shard(range(9), images=("image", "mask"))}, "image, mask; set data.path_column"),
        ({"full/train.parquet": shard(range(9)), "small/train.parquet": shard(range(9))}, "several data sets"),
        ({"train.parquet": shard(range(9)), "extra.parquet": shard(range(9))}, "no split is named by .*extra"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_parquet_is_refused_with_the_cause(tmp_path, files, cause):
    with pytest.raises(InputError, match=cause):
        report_of(tmp_path, files)


def test_the_extra_is_named_if_pyarrow_is_missing(tmp_path, monkeypatch):
    files = {"train.parquet": shard(range(9))}
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match="needs the extra `parquet`: pip install pyarrow"):
        report_of(tmp_path, files)
