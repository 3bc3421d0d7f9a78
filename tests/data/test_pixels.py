"""The intensity scale, large images, and what `predict` does with the same files."""

import ast
import errno
import json
import re
import struct
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageOps

import nasflow
from nasflow.data import decoding
from nasflow.data.settings import Data
from nasflow.data.shapes import Shape
from nasflow.errors import InputError, NasflowError
from nasflow.tasks import prepare
from tests.data.pictures import encoded, noise, pictures, report_of
from tests.helpers import ROOT, make_spec, stored, trained

RNG = np.random.default_rng(0)


def tiffs(low, high, dtype, corner):
    files = {}
    for n in range(20):
        values = RNG.uniform(low, high, (24, 24)).astype(dtype)
        values[0, 0] = corner if n % 3 == 0 else high
        files[f"{'ab'[n % 2]}/{n}.tif"] = encoded(values, "TIFF")
    return files


@pytest.mark.parametrize(
    ("files", "scale", "warning"),
    [
        (tiffs(0.1, 0.9, np.float32, 1.02), (0, 1), ""),
        (tiffs(0.1, 0.9, np.float32, np.nan), (0, 1), "not numbers are read as black"),
        (tiffs(-25, -5, np.float32, -5), (-25, -5), "stretched"),
        (tiffs(-1000, 3000, np.int32, 0), (-1000, 3000), "stretched"),
        (tiffs(0, 4095, np.uint16, 65535), (0, 4095), "stretched"),
        (tiffs(0, 65535, np.uint16, 0), (0, 65535), ""),
    ],
    ids=["over 1", "NaN", "decibels", "signed", "12 bits and a stuck pixel", "16 bits"],
)
def test_one_scale_serves_every_image(tmp_path, files, scale, warning):
    task, splits = prepare(Data(source=stored(tmp_path, files)))
    assert task.intensity == pytest.approx(scale, abs=0.02 * (scale[1] - scale[0]))
    assert np.asarray(splits["train"].pixels).mean((1, 2, 3)) == pytest.approx(127, abs=12)
    assert warning in task.warnings[0] if warning else not task.warnings


def test_a_few_bright_pixels_keep_their_levels(tmp_path):
    files = {
        f"{'ab'[n % 2]}/{n}.tif": encoded(np.diag([0] * 20 + [100 * (n + 1)]).astype(np.uint16), "TIFF")
        for n in range(20)
    }
    assert prepare(Data(source=stored(tmp_path, files)))[0].intensity == (0, 2000)


def test_images_on_another_scale_are_named_and_a_key_sets_the_scale(tmp_path):
    files = tiffs(0, 255, np.float32, 0) | {"a/dim.tif": encoded(RNG.random((24, 24), np.float32), "TIFF")}
    assert "nearly blank: a/dim.tif" in report_of(tmp_path, files)["warnings"][0]
    assert prepare(Data(source=str(tmp_path), intensity=(0, 510)))[0].mean == pytest.approx([64], abs=8)


def test_predict_and_the_documented_example_read_an_image_as_training_did(tmp_path, monkeypatch, caplog):
    files = {}
    for n in range(40):
        stripes = np.tile(RNG.uniform(-25, -5, (12, 1)).astype(np.float32), 12)
        files[f"{['across', 'down'][n % 2]}/{n}.tif"] = encoded(
            np.ascontiguousarray(stripes.T) if n % 2 else stripes, "TIFF"
        )
    files["across/colour.png"] = encoded(np.tile(noise(0)[:, :1], (1, 8, 1)))
    spec = make_spec(
        data={"source": stored(tmp_path / "photos", files)}, training={"batch_size": 8}, final={"epochs": 12}
    )
    trained(tmp_path / "search", spec, "1", steps=2)
    card = nasflow.Search(tmp_path / "search").export(tmp_path / "model")
    assert (card["format"], card["preprocessing"]["orientation"]) == (2, "exif")
    (tmp_path / "photos/across/0.tif").write_bytes(files["across/0.tif"][:200])
    rows = nasflow.predict(tmp_path / "model", tmp_path / "photos")
    assert len(rows) == 40 and sum(row["label"] in row["file"].split("/")[-2] for row in rows) > 36
    assert "cannot read the image" in caplog.text and "across/0.tif" in caplog.text
    with pytest.raises(InputError, match="cannot read the image"):
        nasflow.predict(tmp_path / "model", tmp_path / "photos/across/0.tif")

    monkeypatch.chdir(tmp_path)
    (tags := Image.Exif())[0x0112] = 6
    Image.fromarray(np.tile(noise(1)[:1, :, :1], (8, 1, 3))).save("cat.jpg", exif=tags, quality=95)
    example = re.search(r"```python\n(from model.*?)```", (ROOT / "docs/guides/model.md").read_text(), re.S)[1]
    printed = subprocess.check_output([sys.executable, "-B", "-c", example], text=True)
    assert ast.literal_eval(printed) == (rows := nasflow.predict("model", "cat.jpg", top=3))
    assert rows[0]["label"] == "across"
    assert json.loads((tmp_path / "model/model.json").read_text()) == card


def test_a_large_image_is_converted_in_strips_to_the_same_pixels(tmp_path, monkeypatch):
    picture = Image.fromarray(RNG.integers(0, 256, (90, 70, 4), np.uint8))
    picture.save(tmp_path / "a.png")
    whole = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB")
    monkeypatch.setattr(decoding, "STRIP_PIXELS", 500)
    assert np.array_equal(
        decoding.decode(tmp_path / "a.png", Shape(3, 9, 8)), whole.resize((8, 9), Image.Resampling.BILINEAR)
    )


def test_a_lack_of_memory_or_of_temporary_space_is_not_blamed_on_the_data(tmp_path, monkeypatch):
    def failing(error):
        def fail(*_, **__):
            raise error

        return fail

    files = pictures("a/{}.png", "b/{}.png")
    monkeypatch.setattr(
        "nasflow.data.spooling.TemporaryFile", failing(OSError(errno.ENOSPC, "No space left on device"))
    )
    with pytest.raises(NasflowError, match="is full; make room, or set TMPDIR"):
        report_of(tmp_path, files)
    monkeypatch.setattr(ImageOps, "exif_transpose", failing(MemoryError()))
    with pytest.raises(NasflowError, match="too little memory to decode"):
        report_of(tmp_path, files)


def test_a_zip_of_too_many_files_is_refused_from_its_last_record(tmp_path):
    count = 2_000_001
    records = struct.pack("<4sQ2H2L4Q", b"PK\x06\x06", 44, 45, 45, 0, 0, count, count, 0, 0)
    records += struct.pack("<4sLQL", b"PK\x06\x07", 0, 0, 1) + struct.pack(
        "<4s4H2LH", b"PK\x05\x06", 0, 0, 65535, 65535, 0, 0, 0
    )
    with pytest.raises(InputError, match="2,000,000 files"):
        report_of(tmp_path, {"a.zip": records}, "a.zip")
