"""Unknown photos, heatmaps and the audit of labels."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import nasflow
from nasflow.data.heatmaps import activation_map
from nasflow.errors import InputError
from nasflow.model.heatmaps import Heatmaps
from nasflow.records.outputs import Audit
from tests.backbones import backbone_folder
from tests.helpers import checked, command, make_spec, trained

SIDE, PATCH = 96, 24


def planted(seed):
    """Return a smooth photo with a red or a green patch, the patch's colour, and its top left corner."""
    rng = np.random.default_rng(seed)
    pixels = np.array(Image.fromarray(rng.integers(90, 150, (6, 6, 3), np.uint8)).resize((SIDE, SIDE), Image.BICUBIC))
    top, left = rng.integers(SIDE - PATCH, size=2)
    pixels[top : top + PATCH, left : left + PATCH] = (250, 20, 20) if seed % 2 else (20, 250, 20)
    return pixels, "red" if seed % 2 else "green", (top, left)


@pytest.fixture(scope="module", params=["pretrained", "genetic"])
def model(request, tmp_path_factory):
    root = tmp_path_factory.mktemp(request.param)
    for seed in range(240):
        pixels, name, _ = planted(seed)
        (root / "photos" / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(root / f"photos/{name}/{seed}.png")
    training = {"batch_size": 16}
    if request.param == "pretrained":
        # This backbone is untrained, so it must first learn filters that favour no side.
        training |= {"freeze": 0, "flip": True, "flip_vertical": True, "crop": 1, "resolution": 1, "lr": 0.01}
        keys, genotype = {"space": {"backbones": [backbone_folder(root, "resnet")]}}, "resnet@96:1-10-100"
    else:
        keys, genotype = {"space": {"widths": [6, 10], "nodes": [2, 2], "dense": 32}}, "0|0"
    data = {"source": str(root / "photos")} | ({"size": 24} if request.param == "genetic" else {})
    trained(root / "search", make_spec(data=data, training=training, final={"epochs": 5}, **keys), genotype, 3)
    nasflow.Search(root / "search").export(root / "model")
    return root / "model"


def test_blank_and_noisy_frames_are_unknown_and_new_photos_are_not(model):
    noise = np.random.default_rng(0).integers(0, 256, (5, SIDE, SIDE, 3), np.uint8)
    frames = [*noise, *(np.full((SIDE, SIDE, 3), level, np.uint8) for level in (0, 128, 255))]
    assert all(row["unknown"] is True for row in nasflow.predict(model, frames))
    rows = nasflow.predict(model, [planted(seed)[0] for seed in range(1000, 1200)])
    assert np.mean([row["unknown"] for row in rows]) < 0.1


def test_evaluate_shows_drift_as_a_share_of_unknown_photos(model, tmp_path):
    shares = []
    for name, change in {
        "same": lambda pixels: pixels,
        "blue": lambda pixels: pixels // (2, 2, 1) + (0, 0, 90),
    }.items():
        photos = [planted(seed) for seed in range(2000, 2040)]
        np.savez(
            path := tmp_path / f"{name}.npz",
            x=[np.uint8(change(each[0])) for each in photos],
            y=[each[1] for each in photos],
        )
        shares.append(nasflow.evaluate(model, path)["unknown"])
    assert shares[0] < 0.15 and shares[1] > 0.8


def test_a_heatmap_peaks_in_the_patch_that_decides(model, tmp_path):
    drawer, hits = Heatmaps(model, tmp_path), []
    for pixels, name, corner in map(planted, range(3000, 3020)):
        small = np.asarray(Image.fromarray(pixels).resize(drawer.decoding.shape[1:], Image.BILINEAR))
        heat = drawer.heat(small, {"label": name})
        peak = (np.array(np.unravel_index(heat.argmax(), heat.shape)) + 0.5) * SIDE / len(heat)
        hits.append(((peak >= corner) & (peak <= np.add(corner, PATCH))).all())
    assert sum(hits) >= 18 and (drawer.weights is None) == ("genetic" in str(model))


def test_heatmaps_need_no_torch_and_replace_no_photo(model, tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        Image.fromarray(planted(1)[0]).resize((200, 100)).save(tmp_path / folder / "one.png")
    before = (tmp_path / "a/one.png").read_bytes()
    program = "import sys; sys.modules['torch'] = None; from nasflow.cli import main; main()"
    arguments = ["predict", model, tmp_path / "a/one.png", tmp_path / "b", "--heatmaps", tmp_path / "a", "--json"]
    rows = json.loads(subprocess.check_output([sys.executable, "-c", program, *arguments]))
    assert json.loads(command(*arguments)) == rows
    assert [Path(row["heatmap"]).name for row in rows] == ["one-2.png", "one-3.png"]
    assert Image.open(rows[0]["heatmap"]).size == (200, 100) and (tmp_path / "a/one.png").read_bytes() == before


def test_the_report_has_heatmaps_and_can_leave_every_photo_out(model, tmp_path):
    command("report", model.with_name("search"), "--out", tmp_path / "with.html")
    command("report", model.with_name("search"), "--out", tmp_path / "without.html", "--no-photos")
    page = (tmp_path / "with.html").read_text()
    assert "holds some of your photos" in page and ('<img class="heatmap"' in page) == ("pretrained" in str(model))
    assert "<img " not in (tmp_path / "without.html").read_text().partition("<script>")[0]


@pytest.mark.parametrize("centre", [(16, 16), (20, 64), (110, 108), (60, 70)])
def test_a_map_peaks_at_the_evidence_even_in_an_outer_cell(centre):
    image = np.zeros((1, 128, 128), np.float32)
    image[0, centre[0] - 13 : centre[0] + 13, centre[1] - 13 : centre[1] + 13] = 1
    heat = activation_map(lambda views: views.reshape(-1, 4, 32, 4, 32).mean((2, 4)), image, shifts=4)
    assert np.unravel_index(heat.argmax(), heat.shape) == pytest.approx(centre, abs=5)


def test_an_audit_finds_wrong_labels_and_an_outlier_and_changes_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photos, wrong, rng = tmp_path / "photos", {f"green/{number}.png" for number in (1, 3, 5)}, np.random.default_rng(0)
    for number in range(135):
        name, colour = ("red", (170, 60, 60)) if number % 2 else ("green", (60, 170, 60))
        (folder := photos / ("unlabelled" if number >= 120 else "green" if number < 6 else name)).mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray(rng.normal(colour + rng.uniform(-10, 10, 3), 2, (48, 48, 3)).astype(np.uint8)).save(
            folder / f"{number}.png"
        )
    Image.fromarray(rng.integers(0, 256, (48, 48, 3), np.uint8)).save(photos / "red/stray.png")
    (photos / "red/cut.png").write_bytes(b"\x89PNG")
    before = {path: path.stat().st_mtime_ns for path in photos.rglob("*")}
    keys = [f"--set=space.backbones={backbone_folder(tmp_path, 'resnet')}", "--set=space.sizes=48"]
    report = checked(json.loads(command("audit", photos, *keys, "--json")), Audit)
    first = [each for each in report["suspects"][:4] if "stray" not in each["file"]][:3]
    assert {(each["file"], each["label"], each["suggested"], each["is_likely"]) for each in first} == {
        (name, "green", "red", True) for name in wrong
    }
    assert report["outliers"][0]["file"] == "red/stray.png" and "cut.png" in report["warnings"][0]
    assert {each["file"] for each in report["label_next"]} == {f"unlabelled/{number}.png" for number in range(120, 135)}
    assert "green/3.png" in Path(report["page"]).read_text().replace("<wbr>", "") and "green/3.png" in command(
        "audit", photos, *keys
    )
    assert {path: path.stat().st_mtime_ns for path in photos.rglob("*")} == before
    with pytest.raises(InputError, match="is not the page of an earlier audit"):
        nasflow.audit(photos, page=photos / "red/stray.png")
    with pytest.raises(InputError, match="audit reads image files"):
        nasflow.audit("digits")
