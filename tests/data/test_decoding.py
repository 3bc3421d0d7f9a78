"""Files whose content a plain conversion to 8-bit colour would lose."""

import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

from nasflow.data import decoding
from nasflow.data.settings import Data
from nasflow.errors import InputError
from nasflow.tasks import prepare
from tests.data.pictures import encoded, noise, pictures, report_of
from tests.helpers import stored

STROKE = np.eye(8, dtype=bool)
TWELVE_BITS = np.random.default_rng(0).integers(0, 4096, (20, 8, 8, 3), np.uint16)


def decoded(folder, content, **options):
    (folder / "file").write_bytes(content)
    return decoding.decode(folder / "file", (3, 8, 8), **options)


def drawing(*greys):
    """A diagonal stroke in the greys, on a transparent ground."""
    return Image.fromarray(np.dstack([np.resize(np.uint8(greys), (8, 8)), np.uint8(255) * STROKE])).convert("RGBA")


def deep_png(values):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    lines = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    header = struct.pack(">2I5B", 8, 8, 16, 2 if values.shape[2] == 3 else 6, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", lines) + chunk(b"IEND", b"")


def deep_tiff(values, order, is_compressed=False):
    body = values.astype(f"{order}u2").tobytes()
    body = zlib.compress(body) if is_compressed else body
    tags = {256: 8, 257: 8, 258: 16, 259: 8 if is_compressed else 1, 262: 2, 273: 122, 277: 3, 278: 8, 279: len(body)}
    entries = b"".join(struct.pack(f"{order}HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
    return (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, len(tags)) + entries + bytes(4) + body


@pytest.mark.parametrize(("greys", "ground"), [([0], 255), ([128], 255), ([255], 0), ([240], 0), ([0, 255], 128)])
@pytest.mark.parametrize("format", ["PNG", "GIF", "TIFF"])
def test_a_drawing_is_laid_on_a_ground_that_shows_it(tmp_path, format, greys, ground):
    pixels = decoded(tmp_path, encoded(drawing(*greys), format))
    assert ({*pixels[STROKE].flat}, {*pixels[~STROKE].flat}) == ({*greys}, {ground})


@pytest.mark.parametrize(
    "write",
    [
        deep_png,
        lambda values: deep_png(np.dstack([values, np.full((8, 8), 65535)])),
        lambda values: deep_tiff(values, "<"),
        lambda values: deep_tiff(values, ">"),
        lambda values: deep_tiff(values, ">", is_compressed=True),
    ],
    ids=["PNG", "PNG with alpha", "Intel TIFF", "Motorola TIFF", "compressed TIFF"],
)
def test_twelve_bit_colour_fills_the_levels(tmp_path, write):
    assert np.array_equal(
        decoded(tmp_path, write(TWELVE_BITS[0]), intensity=(0, 4095)), np.rint(TWELVE_BITS[0] / 4095 * 255)
    )
    files = {f"{'ab'[n % 2]}/{n}.png": write(values) for n, values in enumerate(TWELVE_BITS)}
    task, _ = prepare(Data(source=stored(tmp_path / "photos", files)))
    assert task.intensity == pytest.approx((0, 4095), abs=40) and task.mean == pytest.approx([127] * 3, abs=10)


def paged(format, side=8):
    further = [Image.fromarray(noise(1)).resize((side, side))]
    return encoded(noise(0), format, save_all=True, append_images=further)


@pytest.mark.parametrize("format", ["TIFF", "GIF", "PNG", "WEBP"])
def test_a_stack_is_not_read_as_its_first_page(tmp_path, format):
    report = report_of(tmp_path, pictures("a/{}.png", "b/{}.png") | {"a/stack": paged(format)})
    assert [(each["file"], "several pages" in each["reason"]) for each in report["left_out"]] == [("a/stack", True)]
    with pytest.raises(InputError, match="several pages or frames; save each as a file"):
        report_of(tmp_path, {f"b/stack{n}": paged(format) for n in range(5)})


def test_a_preview_or_a_depth_map_is_no_further_page(tmp_path):
    assert np.array_equal(decoded(tmp_path, paged("TIFF", side=4)), noise(0))
    assert np.array_equal(decoded(tmp_path, paged("MPO")), decoded(tmp_path, encoded(noise(0), "JPEG")))


def test_the_first_decoder_reads_as_earlier_models_were_trained(tmp_path):
    assert decoded(tmp_path, encoded(drawing(255)), decoder=1).min() == 255
    assert np.array_equal(decoded(tmp_path, paged("TIFF"), decoder=1), noise(0))
    dark = decoded(tmp_path, deep_png(TWELVE_BITS[0]), intensity=(0, 4095), decoder=1)
    assert np.array_equal(dark, TWELVE_BITS[0] >> 8)


def test_blank_classes_are_refused_but_one_empty_class_is_not(tmp_path):
    def blank(name):
        return {f"{name}/{n}.png": encoded(Image.new("RGBA", (8, 8 + n), (n, 0, 0, 0))) for n in range(10)}

    assert report_of(tmp_path, pictures("part/{}.png") | blank("empty"))["classes"] == ["empty", "part"]
    with pytest.raises(InputError, match="the classes empty, ring are blank once decoded"):
        report_of(tmp_path, blank("ring"))


def test_the_module_runs_without_nasflow(tmp_path):
    (tmp_path / "a.png").write_bytes(encoded(noise(0)))
    script = (
        "import pathlib, runpy, sys; sys.modules.update(nasflow=None, pi_heif=None);"
        "print(runpy.run_path(sys.argv[1])['decode'](pathlib.Path(sys.argv[2]), (3, 8, 8)).sum())"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, decoding.__file__, tmp_path / "a.png"])
    assert int(printed) == noise(0).sum()
