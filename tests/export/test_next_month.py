"""Going on from an earlier model with `train --from`."""

import json
import shutil

import numpy as np
import pytest
import torch

import nasflow
from nasflow.data.prepared.split_files import read_split
from nasflow.errors import InputError
from nasflow.records.storage import read_intact_record
from nasflow.records.trial import Result
from nasflow.search.manifest import START_WEIGHTS
from nasflow.search.setup.data_changes import KEY, FileList
from nasflow.search.trained.model import TrainedModel
from nasflow.store import open_store
from nasflow.training.weights import read_weights
from nasflow.worker.worker import Worker
from tests.backbones import backbone_folder, photo_folder
from tests.export.conftest import waste_photos
from tests.faults.test_preempted_child import Hoarder
from tests.helpers import ROOT, Simulation, command, make_spec, stored, trained

STILL = {"epochs": 1, "lr": 1e-12}  # This final training leaves the parameters as they were.


def started(location, source, origin, **keys):
    """Plan a search that starts from `origin`, and return it with its starting weights."""
    search = Simulation(location, make_spec(**{"data": {"source": str(source)}, "start_from": str(origin)} | keys))
    return search, read_weights(search.store, START_WEIGHTS)


def weights_of(search):
    return TrainedModel.read(open_store(str(search))).weights


def assert_same_parameters(search, other):
    found, expected = weights_of(search), weights_of(other)
    assert all(torch.allclose(found[name], expected[name]) for name in expected if name.endswith(("weight", "bias")))


def photos_of(search):
    return read_intact_record(open_store(str(search)), KEY, FileList)


def trained_files(search):
    return {*photos_of(search).in_order("train"), *photos_of(search).inherited}


def assert_kept_apart(earlier, search):
    for split in ("validation", "test"):
        held_out = photos_of(search).in_order(split)
        assert held_out and trained_files(earlier).isdisjoint(held_out)


def assert_equal(found, expected):
    assert found.keys() == expected.keys() and all(torch.equal(found[name], expected[name]) for name in expected)


@pytest.mark.parametrize("origin", ["search", "model"])
def test_everything_is_carried_over_and_said(waste, tmp_path, origin):
    photos = waste_photos(shutil.copytree(waste / "photos", tmp_path / "photos"), ["glass", "paper"], 9, seed=5)
    search, start = started(tmp_path / "next", photos, waste / origin)
    earlier, (ticket,) = TrainedModel.read(open_store(str(waste / "search"))), search.controller.step()
    trial, task = search.ledger.trials[ticket.id], search.manifest.task
    assert_equal(start, earlier.weights)
    assert (trial.genotype, trial.start_weights) == (earlier.trial.genotype, START_WEIGHTS)
    assert (trial.training, search.manifest.metric.name) == (earlier.trial.training, "macro_f1")
    assert (task.shape, task.mean, task.std) == ((3, 8, 8), earlier.manifest.task.mean, earlier.manifest.task.std)
    said = command("status", tmp_path / "next")
    for words in (
        "0|0-01 and its weights",
        "input size 8x8x3",
        "epochs 6",
        "flip true",
        "macro_f1",
        "3 of its 3 classes",
    ):
        assert words in said


def test_a_class_is_added_and_another_dropped(waste, tmp_path):
    photos = waste_photos(tmp_path / "photos", ["paper", "plastic", "tin"], 60, seed=6)
    search, start = started(tmp_path / "next", photos, waste / "model", final={"epochs": 2})
    before = weights_of(waste / "search")
    head = max((name for name in before if name.endswith("weight")), key=lambda name: int(name.split(".")[1]))
    assert torch.equal(start[head], torch.stack([before[head][1], before[head][2], before[head].mean(0)]))
    assert search.manifest.origin.notes[-1] == "carried over: 2 of its 3 classes; new: tin; dropped: glass"
    spec = make_spec(data={"source": photos}, start_from=str(waste / "model"), final={"epochs": 2})
    assert trained(tmp_path / "next", spec, steps=3).ledger.results[0].test > 0.7


