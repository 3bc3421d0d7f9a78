"""Each target, from the search to the export."""

import csv
import io
import json
import runpy
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from sklearn import metrics

import nasflow
from nasflow.errors import InputError
from nasflow.records.cards import ModelCard
from nasflow.records.outputs import Evaluation, Label
from nasflow.targets.ranking import Ranking
from nasflow.targets.several_labels import SeveralLabels
from tests.backbones import backbone_folder
from tests.export.conftest import change_card, run_predict_py
from tests.helpers import Simulation, checked, command, nasflow_json, stored, trained
from tests.targets.conftest import COLUMNS, patch_table, small_spec
from tests.tracking.trackers import assert_in_tensorboard

KINDS = pytest.mark.parametrize("kind", COLUMNS)


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    return patch_table(tmp_path_factory.mktemp("new"), 400, seed=1)


def column(table, name):
    return np.array([row[name] for row in csv.DictReader(Path(table).read_text().splitlines())])


def repeats_its_score(folder, table, score):
    report = checked(nasflow.evaluate(folder, table, split="test"), Evaluation)
    return report["score"] == pytest.approx(score, rel=1e-4)


@KINDS
def test_a_model_beats_the_constant_answer_and_its_export_repeats_the_score(kind, exported, table):
    root = exported(kind)
    status, card = nasflow_json("status", root / "search"), json.loads((root / "model/model.json").read_text())
    winner, sign = status["winner"], -1 if kind == "number" else 1
    assert status["metric"] == {"labels": "mean_average_precision", "number": "mae", "class": "weighted_accuracy"}[kind]
    assert winner["test_interval"][0] < winner["test"] <= winner["test_interval"][1]
    assert sign * winner["test"] > sign * status["constant"] and status["constant"] == card["scores"]["constant"]
    assert checked(card, ModelCard)["format"] == 3 and repeats_its_score(root / "model", table, winner["test"])
    files = [str(Path(table).with_name(f"{number}.png")) for number in range(3)]
    rows = checked(json.loads(command("predict", root / "model", *files, "--json")), list[Label])
    assert json.loads(run_predict_py(root / "model", *files).stdout) == rows
    for text in (command("status", root / "search"), command("evaluate", root / "model", table)):
        assert {"labels": "mean average precision", "number": "mean absolute error", "class": "cost for each"}[
            kind
        ] in text
    assert f"data.target: {kind}" in command("data", table, f"--set=data.label_column={COLUMNS[kind]}")


def test_several_labels_agree_with_scikit_learn(exported, new):
    rows, report = nasflow.predict(model := exported("labels") / "model", new), nasflow.evaluate(model, new)
    true = np.stack([column(new, name) == "1" for name in ("red", "blue")], 1)
    flagged = [[name in row["present"] for name in ("red", "blue")] for row in rows]
    assert report["score"] == pytest.approx(
        metrics.average_precision_score(true, [[*row["labels"].values()] for row in rows])
    )
    precision, recall, _, _ = metrics.precision_recall_fscore_support(true, flagged)
    assert [(each["precision"], each["recall"]) for each in report["by_class"]] == [
        *zip(precision, recall, strict=True)
    ]
    as_list = {"data.label_column": "colours", "data.label_separator": ";"}
    assert nasflow.evaluate(model, new, changes=as_list)["by_class"] == report["by_class"]


def test_numbers_are_in_their_own_units_in_every_file(exported, new):
    rows = nasflow.predict(model := exported("number") / "model", new)
    found, true = (
        [[*row["values"].values()] for row in rows],
        np.c_[column(new, "area"), column(new, "price")].astype(float),
    )
    assert nasflow.evaluate(model, new)["score"] == pytest.approx(metrics.mean_absolute_error(true, found), rel=1e-4)
    assert metrics.r2_score(true, found) > 0.8 and (np.min(found, 0) >= [0, 5000]).all()
    at = int(np.argsort(true[:, 0])[300])
    image = np.asarray(Image.open(rows[at]["file"]), np.float32).transpose(2, 0, 1)[None] / 255
    (in_onnx,) = onnxruntime.InferenceSession(model / "model.onnx").run(None, {"image": image})
    in_torch = runpy.run_path(str(model / "model.py"))["load"]()(torch.tensor(image))
    assert in_onnx[0].tolist() == pytest.approx(found[at], rel=1e-4) == in_torch[0].tolist()


def test_evaluate_names_a_bad_row_and_never_falls_back_on_another_column(exported, new, tmp_path):
    rows = [f"{Path(new).with_name(f'{at}.png')},0.5,{'3 mm' if at == 4 else 0.1},5000" for at in range(30)]
    stored(tmp_path, {"t.csv": "\n".join(["image,label,area,price", *rows])})
    with pytest.raises(InputError, match=r"line 6 of .*: area is '3 mm'"):
        nasflow.evaluate(exported("number") / "model", tmp_path / "t.csv")


