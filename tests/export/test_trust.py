"""Deciding whether to trust a model: `evaluate`, probabilities, and the report's mistakes."""

import csv
import io
import json
import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn import metrics

import nasflow
from nasflow.errors import InputError
from nasflow.records.outputs import Evaluation
from nasflow.records.storage import read_record
from nasflow.records.trial import Result
from nasflow.search.setup.data_changes import KEY, FileList
from nasflow.store import open_store
from tests.export.conftest import change_card, waste_photos
from tests.helpers import Simulation, checked, command, make_spec, stored, trained

CLASSES = ["glass", "paper", "plastic"]


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    return Path(waste_photos(tmp_path_factory.mktemp("new"), CLASSES, 40, seed=1))


def split_files(waste, split):
    return [
        waste / "photos" / name for name in read_record(open_store(str(waste / "search")), KEY, FileList).splits[split]
    ]


def test_evaluate_agrees_with_scikit_learn(waste, new):
    report = checked(json.loads(command("evaluate", waste / "model", new, "--json")), Evaluation)
    rows = nasflow.predict(waste / "model", new)
    labels, predicted = [Path(row["file"]).parent.name for row in rows], [row["label"] for row in rows]
    assert (report["examples"], report["classes"], report["metric"]) == (120, CLASSES, "macro_f1")
    assert 0.6 < report["accuracy"] == metrics.accuracy_score(labels, predicted) < 1
    assert report["score"] == pytest.approx(metrics.f1_score(labels, predicted, average="macro"))
    assert report["confusion"] == metrics.confusion_matrix(labels, predicted).tolist()
    precision, recall, _, _ = metrics.precision_recall_fscore_support(labels, predicted)
    assert [(each["precision"], each["recall"]) for each in report["by_class"]] == [
        *zip(precision, recall, strict=True)
    ]
    wrong = [row for row, label in zip(rows, labels, strict=True) if row["label"] != label]
    assert [new / each["file"] for each in report["wrong"]] == [
        Path(row["file"]) for row in sorted(wrong, key=lambda row: -row["probability"])
    ]
    text = command("evaluate", waste / "model", new)
    assert "macro F1 (95% interval" in text and report["wrong"][0]["file"] in text


def test_evaluate_matches_classes_by_name_in_every_form(waste, new, tmp_path):
    expected, files = nasflow.evaluate(waste / "model", new), sorted(new.glob("*/*"))
    stored(
        tmp_path, {"t/labels.csv": "\n".join(["path,label", *(f"{each},{each.parent.name.upper()}" for each in files)])}
    )
    np.savez(
        tmp_path / "arrays.npz",
        x=np.stack([Image.open(each) for each in files]),
        y=[2 - CLASSES.index(each.parent.name) for each in files],
        classes=CLASSES[::-1],
    )
    for source in (tmp_path / "t/labels.csv", tmp_path / "arrays.npz", shutil.make_archive(tmp_path / "a", "zip", new)):
        assert nasflow.evaluate(waste / "model", source)["confusion"] == expected["confusion"]
    worst = nasflow.evaluate(waste / "model", tmp_path / "arrays.npz")["wrong"][0]["file"]
    assert worst == f"image {files.index(new / expected['wrong'][0]['file'])}"
    assert nasflow.evaluate(waste / "model", new / "paper")["confusion"] == [[0] * 3, expected["confusion"][1], [0] * 3]


def test_evaluate_takes_arrays_that_could_not_be_trained_on_and_keeps_the_models_intensity(waste, new, tmp_path):
    arrays = np.stack([Image.open(each) for each in sorted(new.glob("paper/*"))[:3]])
    model = shutil.copytree(waste / "model", tmp_path / "model")
    change_card(model, lambda card: card["preprocessing"].update(intensity=[0, 4080]))
    np.savez(tmp_path / "a.npz", x_test=arrays.astype(np.uint16) * 16, y_test=["glass"] * 3)
    wrong = nasflow.evaluate(model, tmp_path / "a.npz")["wrong"]
    expected = sorted(
        (row["probability"] for row in nasflow.predict(model, arrays) if row["label"] != "glass"), reverse=True
    )
    assert wrong and [each["probability"] for each in wrong] == pytest.approx(expected)
    with pytest.raises(InputError, match="is a search; give the folder that `nasflow export"):
        nasflow.evaluate(waste / "search", new)


