"""When the pretrained space is the default, and where its weights come from."""

import json
import shutil

import numpy as np
import pytest

from nasflow.errors import InputError, StoreError
from nasflow.records.trial import Result
from nasflow.search.setup.planning import plan_search
from nasflow.spaces.pretrained import pinning
from tests.backbones import photo_folder
from tests.helpers import Simulation, made_up_result, make_spec, trained


@pytest.fixture
def with_weights(monkeypatch, backbone):
    """The default backbones are tiny ones."""
    monkeypatch.setattr(pinning, "CPU_BACKBONES", [backbone("resnet")])
    monkeypatch.setattr(pinning, "GPU_BACKBONES", [backbone("vit")])


def planned(source, genotype=None, on_gpu=False, data=None, **keys):
    return plan_search(make_spec(data={"source": source} | (data or {}), **keys), genotype, on_gpu).manifest


@pytest.mark.slow
def test_photos_get_the_pretrained_space(with_weights, photos):
    spec = planned(photos).spec
    assert (spec.space.pins.searched, spec.training["optimiser"]) == (["resnet"], "adamw")
    assert planned(photos, on_gpu=True).spec.space.pins.searched == ["vit"]


@pytest.mark.slow
def test_a_cpu_gets_fewer_children_unless_a_budget_is_given(with_weights, photos, tmp_path):
    def children(**budget):
        return Simulation(tmp_path, make_spec(data={"source": photos}, budget=budget)).manifest.spec.budget.children

    assert planned(photos, on_gpu=True, budget={}).spec.budget.children == 24
    assert planned(photos, budget={"hours": 1}).spec.budget.children > 24
    assert [children(), children(parallel=1), children(children=24)] == [6, 6, 24]


@pytest.mark.parametrize(
    "keys",
    [
        {"data": {"size": 47}},
        {"space": {"nodes": [2, 3]}},
        {"space": {"downsample": 1}},
        {"genotype": "1-01"},
    ],
)
def test_a_spec_that_meant_the_genetic_space_still_gets_it(with_weights, photos, keys):
    assert planned(photos, **keys).spec.space.kind == "genetic"


def test_small_images_get_the_genetic_space(with_weights, tmp_path):
    assert planned(photo_folder(tmp_path, size=(100, 47), count=2)).spec.space.kind == "genetic"


@pytest.mark.parametrize("keys", [{"training": {"lr": 0.05}}, {"grid": {"lr": [0.05]}}, {"final": {"lr": 0.05}}])
def test_a_rate_does_not_choose_the_optimiser(with_weights, photos, tmp_path, keys):
    spec = make_spec(data={"source": photos}, **keys)
    for _ in range(2):  # the second run resumes
        assert Simulation(tmp_path, spec).manifest.spec.training["optimiser"] == "adamw"


@pytest.mark.parametrize("has_one", [False, True])
def test_a_backbone_that_is_out_of_reach_stops_the_search_and_nothing_is_stored(
    photos, backbone, tmp_path, monkeypatch, has_one
):
    monkeypatch.setattr(pinning, "CPU_BACKBONES", [backbone("resnet")] * has_one + ["resnet18.a1_in1k"])
    with pytest.raises(InputError, match=r"cannot download resnet18.* folders of weights .* space.kind=genetic"):
        Simulation(tmp_path / "search", make_spec(data={"source": photos}))
    assert not list(tmp_path.glob("search/**/*.*"))


def test_a_search_that_an_earlier_release_made_genetic_for_want_of_weights_stays_so(photos, tmp_path, monkeypatch):
    spec = make_spec(data={"source": photos})
    with monkeypatch.context() as patch:
        patch.setattr("nasflow.search.setup.planning._suits_pretrained", lambda *_: False)
        first = Simulation(tmp_path, spec).manifest
    assert (first.spec.space.kind, Simulation(tmp_path, spec).manifest) == ("genetic", first)


@pytest.mark.slow
def test_limits_bound_every_child_or_else_are_refused(with_weights, photos, tmp_path):
    search = Simulation(tmp_path, make_spec(data={"source": photos}, limits={"multiply_adds": 30_000_000}))
    space, data = search.manifest.spec.space, search.manifest.task.dimensions
    assert space.kind == "pretrained"
    assert max(space.size(trial.canonical, data)["multiply_adds"] for trial in search.finish().trials) <= 30_000_000
    with pytest.raises(InputError, match=r"limits.multiply_adds is 1,000,000, but the smallest network has"):
        planned(photos, limits={"multiply_adds": 1_000_000})


@pytest.mark.parametrize(
    ("licence", "warns"), [("cc-by-nc-4.0", True), ("apache-2.0", False), ("fair-noncommercial", True)]
)
def test_non_commercial_weights_get_a_warning(spec, backbone, tmp_path, licence, warns):
    config = shutil.copytree(backbone("resnet"), tmp_path / "mine") / "config.json"
    config.write_text(config.read_text().replace('"mit"', json.dumps(licence)))
    warnings = plan_search(spec(space={"backbones": [str(config.parent)]}), None).manifest.task.warnings
    assert any("commercial use" in warning for warning in warnings) == warns


def test_a_name_and_a_size_stand_for_the_whole_backbone(spec, tmp_path):
    for _ in range(2):  # the second run resumes
        search = Simulation(tmp_path, spec("resnet", "convnext"), "resnet@40")
        assert [trial.canonical for trial in search.finish().trials] == ["resnet@40:1-11-111-11"]


