import numpy as np
import pytest
from PIL import Image

import nasflow
from tests.helpers import make_spec, trained

SMALL = {"kind": "genetic", "widths": [6, 10], "nodes": [2, 2], "dense": 32}
COLUMNS = {"labels": ["red", "blue"], "number": ["area", "price"], "class": "defect"}


def patch_table(folder, count=300, side=16, seed=0, mode="RGB"):
    """Write noisy photos with a red patch, a blue one, both or neither, and return the table of all their labels."""
    rng, lines = np.random.default_rng(seed), ["image,red,blue,colours,area,price,defect"]
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        pixels, held, area = rng.normal(90, 15, (side, side, 3)), rng.random(2) < (0.5, 0.3), 0
        for holds, colour, top in zip(held, [(230, 40, 40), (20, 20, 200)], (0, side // 2), strict=True):
            width = holds * rng.integers(side // 4, side)
            pixels[top : top + side // 2, :width], area = colour, area + width / side / 2
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).convert(mode).save(folder / f"{number}.png")
        colours = ";".join(np.array(["red", "blue"])[held])
        defect = "bad" if area + rng.normal(0, 0.15) > 0.5 else "good"  # The photo tells this only in part.
        lines.append(f"{number}.png,{held[0]:d},{held[1]:d},{colours},{area:.4f},{5000 + 900 * area:.1f},{defect}")
    (folder / "labels.csv").write_text("\n".join(lines))
    return str(folder / "labels.csv")


def small_spec(table, kind, **keys):
    data = {"source": table, "label_column": COLUMNS[kind]} | keys.pop("data", {})
    usual = {"space": SMALL, "training": {"batch_size": 16, "lr": 0.02}, "final": {"epochs": 8}}
    return make_spec(data=data, **usual | keys)


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    return patch_table(tmp_path_factory.mktemp("patches"))


@pytest.fixture(scope="session")
def exported(table, tmp_path_factory):
    """Returns the folder with a search and its export for a kind of target."""
    root = tmp_path_factory.mktemp("targets")

    def folder(kind):
        if not (root / kind).exists():
            costs = {"confusion_costs": {"bad": {"good": 10}}} if kind == "class" else {}
            trained(root / kind / "search", small_spec(table, kind, **costs), "0|0", steps=3)
            nasflow.Search(root / kind / "search").export(root / kind / "model")
        return root / kind

    return folder