def test_evaluate_accounts_for_new_classes_damaged_files_and_splits(waste, tmp_path):
    waste_photos(tmp_path / "test", ["plastic", "tin"], 5, seed=2)
    waste_photos(tmp_path / "train", ["glass", "plastic"], 3, seed=3)
    stored(tmp_path, {"test/tin/cut.png": b"\x89PNG"})
    report = nasflow.evaluate(waste / "model", tmp_path)
    assert (report["split"], report["examples"], report["classes"]) == ("test", 10, [*CLASSES, "tin"])
    assert report["by_class"][3] == {"name": "tin", "examples": 5, "precision": None, "recall": 0}
    assert [each["file"] for each in report["left_out"]] == ["test/tin/cut.png"]
    assert "lacks the classes tin, so their images count as wrong: 5" in report["warnings"][-1]
    assert nasflow.evaluate(waste / "model", tmp_path, split="all")["examples"] == 16
    for data, split, message in [
        (tmp_path, "validation", "has no validation split of its own; its parts are test, train, all"),
        ("digits", None, "the data's classes are .*, but the model's are glass, paper, plastic"),
        (stored(tmp_path / "text", {"train.txt": "a b c\n" * 50}), None, "reads images, but .* holds text"),
    ]:
        with pytest.raises(InputError, match=message):
            nasflow.evaluate(waste / "model", data, split=split)


def test_probabilities_are_calibrated_on_the_validation_split(waste):
    files, card = split_files(waste, "validation"), json.loads((waste / "model/model.json").read_text())
    rows = nasflow.predict(waste / "model", files, top="all")
    chances = np.array(
        [[{each["label"]: each["probability"] for each in row["top"]}[name] for name in CLASSES] for row in rows]
    )
    labels = [each.parent.name for each in files]

    def loss(power):
        return metrics.log_loss(labels, chances**power / (chances**power).sum(1, keepdims=True))

    best = card["temperature"] ** -((40 / len(files)) ** 2)  # This power undoes the shrinking towards 1.
    assert card["temperature"] != 1 and loss(best) < min(loss(0.9 * best), loss(1.1 * best))
    pixels = np.asarray(Image.open(files[0]).resize((8, 8), Image.BILINEAR), np.float32) / 255
    logits = nasflow.Search(waste / "search").load_model()(torch.tensor(pixels).permute(2, 0, 1)[None])
    assert (logits[0] / card["temperature"]).softmax(0).tolist() == pytest.approx(chances[0], abs=1e-4)


def test_predict_gives_the_top_classes_as_text_and_csv(waste, new):
    file = new / "glass/1-0.png"
    (row,) = json.loads(command("predict", waste / "model", file, "--top", "9", "--json"))
    assert row["top"][0] == {"label": row["label"], "probability": row["probability"]} and len(row["top"]) == 3
    (cells,) = csv.DictReader(io.StringIO(command("predict", waste / "model", file, "--top", "2", "--csv")))
    assert [*cells] == ["file", "label", "probability", "label_2", "probability_2", "unknown", *CLASSES]
    assert (cells["label_2"], float(cells["probability_2"])) == tuple(row["top"][1].values())
    assert "label_3" in command("predict", waste / "model", file, "--top", "all")
    for top in ("0", "two", "-1"):
        with pytest.raises(InputError, match="top must be a number from 1 up, or all"):
            command("predict", waste / "model", file, f"--top={top}")


def test_predict_takes_pil_images_and_arrays(waste, new):
    image = Image.open(file := new / "glass/1-0.png")
    array, (expected,) = np.asarray(image), nasflow.predict(waste / "model", file)
    for given, count in [
        (image, 1),
        (array, 1),
        (array / 255, 1),
        (torch.tensor(array / 255, requires_grad=True), 1),
        (np.array([str(file)] * 2), 2),
        (array.astype(np.float32), 1),
        (torch.tensor(array).permute(2, 0, 1), 1),
        (np.stack([array] * 3), 3),
        ([file, image.copy(), array], 3),
    ]:
        rows = nasflow.predict(waste / "model", given)
        assert [row["probability"] for row in rows] == pytest.approx([expected["probability"]] * count)
    assert [row["file"] for row in rows] == [str(file), "image 1", "image 2"]
    bright = [np.maximum(array / 255, np.eye(12, 16)[..., None] * top) for top in (1, 1.001)]
    assert len({row["probability"] for row in nasflow.predict(waste / "model", bright)}) == 1
    with Image.open(file) as closed:
        pass
    for given, message in [
        (closed, "cannot read image 0"),
        (array / 50, "has values from"),
        (array - 99.0, "has values from"),
        (np.zeros((5, 8, 8)), "is an array of"),
        (7, "a int"),
    ]:
        with pytest.raises(InputError, match=message):
            nasflow.predict(waste / "model", given)


