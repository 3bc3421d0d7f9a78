"""An export's predict.py gives what `nasflow predict` gives, without nasflow."""

import json
import shutil
import subprocess
import sys

import pytest
from PIL import ExifTags, Image

import nasflow
from nasflow.model.export.script import MODULES, predict_source
from tests.export.conftest import change_card, run_predict_py
from tests.helpers import command, make_spec, stored, trained


@pytest.fixture
def awkward(waste, tmp_path):
    """A folder with a sideways, a transparent, a grey and a 16-bit photo, and a damaged file."""
    photo, exif = Image.open(waste / "photos/glass/0-0.png"), Image.Exif()
    stored(folder := tmp_path / "awkward", {"cut.png": b"\x89PNG"})
    exif[ExifTags.Base.Orientation] = 6
    photo.save(folder / "sideways.jpg", exif=exif)
    (drawing := Image.new("RGBA", (16, 16))).paste("white", (2, 2, 9, 9))
    drawing.save(folder / "white.png")
    photo.convert("L").save(folder / "grey.png")
    Image.new("I;16", (9, 9), 30_000).save(folder / "deep.png")
    return folder


@pytest.mark.parametrize("is_grey", [False, True])
def test_the_script_prints_what_the_command_prints(waste, awkward, tmp_path, is_grey):
    model = tmp_path / "model" if is_grey else waste / "model"
    if is_grey:
        trained(tmp_path / "s", make_spec(data={"source": "digits", "limit": 64}, final={"epochs": 1}), "1", steps=3)
        nasflow.Search(tmp_path / "s").export(model)
    done = run_predict_py(model, awkward, awkward / "white.png")
    assert done.stdout == command("predict", model, awkward, awkward / "white.png", "--json")
    assert len(json.loads(done.stdout)) == 5 and "warning: cannot read the image" in done.stderr


def test_a_model_is_given_images_as_its_search_decoded_them(waste, awkward, tmp_path):
    change_card(
        old := shutil.copytree(waste / "model", tmp_path / "old"), lambda card: card["preprocessing"].pop("decoder")
    )
    for model, is_blank in ((old, True), (waste / "model", False)):
        drawing, blank = nasflow.predict(model, [awkward / "white.png", Image.new("RGB", (16, 16), "white")])
        assert (drawing["probability"] == blank["probability"]) == is_blank


@pytest.mark.parametrize("task", MODULES)
def test_the_script_is_whole_and_turns_telemetry_off_first(task):
    source = predict_source({"task": task})
    assert "from nasflow" not in source and source.index("ORT_DISABLE_TELEMETRY") < source.index("import onnxruntime")
    subprocess.run([sys.executable, "-m", "ruff", "check", "--select=F", "-"], input=source, text=True, check=True)
