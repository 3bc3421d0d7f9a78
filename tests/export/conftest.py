import numpy as np
import pytest
from PIL import Image

import nasflow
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