@pytest.mark.slow
def test_the_command_trains_from_the_weights_and_resumes_without_its_origin(waste, tmp_path):
    model = shutil.copytree(waste / "model", tmp_path / "model")
    arguments = ["train", waste / "photos", "--from", model, "--store", tmp_path, "--set", "final.lr=1e-12", "--set"]
    command(*arguments, "final.epochs=1")
    assert_same_parameters(tmp_path / "photos", waste / "search")
    shutil.rmtree(model)
    spec = make_spec(
        name="photos", data={"source": str(waste / "photos")}, start_from=str(model), final=STILL | {"epochs": 2}
    )
    ledger = trained(tmp_path / "photos", spec, steps=3).ledger
    assert [trial.training["epochs"] for trial in ledger.trials] == [1, 2]
    assert ledger.score(ledger.winner) == max(map(ledger.score, ledger.trials))


@pytest.mark.parametrize(
    ("keys", "rate"),
    [
        ({"final": {"epochs": 3}}, 0.01),
        ({"training": {"epochs": 3}}, 0.01),
        ({"final": {"epochs": 12}}, 0.02),
        ({"final": {"epochs": 3, "lr": 0.02}}, 0.02),
        ({"training": {"epochs": 3, "lr": 0.02}}, 0.02),
    ],
)
def test_a_short_training_repeats_only_the_end_of_the_schedule(waste, tmp_path, keys, rate):
    search, _ = started(tmp_path, waste / "photos", waste / "model", **keys)
    assert search.finish().winner.training["lr"] == rate


def test_a_chain_keeps_the_full_recipe_and_the_first_models_photos(waste, tmp_path):
    data = {"source": str(waste / "photos"), "validation": 90}
    trained(tmp_path / "a", make_spec(data=data, start_from=str(waste / "search"), final={"epochs": 1}), steps=3)
    assert "epochs 1 (was 6), lr 0.00333 (was 0.02); nasflow lowered" in command("status", tmp_path / "a")
    search, _ = started(tmp_path / "b", "", tmp_path / "a", data=data)
    assert [search.finish().winner.training[key] for key in ("epochs", "lr")] == [6, 0.02]
    assert trained_files(waste / "search") <= {*photos_of(tmp_path / "b").inherited}
    assert_kept_apart(waste / "search", tmp_path / "b")


def test_the_users_recipe_overrides_the_genotypes_choices_in_every_stage(waste, tmp_path):
    space = {"kind": "genetic", "decisions": {"training.lr": [0.01, 0.02]}}
    spec = make_spec(data={"source": str(waste / "photos")}, space=space, final={"epochs": 1})
    trained(tmp_path / "a", spec, "1;training.lr=0.02", steps=3)
    search, _ = started(tmp_path / "b", waste / "photos", tmp_path / "a", training={"lr": 0.5}, grid={"epochs": [2]})
    assert [(each.training["lr"], each.training["epochs"], each.choices) for each in search.finish().trials] == [
        (0.5, 2, {"training.lr": 0.5})
    ] * 2


def test_lost_starting_weights_are_made_again(waste, tmp_path):
    search, start = started(tmp_path, waste / "photos", waste / "search")
    search.store.put(START_WEIGHTS, search.store.get(START_WEIGHTS)[:-1] + b"?")
    assert_equal(started(tmp_path, waste / "photos", waste / "search")[1], start)


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["search", "model"])
def test_the_keys_that_read_the_data_and_the_limits_are_carried_over(waste, tmp_path, origin):
    rows = [f"{path},{path.parent.name},bin {at % 30}" for at, path in enumerate(sorted(waste.glob("photos/*/*")))]
    stored(tmp_path, {"table/labels.csv": "\n".join(["path,kind,bin", *rows])})
    data = {"source": str(tmp_path / "table/labels.csv"), "label_column": "kind", "group_column": "bin", "limit": 50}
    keys = {"limits": {"params": 10**6, "latency_ms": 500}, "latency": {"threads": 2}, "final": STILL}
    trained(tmp_path / "search", make_spec(data=data, **keys), "1", steps=3)
    nasflow.Search(tmp_path / "search").export(tmp_path / "model")
    for _ in ("started", "resumed"):
        search, _ = started(tmp_path / "next", data["source"], tmp_path / origin, limits={"params": 10**7})
    spec = search.manifest.spec
    assert (spec.data.group_column, spec.data.label_column, spec.data.limit) == ("bin", "kind", None)
    assert (spec.limits.latency_ms, spec.limits.params, spec.latency.threads) == (500, 10**7, 2)
    assert "data.group_column bin" in command("status", tmp_path / "next")
    search, _ = started(tmp_path / "flat", "", tmp_path / origin, data={"source": data["source"], "groups": "none"})
    assert search.manifest.spec.data.group_column is None


