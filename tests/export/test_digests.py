"""Whatever reads an export notices that it has changed."""

import json
import shutil

import pytest

import nasflow
from nasflow.errors import InputError
from nasflow.search.setup.origin.earlier import read_earlier
from nasflow.search.trained.read_card import read_export
from tests.export.conftest import change_card, run_predict_py


@pytest.fixture
def model(waste, tmp_path):
    return shutil.copytree(waste / "model", tmp_path / "model")


@pytest.mark.parametrize(
    ("file", "readers"),
    [
        ("model.json", ["predict", "evaluate", "teacher", "from"]),
        ("model.onnx", ["predict", "evaluate", "teacher"]),
        ("model.safetensors", ["from"]),
        ("splits.json", ["evaluate", "from"]),
    ],
)
def test_a_flipped_bit_or_reordered_classes_are_refused(waste, model, file, readers):
    if file == "model.json":
        change_card(model, lambda card: card["classes"].reverse(), sealed=False)
    else:
        content = bytearray((model / file).read_bytes())
        content[len(content) // 2] ^= 1
        (model / file).write_bytes(content)
    calls = {
        "predict": lambda: nasflow.predict(model, waste / "photos/glass"),
        "evaluate": lambda: nasflow.evaluate(model, waste / "photos"),
        "teacher": lambda: read_export(model, "model.onnx"),
        "from": lambda: read_earlier(str(model)),
    }
    for reader in readers:
        with pytest.raises(InputError, match=f"{file} was damaged or changed after it was exported"):
            calls[reader]()
    if "predict" in readers:
        done = run_predict_py(model, waste / "photos/glass")
        assert (done.returncode, done.stdout) == (2, "") and done.stderr.startswith(f"error: {model} is not a complete")


def test_a_reformatted_card_and_the_onnx_file_are_enough_to_predict(waste, model):
    card = json.loads((model / "model.json").read_text())
    (model / "model.json").write_text(json.dumps(card, sort_keys=True, indent=4), newline="\r\n")
    for name in ("model.py", "model.safetensors", "splits.json"):
        (model / name).unlink()
    assert nasflow.predict(model, waste / "photos/glass") == nasflow.predict(waste / "model", waste / "photos/glass")


def test_an_earlier_releases_export_opens_without_digests(waste, model):
    def as_released(card):
        del card["sha256"], card["preprocessing"]["decoder"], card["provenance"]["settings"]

    change_card(model, as_released)
    (model / "splits.json").unlink()
    assert nasflow.predict(model, waste / "photos/glass") == nasflow.predict(waste / "model", waste / "photos/glass")
    report = nasflow.evaluate(model, waste / "photos")
    assert (report["examples"], report["seen"]) == (240, 0) and "trained on this data" in report["warnings"][-1]
    assert "export the search again" in nasflow.evaluate(model, waste / "photos/glass")["warnings"][0]
    assert read_earlier(str(model)).weights.keys() == read_earlier(str(waste / "model")).weights.keys()