@pytest.mark.slow
def test_a_stored_search_needs_its_backbone_no_more_and_restores_what_the_store_lost(spec, backbone, tmp_path):
    folder = shutil.copytree(backbone("resnet"), tmp_path / "mine")
    own, store = spec(space={"backbones": [str(folder)]}), tmp_path / "search"
    Simulation(store, own)
    lost = {path: path.read_bytes() for path in [*store.glob("backbones/*"), store / "data/test-32x40.safetensors"]}
    for path in lost:
        path.unlink()
    Simulation(store, own)
    assert {path: path.read_bytes() for path in lost} == lost
    shutil.rmtree(folder)
    assert trained(store, own).ledger.winner


def test_damaged_or_changed_weights_are_refused(spec, backbone, tmp_path):
    folder = shutil.copytree(backbone("resnet"), tmp_path / "mine")
    own, store = spec(space={"backbones": [str(folder)]}), tmp_path / "search"
    Simulation(store, own)
    (stored,) = store.glob("backbones/*")
    for path in (stored, folder / "model.safetensors"):
        path.write_bytes(path.read_bytes()[:-1] + b"!")
    with pytest.raises(StoreError, match="missing or damaged"):
        trained(store, own)
    stored.unlink()
    with pytest.raises(InputError, match="now has other weights"):
        Simulation(store, own)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.safetensors", None, "has 0 .safetensors files"),
        ("model.safetensors", "a pickle", "cannot use the backbone"),
        ("config.json", None, "has no config.json"),
        ("config.json", {"architecture": "resnet18", "pretrained_cfg": {"mean": [float("nan")]}}, "finite number"),
        ("config.json", "{", "must be timm's UTF-8 JSON"),
        ("config.json", {"architecture": "hf-hub:someone/else"}, "not a timm model"),
        ("config.json", {"architecture": "resnet18"}, "lacks the tensor layer1.0.conv1.weight"),
        ("config.json", {"architecture": "resnet18", "model_args": {"checkpoint_path": "a.pth"}}, "checkpoint_path"),
        ("config.json", {"architecture": "resnet18", "model_args": {"act_layer": "nope"}}, "cannot use the backbone"),
    ],
)
def test_a_wrong_folder_is_explained(spec, backbone, tmp_path, file, content, message):
    path = shutil.copytree(backbone("resnet"), tmp_path / "mine") / file
    path.unlink()
    if content:
        path.write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(InputError, match=message):
        plan_search(spec(space={"backbones": [str(path.parent)]}), None)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"space": {"backbones": ["resnet18.a1_in1"]}}, "did you mean 'resnet18.a1_in1k'"),
        ({"space": {"backbones": ["~nobody-at-all/net"]}}, "not a folder or a timm model"),
        ({"space": {"backbones": ["a/net", "b/net"]}}, "the same name"),
        ({"space": {"kind": "pretrained", "pinned": {}}}, "nasflow fills in this key"),
        ({"training": {"whiten": True}}, "whiten does not apply to the pretrained space; .* another space.kind"),
        ({"space": {"kind": "macro"}, "grid": {"freeze": [1]}}, "freeze does not apply to the macro"),
    ],
)
def test_a_wrong_spec_is_explained(photos, keys, message):
    with pytest.raises(InputError, match=message):
        planned(photos, **keys)


def test_a_baseline_can_be_added_later_and_gets_a_grid_of_its_own(spec, tmp_path):
    grid = {"lr": [0.001, 0.002, 0.003]}
    Simulation(tmp_path / "search", spec(grid=grid)).finish()
    ledger = Simulation(tmp_path / "search", spec(grid=grid, baseline=True)).finish()
    *tuning, final = [trial for trial in ledger.trials if trial.strategy == "baseline"]
    assert [trial.training["lr"] for trial in tuning] == grid["lr"]
    assert final.training["lr"] == max(tuning, key=ledger.score).training["lr"]
    assert (final.training["freeze"], final.training["layer_decay"]) == (0, 1)
    assert (final.stage, final.canonical) == ("final", "resnet@48:1-11-111-11")


def test_a_failed_final_training_can_be_given_another_rate(with_weights, photos, tmp_path):
    failed = Result(state="failed", error="diverged")
    Simulation(tmp_path, make_spec(data={"source": photos})).finish(
        lambda t: failed if t.is_final else made_up_result(t)
    )
    trials = Simulation(tmp_path, make_spec(data={"source": photos}, final={"lr": 1e-4})).finish().trials
    training = [trial for trial in trials if trial.is_final and not trial.promotion][-1].training
    assert (training["optimiser"], training["lr"]) == ("adamw", 1e-4)


def test_a_stepped_schedule_gets_a_fixed_number_of_epochs(with_weights, photos):
    assert planned(photos, training={"decay_epoch": 3}).spec.training["epochs"] == 5


def test_the_held_out_photos_depend_on_neither_the_space_nor_its_sizes(spec, photos):
    data = {"source": f"{photos}/train"}
    genetic = plan_search(make_spec(data=data, space={"kind": "genetic"}), None).splits["test"]
    copies = plan_search(spec(data=data, space={"sizes": [32]}), None).splits["test-32x40"]
    assert np.array_equal(copies.pixels, genetic.resized((32, 40)).pixels)