def test_a_loaded_model_knows_its_classes(waste):
    assert nasflow.Search(waste / "search").load_model().classes == CLASSES
    assert runpy.run_path(str(waste / "model/model.py"))["load"]().classes == CLASSES


def test_status_and_model_json_give_the_same_winner_and_interval(waste):
    winner, card = (
        nasflow.Search(waste / "search").status()["winner"],
        json.loads((waste / "model/model.json").read_text()),
    )
    assert winner["genotype"] == card["genotype"] != card["canonical"]
    assert winner["test_interval"] == card["scores"]["test_interval"]
    assert winner["test_interval"][0] < winner["test"] < winner["test_interval"][1]
    assert re.search(r"test +[\d.]+% macro F1 \(95% interval [\d.]+% to [\d.]+%\)", command("status", waste / "search"))


def test_the_report_names_the_photos_that_the_export_gets_wrong(waste, tmp_path):
    rows = nasflow.predict(waste / "model", split_files(waste, "test"))
    wrong = sorted((row for row in rows if f"/{row['label']}/" not in row["file"]), key=lambda row: -row["probability"])
    nasflow.Search(waste / "search").report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text().replace("<wbr>", "")
    shown = re.findall(r"taken for <b>(\w+)</b>, (\d+%)<code>(.*?)</code>", page)
    assert wrong and shown == [
        (row["label"], f"{row['probability']:.0%}", str(Path(row["file"]).relative_to(waste / "photos")))
        for row in wrong
    ]
    counts = re.findall(r'<td title="(\w+) taken for (\w+)[^>]*>(\d+)</td>', page)
    assert sum(int(count) for label, predicted, count in counts if label != predicted) == len(wrong)


def test_the_noise_around_a_negative_score_follows_its_test_interval(tmp_path):
    def train(trial):
        tested = {"test": -0.5, "test_interval": (-0.7, -0.3)} if trial.is_final else {}
        return Result(state="succeeded", score=0.1 - 0.01 * (trial.child > 0), params=1, **tested)

    keys = {"strategies": ["random"], "budget": {"children": 3}, "confusion_costs": {"1": {"7": 10}}}
    Simulation(tmp_path, make_spec(**keys)).finish(train)
    assert nasflow.Search(tmp_path).status()["leads"][0]["noise"] == pytest.approx(0.27, abs=0.03)


def test_a_cost_lowers_its_confusion_on_the_test_split_and_sets_the_metric(tmp_path):
    """The two classes overlap, so the cost decides where the boundary between them lies."""
    rng, labels = np.random.default_rng(0), np.arange(1500) % 2
    pixels = rng.normal(100 + 25 * labels[:, None, None] + rng.normal(0, 20, (1500, 1, 1)), 5, (1500, 4, 4))
    np.savez(tmp_path / "a.npz", x=pixels.clip(0, 255).astype(np.uint8), y=labels, classes=["glass", "plastic"])
    counts = {}
    for name, keys in {
        "plain": {},
        "costs": {"confusion_costs": {"glass": {"plastic": 5}}},
        "weights": {"class_weights": {"glass": 5}},
    }.items():
        search = trained(
            tmp_path / name,
            make_spec(data={"source": str(tmp_path / "a.npz")}, final={"epochs": 3}, **keys),
            "1",
            steps=3,
        )
        counts[name] = sum(count for *cell, count in search.ledger.results[0].confusion if cell == [0, 1])
        assert search.manifest.metric.name == ("weighted_accuracy" if keys else "accuracy")
    assert max(counts["costs"], counts["weights"]) < counts["plain"] / 2