@pytest.mark.parametrize("origin", ["search", "model"])
def test_photos_that_the_earlier_model_saw_are_left_out_of_the_sources_test_split(waste, tmp_path, origin):
    shutil.copytree(waste / "photos", tmp_path / "photos/test")
    waste_photos(tmp_path / "photos/train", ["glass", "paper", "plastic"], 10, seed=7)
    search, _ = started(tmp_path / "next", tmp_path / "photos", waste / origin)
    count = nasflow.Search(waste / "search").status()["data"]["train"]
    assert any(f"left out {count} files (the earlier model" in each for each in search.manifest.task.warnings)
    assert_kept_apart(waste / "search", tmp_path / "next")


@pytest.mark.parametrize("origin", ["search", "model"])
@pytest.mark.parametrize("role", ["start_from", "teacher"])
def test_no_photo_that_was_trained_on_is_held_out_even_after_a_split_is_lost(waste, tmp_path, origin, role):
    photos = waste_photos(shutil.copytree(waste / "photos", tmp_path / "photos"), ["glass", "paper"], 9, seed=5)
    keys = {role: str(waste / origin)}
    spec = make_spec(data={"source": photos, "validation": 90}, **({"final": keys} if role == "teacher" else keys))
    genotype = "1" if role == "teacher" else None
    search = Simulation(tmp_path / "next", spec, genotype)
    assert_kept_apart(waste / "search", tmp_path / "next")
    assert {*photos_of(tmp_path / "next").inherited} == trained_files(waste / "search")
    assert not search.manifest.task.warnings
    before = search.store.get(key := "data/validation.safetensors")
    search.store.delete(key)
    assert Simulation(tmp_path / "next", spec, genotype).store.get(key) == before


@pytest.mark.parametrize("role", ["start_from", "teacher"])
def test_no_array_that_was_trained_on_is_held_out(role, tmp_path):
    images, labels = np.random.default_rng(0).integers(0, 256, (300, 8, 8), np.uint8), np.arange(300) % 2
    for name, count in {"first": 200, "next": 300}.items():
        np.savez(tmp_path / f"{name}.npz", x=images[:count], y=labels[:count])
    first = trained(tmp_path / "first", make_spec(data={"source": f"{tmp_path}/first.npz"}, final=STILL), "1|1", 3)
    keys = {role: str(tmp_path / "first")}
    spec = make_spec(data={"source": f"{tmp_path}/next.npz"}, **({"final": keys} if role == "teacher" else keys))
    search = Simulation(tmp_path / "next", spec, "1|1" if role == "teacher" else None)

    def pixels(search, split):
        return {image.tobytes() for chunk in read_split(search.store, split).chunks() for image in chunk}

    seen, held_out = pixels(first, "train"), [pixels(search, split) for split in ("validation", "test")]
    assert all(each and seen.isdisjoint(each) for each in held_out)
    assert len(pixels(search, "train").union(*held_out)) == 300


def test_the_same_photos_keep_their_splits(waste, tmp_path):
    started(tmp_path, waste / "photos", waste / "model")
    assert photos_of(tmp_path).splits == photos_of(waste / "search").splits


