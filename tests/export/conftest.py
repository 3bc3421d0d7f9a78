import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import nasflow
from nasflow.search.trained.export_digests import card_digest
from tests.helpers import make_spec, trained

COLOURS = {"glass": (40, 90, 60), "paper": (110, 110, 110), "plastic": (60, 60, 110), "tin": (140, 40, 40)}


def waste_photos(folder, classes, count, seed=0):
    """Write noisy colour patches, which a small network tells apart well but not perfectly."""
    for name in classes:
        rng = np.random.default_rng([seed, *name.encode()])
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            pixels = rng.normal(rng.normal(COLOURS[name], 20), 25, (12, 16, 3)).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(folder / name / f"{seed}-{number}.png")
    return str(folder)


def run_predict_py(folder, *files, also=()):
    """Run an export's predict.py where nasflow and its other packages cannot be imported."""
    absent = {"nasflow", "torch", "onnx", "scipy", "pydantic", "psutil", "rich", "pi_heif"} - {*also}
    program = f"""
import runpy, sys
class Blocker:
    def find_spec(name, *_):
        if name in {absent}:
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Blocker)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""
    return subprocess.run(
        [sys.executable, "-c", program, folder / "predict.py", *files], capture_output=True, text=True
    )


def change_card(folder, change, sealed=True):
    """Edit an export's model.json. With `sealed`, the card looks as if it had been exported so."""
    change(card := json.loads((folder / "model.json").read_text()))
    if sealed and "sha256" in card:
        card["sha256"]["model.json"] = card_digest(card)
    (folder / "model.json").write_text(json.dumps(card))


@pytest.fixture(scope="session")
def waste(tmp_path_factory):
    """A folder with photos of three classes, a search on them, and that search's export."""
    root = tmp_path_factory.mktemp("waste")
    spec = make_spec(
        data={"source": waste_photos(root / "photos", ["glass", "paper", "plastic"], 80), "size": 8},
        space={"kind": "genetic", "widths": [6, 10], "nodes": [2, 3], "dense": 16},
        training={"flip": True, "batch_size": 16, "lr": 0.02},
        final={"epochs": 6},
        metric="macro_f1",
    )
    trained(root / "search", spec, "0|0-01")
    nasflow.Search(root / "search").export(root / "model")
    return root