def test_classes_that_look_like_numbers_stay_classes_next_month(table, tmp_path):
    rows = [f"{Path(table).with_name(f'{at}.png')},{at % 3 / 2}" for at in range(60)]
    source = stored(tmp_path, {"t.csv": "\n".join(["image,defect", *rows])}) + "/t.csv"
    trained(tmp_path / "first", small_spec(source, "class", data={"target": "class"}, final={"epochs": 1}), "0|0", 3)
    nasflow.Search(tmp_path / "first").export(folder := tmp_path / "model")
    change_card(folder, lambda card: (card["provenance"].pop("settings"), card.pop("target")))
    assert Simulation(tmp_path / "next", small_spec(source, "class", start_from=str(folder))).manifest.task.labels == [
        "0.0",
        "0.5",
        "1.0",
    ]


def test_costs_move_the_decision_and_leave_the_probabilities_calibrated(exported, table, new, tmp_path):
    rows, is_bad = (
        nasflow.predict(model := exported("class") / "model", new, probabilities=True),
        column(new, "defect") == "bad",
    )
    chances, flagged = (
        np.array([row["probabilities"]["bad"] for row in rows]),
        np.array([row["label"] == "bad" for row in rows]),
    )
    assert (flagged == (chances > 1 / 11)).all()
    report = nasflow.evaluate(model, new)
    assert (
        report["brier"] == pytest.approx(metrics.brier_score_loss(is_bad, chances))
        and report["brier"] < 0.7 * is_bad.var()
    )
    misses, alarms = (is_bad & ~flagged).sum(), (flagged & ~is_bad).sum()
    assert [report[key] for key in ("misses", "false_alarms", "cost")] == pytest.approx(
        [misses, alarms, (10 * misses + alarms) / 400]
    )
    trained(tmp_path / "plain", small_spec(table, "class"), "0|0", steps=3)
    command("export", tmp_path / "plain", tmp_path / "model", "--cost", "bad:good=10")
    assert nasflow.predict(tmp_path / "model", new, probabilities=True) == rows
    assert (
        json.loads((tmp_path / "model/model.json").read_text())["scores"]
        == json.loads((model / "model.json").read_text())["scores"]
    )


@pytest.mark.parametrize(("kind", "name"), [("class", "bad"), ("labels", "red")])
def test_a_recall_holds_on_new_photos(kind, name, exported, table, new, tmp_path):
    search = nasflow.Search(exported(kind) / "search")
    card = search.export(tmp_path, recall={name: 0.6})
    recalls = {each["name"]: each["recall"] for each in nasflow.evaluate(tmp_path, new)["by_class"]}
    assert recalls[name] == pytest.approx(0.6, abs=0.2) and repeats_its_score(tmp_path, table, card["scores"]["test"])
    assert "so expect a recall of about" in search.export(tmp_path, recall={name: 0.999})["warnings"][0]


@pytest.mark.parametrize(
    ("kind", "option", "message"),
    [
        ("class", "--recall=bad=95", "a share between 0 and 1"),
        ("class", "--recall=0.9", "--recall: unknown class ''"),
        ("class", "--recall=bat=0.9", "did you mean 'bad'"),
        ("class", "--cost=bad=10", "takes two classes and a cost"),
        ("class", "--cost=bad:bad=10", "is no mistake"),
        ("class", "--format=tflite", "unknown format 'tflite'"),
        ("labels", "--cost=red:blue=10", "use --recall"),
        ("number", "--recall=area=0.9", "do not apply to data.target: number"),
    ],
)
def test_a_bad_option_is_refused_and_nothing_is_written(kind, option, message, exported, tmp_path):
    with pytest.raises(InputError, match=message):
        command("export", exported(kind) / "search", tmp_path, option)
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize(
    ("kind", "keys", "message"),
    [
        ("number", {"metric": "accuracy"}, "the metric accuracy does not apply to images with the numbers area, price"),
        ("labels", {"class_weights": "balanced"}, "need one class for each image"),
        ("class", {"data": {"target": "numbers"}}, "did you mean 'number'"),
    ],
)
def test_a_key_of_another_target_is_refused(kind, keys, message, table, tmp_path):
    with pytest.raises(InputError, match=message):
        Simulation(tmp_path, small_spec(table, kind, **keys))


@KINDS
def test_csv_has_a_column_for_each_output_in_a_fixed_order(kind, exported, table, tmp_path):
    paths = stored(
        tmp_path, {"paths.csv": "id;file\n" + "".join(f"{at};{Path(table).parent}/{at}.png\n" for at in (9, 2))}
    )
    rows = [*csv.DictReader(io.StringIO(command("predict", exported(kind) / "model", f"{paths}/paths.csv", "--csv")))]
    assert [Path(row["file"]).name for row in rows] == ["9.png", "2.png"]
    assert [*rows[0]][-2:] == (["bad", "good"] if kind == "class" else COLUMNS[kind])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["labels", "number"])