def test_a_few_new_photos_are_shared_between_the_held_out_splits(waste, tmp_path):
    names = photos_of(waste / "search").splits["train"]
    photos = stored(tmp_path / "photos", {name: (waste / "photos" / name).read_bytes() for name in names})
    with pytest.raises(InputError, match="was trained on nearly all of"):
        started(tmp_path / "next", photos, waste / "model")
    waste_photos(tmp_path / "photos", ["glass", "paper", "plastic"], 4, seed=5)
    started(tmp_path / "next", photos, waste / "model")
    assert_kept_apart(waste / "search", tmp_path / "next")


def test_a_teacher_that_is_named_later_may_not_have_seen_held_out_photos(waste, tmp_path):
    data = {"source": str(waste / "photos"), "validation": 90}
    Simulation(tmp_path, make_spec(data=data), "1").finish(lambda _: Result(state="failed", error="no memory"))
    with pytest.raises(InputError, match="photos that this search holds out"):
        Simulation(tmp_path, make_spec(data=data, final={"teacher": str(waste / "model")}), "1")


def test_a_teacher_with_a_flipped_bit_is_refused(waste, tmp_path):
    model = shutil.copytree(waste / "model", tmp_path / "model")
    content = bytearray((model / "model.onnx").read_bytes())
    content[len(content) // 2] ^= 1
    (model / "model.onnx").write_bytes(content)
    with pytest.raises(InputError, match=r"model\.onnx was damaged or changed"):
        Simulation(tmp_path / "next", make_spec(data={"source": str(waste / "photos")}, final={"teacher": str(model)}))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"data": {"source": "digits", "size": 9}}, r"data.size is \[9, 9\], but the weights of .* need \[8, 8\]"),
        ({"space": {"kind": "macro"}}, "space.kind is macro, but the weights"),
        ({"space": {"dense": 3}}, "space.dense is 3, but the weights"),
        ({"genotype": "1"}, "gives the architecture, so leave out the genotype"),
        ({"start_from": "nowhere"}, "nowhere, which is neither a search nor an export"),
    ],
)
def test_a_spec_that_contradicts_the_weights_is_refused(waste, tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        started(tmp_path / "next", "digits", waste / "model", **keys)
    assert not (tmp_path / "next").exists()


def test_an_unfinished_search_and_damaged_weights_are_refused(waste, tmp_path):
    Simulation(tmp_path / "early", make_spec()).round(lambda _: Result(state="succeeded", score=0.5))
    with pytest.raises(InputError, match="has no final model yet"):
        started(tmp_path / "next", "digits", tmp_path / "early")
    stored(shutil.copytree(waste / "model", tmp_path / "model"), {"model.safetensors": "cut"})
    with pytest.raises(InputError, match=r"not a complete export \(model.safetensors"):
        started(tmp_path / "next", "digits", tmp_path / "model")


def test_grey_arrays_are_read_as_the_colour_model_reads_them(waste, tmp_path):
    search, _ = started(tmp_path, "digits", waste / "search", training={"epochs": 2}, grid={"lr": [0.01, 0.02]})
    assert (search.manifest.task.shape, search.manifest.task.labels[0]) == ((3, 8, 8), "0")
    assert [(each.stage, each.training["epochs"], each.start_weights) for each in search.finish().trials] == [
        (stage, 2, START_WEIGHTS) for stage in ("grid", "grid", "final")
    ]


def test_costs_are_carried_over_for_the_classes_that_remain(waste, tmp_path):
    costs = {"class_weights": {"glass": 2, "paper": 3}, "confusion_costs": {"paper": {"glass": 4, "plastic": 5}}}
    trained(tmp_path / "a", make_spec(data={"source": str(waste / "photos")}, final=STILL, **costs), "1", steps=3)
    search, _ = started(tmp_path / "b", waste_photos(tmp_path / "photos", ["paper", "plastic"], 10), tmp_path / "a")
    assert search.manifest.task.target.costs.model_dump() == {
        "weights": {0: 3},
        "is_balanced": False,
        "confusions": [(0, 1, 5)],
    }
    assert search.manifest.metric.name == "weighted_accuracy"


def test_a_search_as_a_genotype_warns_that_only_the_genotype_is_taken(waste, tmp_path, caplog):
    Simulation(tmp_path, make_spec(), str(waste / "search"))
    assert "--from keeps its size, recipe and weights too" in caplog.text


def test_a_released_language_model_goes_on_with_another_vocabulary(tmp_path):
    fixture = ROOT / "tests/fixtures/finished-format-3"
    text = stored(tmp_path / "text", {"train.txt": "zebra zebra zebra\n" * 40 + (fixture / "corpus.txt").read_text()})
    search, start = started(tmp_path / "next", text, fixture / "search")
    earlier = TrainedModel.read(open_store(str(fixture / "search")))
    before, now = earlier.manifest.task.labels, search.manifest.task.labels
    assert now != before
    assert torch.equal(start["embedding"][now.index(before[3])], earlier.weights["embedding"][3])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["pretrained", "custom"])
def test_other_spaces_go_on_from_a_search_and_from_an_export(tmp_path, kind):
    photos, code = photo_folder(tmp_path / "photos"), "from torch import nn\ndef build(choices, shape, classes):\n"
    code += "    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.AdaptiveAvgPool2d(1), nn.Flatten(), "
    code += "nn.Linear(4, classes))"
    space, genotype = {"backbones": [backbone_folder(tmp_path, "resnet")]}, "resnet@32:1-10-101"
    if kind == "custom":
        space = {
            "model": "nets:build",
            "decisions": {"training.lr": [0.05]},
            "folder": stored(tmp_path / "own", {"nets.py": code}),
        }
        genotype = "training.lr=0.05"
    first = trained(tmp_path / "a", make_spec(data={"source": photos}, space=space, final={"epochs": 1}), genotype, 3)
    card = nasflow.Search(tmp_path / "a").export(tmp_path / "model")
    shutil.rmtree(tmp_path / "resnet")  # The backbone's own weights are not needed again.
    keys = {"space": space} if kind == "custom" else {}
    for origin in ("a", "model"):
        _, start = started(tmp_path / f"from-{origin}", photos, tmp_path / origin, final=STILL, **keys)
        assert_equal(start, read_weights(first.store, first.ledger.results[0].model))
    spec = make_spec(data={"source": photos}, start_from=str(tmp_path / "model"), final=STILL, **keys)
    trained(tmp_path / "from-model", spec, steps=3)
    again = nasflow.Search(tmp_path / "from-model").export(tmp_path / "again")
    assert (again["preprocessing"], again["params"]) == (card["preprocessing"], card["params"])
    assert nasflow.train(photos, start_from=tmp_path / "again", changes=keys, dry_run=True)["hours"] > 0
    if kind == "custom":
        with pytest.raises(InputError, match="is your own network; copy the `space`"):
            started(tmp_path / "refused", photos, tmp_path / "a")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*have no effect in the current local runner")
def test_a_pipeline_goes_on_from_a_model(waste, run_pipeline, tmp_path):
    keys = {"name": "next", "data": {"source": str(waste / "photos")}, "start_from": str(waste / "model")}
    run_pipeline("surrogate", spec=json.dumps(keys | {"final": STILL}), store=str(tmp_path / "runs"))
    assert_same_parameters(tmp_path / "runs/next", waste / "search")


def test_a_preempted_training_resumes_from_its_checkpoint_and_not_from_the_start(waste, tmp_path):
    search, start = started(tmp_path, waste / "photos", waste / "search", final={"epochs": 1}, class_weights="balanced")
    trial = search.ledger.trials[search.controller.step()[0].id]
    trainer = Worker(search.store).evaluator("training").trainer
    _, weights = trainer.run(trial, lambda _: None, hoarder := Hoarder(), start)
    _, resumed = trainer.run(trial, lambda _: None, rest := Hoarder(hoarder.kept[3]), start)
    assert (resumed, len(rest.kept)) == (weights, len(hoarder.kept) - 4)