def test_a_model_teaches_and_goes_on_and_has_an_int8_copy(kind, exported, table, new, tmp_path, monkeypatch):
    monkeypatch.setattr("nasflow.runtimes.timing.TURN_SECONDS", 0.001)
    root = exported(kind)
    before, constant = map(nasflow.Search(root / "search").status().get, ("winner", "constant"))
    continued = small_spec(new, kind, start_from=str(root / "model"), final={"epochs": 1, "lr": 1e-9})
    taught = small_spec(table, kind, final={"epochs": 6, "teacher": str(root / "model")})
    for name, spec, genotype in [("continued", continued, None), ("taught", taught, "0|0")]:
        search = trained(tmp_path / name, spec, genotype, steps=3)
        assert search.ledger.results[0].test == pytest.approx(before["test"], abs=0.2 * abs(before["test"] - constant))
    measured = nasflow.Search(root / "search").export(tmp_path / "model", int8=True)["int8"]
    assert measured["test"] == pytest.approx(before["test"], rel=0.3 if kind == "number" else 0.02)
    with pytest.raises(InputError, match=f"has data.target: {kind}, but this data has class"):
        Simulation(tmp_path / "other", small_spec(table, "class", final={"teacher": str(root / "model")}), "0|0")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "metric", "mode"), [("labels", None, "RGB"), ("number", None, "L"), ("class", "auc", "RGB")]
)
@pytest.mark.ci
def test_the_photo_search_probes_shortlists_and_reports(kind, metric, mode, tmp_path):
    table = patch_table(tmp_path / "photos", 120, 48, mode=mode)
    space = {"backbones": [backbone_folder(tmp_path, "resnet")], "sizes": [48], "shortlist": 1}
    keys = {"budget": {"children": 1}, "training": {"epochs": 1, "batch_size": 16}, "final": {"epochs": 1}}
    ledger = trained(tmp_path / "s", small_spec(table, kind, space=space, metric=metric, **keys), steps=20).ledger
    search = nasflow.Search(tmp_path / "s")
    status, first = search.status(), next(each for each in ledger.trials if each.stage == "shortlist")
    assert status["stock"]["test"] < status["constant"] / 2 if kind == "number" else status["stock"]["test"] > 0.8
    assert repeats_its_score(search.export(tmp_path / "model") and tmp_path / "model", table, status["winner"]["test"])
    if kind == "number":
        assert not first.training["flip"] and {
            (each.training["crop"], each.training["resolution"]) for each in ledger.trials
        } == {(1, 1)}
    search.report(tmp_path / "report.html")
    heading = {
        "labels": "Every label",
        "number": "Predicted against true price",
        "class": "Recall against false alarms",
    }
    assert heading[kind] in (tmp_path / "report.html").read_text()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*have no effect in the current local runner")
@pytest.mark.parametrize("kind", ["labels", "number"])
def test_the_users_own_network_trains_in_a_pipeline_and_is_tracked(kind, table, run_pipeline, tmp_path):
    network = """
from torch import nn
def build(choices, shape, classes):
    return nn.Sequential(nn.Flatten(), nn.LazyLinear(choices["width"]), nn.ReLU(), nn.LazyLinear(classes))
"""
    folder = stored(tmp_path / "code", {"nets.py": network})
    space = {"kind": "custom", "decisions": {"width": [32]}, "model": "nets:build", "folder": folder}
    keys = {"budget": {"children": 1}, "training": {"epochs": 1, "batch_size": 16, "optimiser": "adam", "lr": 1e-3}}
    spec = small_spec(table, kind, space=space, tracking={"tensorboard": "tb"}, **keys)
    run_pipeline("random", spec=spec.model_dump_json(exclude_unset=True), store=str(tmp_path))
    status, sign = nasflow.Search(tmp_path / "test").status(), -1 if kind == "number" else 1
    assert sign * status["winner"]["test"] > sign * status["constant"]
    (finish,) = (tmp_path / "kfp").rglob("finish")
    assert repeats_its_score(finish / "model", table, status["winner"]["test"])
    assert_in_tensorboard(tmp_path / "tb", tmp_path / "test", f"validation_{status['metric']}")


@pytest.mark.parametrize("seed", range(5))
def test_rankings_agree_with_scikit_learn_with_ties_and_weights(seed):
    rng = np.random.default_rng(seed)
    scores, holds, weights = rng.integers(0, 8, 50), rng.random(50) < 0.3, rng.random(50)
    ranking = Ranking.of(scores, holds, weights)
    assert ranking.auc() == pytest.approx(metrics.roc_auc_score(holds, scores, sample_weight=weights))
    assert ranking.average_precision() == pytest.approx(
        metrics.average_precision_score(holds, scores, sample_weight=weights)
    )


def test_the_interval_of_a_ranking_covers_the_truth_and_a_perfect_one_is_not_certain(monkeypatch):
    monkeypatch.setattr("nasflow.targets.base.DRAWS", 100)
    rng, target = np.random.default_rng(0), SeveralLabels(names=["a"], sizes=[1], images=2)

    def sample(count):
        labels = (rng.random((count, 1)) < 0.3).astype(np.float32)
        return rng.normal(1.5 * labels), labels

    truth = target.score("mean_average_precision", *sample(100_000))
    intervals = [target.interval("mean_average_precision", *sample(150)) for _ in range(60)]
    assert 52 <= sum(low <= truth <= high for low, high in intervals) < 60
    labels = sample(20)[1]
    assert target.interval("auc", labels, labels)[0] < 0.95
