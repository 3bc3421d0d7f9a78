"""Cutting each family of networks, and probing the result."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from torch.nn.functional import cross_entropy

from nasflow.common.seeding import random_stream
from nasflow.errors import InputError
from nasflow.search.setup.planning import plan_search
from nasflow.spaces.decisions import draw
from nasflow.spaces.module_size import measured
from nasflow.spaces.pretrained.evaluator import FineTuner
from nasflow.spaces.pretrained.network import backbone_network, stages_of
from nasflow.store.memory import MemoryStore
from nasflow.targets import ridge
from nasflow.targets.one_class import OneClass
from nasflow.training.hooks import CheckpointHooks
from nasflow.training.step import Step
from tests.backbones import FAMILIES

CUT = ["resnet", "convnext", "mobilenet", "efficientnet", "vit"]


def fine_tuner(spec, device="cpu"):
    (manifest, splits, files, *_), store = plan_search(spec, None), MemoryStore()
    for key, path in files.items():
        store.put(key, path.read_bytes())
    return FineTuner(manifest, splits.get, store, torch.device(device))


@pytest.mark.parametrize("family", CUT)
@torch.no_grad()
def test_all_the_blocks_in_a_row_are_the_timm_network(family):
    network, image = backbone_network(*FAMILIES[family]).eval(), torch.randn(2, 3, 224, 224)
    stages, activations = stages_of(deepcopy(network), (224, 224)), image
    for stage in stages:
        activations = torch.nn.Sequential(*stage).eval()(activations)
    assert len(stages) == 4
    torch.testing.assert_close(
        network.norm(activations) if family == "vit" else activations, network.forward_features(image)
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_random_children_run_and_have_the_recorded_size(spec, family):
    manifest, *_ = plan_search(spec(family), None)
    space, data, rng = manifest.spec.space, manifest.task.dimensions, random_stream(family)
    for genotype in {space.decode(draw(space.decisions(0), rng)) for _ in range(3)}:
        network = space.module(genotype, data, None)
        size, logits = measured(network, (torch.rand(1, 3, *network.input_size),))
        assert logits.shape == (1, 3)
        # On the CPU, torch's counter does not see the products inside attention.
        slack = {"vit": 0.1, "fixed": 0.5}.get(family, 0)
        assert space.size(genotype, data) == size | {"multiply_adds": pytest.approx(size["multiply_adds"], rel=slack)}


def test_the_decisions_spell_the_backbone_the_size_the_cut_and_the_blocks(spec):
    space = plan_search(spec("resnet", "uncut"), None).manifest.spec.space
    assert space.decode([0, 1, 2, 2, 2, 2, 2]) == "resnet@48:1-11-111-11"
    assert space.decode([0, 0, 1, 2, 0, 1, 0]) == space.decode([0, 0, 1, 0, 0, 1, 2]) == "resnet@32:1-10-110"
    assert space.decode([1, 0, 0, 0, 0, 0, 0]) == "uncut@32:1"
    assert space.pins.sizes == {32: (32, 40), 48: (48, 64)}, "the photos' aspect ratio is kept"


@pytest.mark.parametrize(
    ("genotype", "message"),
    [
        ("resnet@32:1-11-11", r"the blocks of resnet are 1-1\?-1\?\?-1\?"),
        ("resnet@32:1-11-111-11-1", "the blocks of resnet are"),
        ("resnet@32:1-01", "first block is always kept"),
        ("resnet@8:1", "from 32 to 1024"),
        ("resnet8@32:1", "not a folder or a timm model"),
    ],
)
def test_a_wrong_genotype_is_explained(spec, genotype, message):
    with pytest.raises(InputError, match=message):
        plan_search(spec(), genotype)


def test_a_probe_inherits_the_weights_and_the_statistics(spec):
    tuner = fine_tuner(spec())
    tuner.backbone("resnet").layer3[2].bn1.running_mean.fill_(0.01)
    network, labels, logits = tuner.probed("resnet@48:1-11-101", tuner.task.training({}))
    original, block = tuner.backbone("resnet").layer3[2], network.stages[2][1]
    assert torch.equal(block.conv1.weight, original.conv1.weight)
    assert torch.equal(block.bn1.running_mean, original.bn1.running_mean)
    assert (logits.argmax(1) == labels).float().mean() > 0.7
    images = tuner.on_device("validation").pixels.permute(0, 3, 1, 2) / 255
    torch.testing.assert_close(network.eval()(images), logits, atol=0.02 * logits.abs().max().item(), rtol=0)


@pytest.mark.parametrize("frozen", [False, True])
def test_scoring_takes_the_statistics_of_whole_images_for_the_layers_in_training(spec, frozen):
    tuner = fine_tuner(spec(space={"sizes": 96}))
    settings = tuner.task.training({"freeze": 1, "freeze_statistics": frozen, "resolution": 0.75, "crop": 0.3})
    trainable = tuner.trainable("resnet@96", settings)
    assert trainable.images.size == (72, 96)
    tuner.scorer(trainable, CheckpointHooks())(False)
    network, seen = trainable.model.eval(), []
    (layer := network.stages[1][0].bn1).register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    trainable.splits = lambda _: tuner.on_device("train").unnormalised((96, 128))
    trainable.predict("train")
    torch.testing.assert_close(layer.running_mean, torch.cat(seen).mean((0, 2, 3)) * (not frozen))
    assert not network.stages[0][0][1].bn1.running_mean.any()


@pytest.mark.parametrize(
    ("scores", "share"),
    [([0.5, 0.9, 0.6, 0.9], 0.4), ([0.5, 0.6, 0.9, 0.5], 0), ([0.9, 0.5, 0.6, 0.5], 0), ([0.5, 0.6, 0.6, 0.9], 1)],
)
def test_finishing_keeps_the_weights_that_score_best(spec, scores, share):
    tuner = fine_tuner(spec())
    trainable = tuner.trainable("resnet@32", tuner.task.training({"freeze_statistics": True}))
    finish, weights = tuner.scorer(trainable, CheckpointHooks()), trainable.model.stages[3][0].conv1.weight
    start, real_score = weights.detach().clone(), trainable.score
    with torch.no_grad():  # This stands for a training that spoils the classifier.
        weights += 0.01
        trainable.model.classifier.weight.zero_()
    trainable.score = lambda split, left=iter(scores): next(left)  # noqa: B008
    assert finish(True) == 0.9
    torch.testing.assert_close(weights, start + 0.01 * (1 - share))
    assert (real_score("validation") > 0.7) == (scores[0] < 0.9), "the classifier is fitted again"


def test_a_training_starts_with_a_classifier_that_suits_the_statistics_of_its_batches(spec):
    tuner = fine_tuner(spec())
    tuner.backbone("resnet").layer4[0].bn2.running_var.mul_(100)  # as for photos that are unlike the pretraining's
    trainable = tuner.trainable("resnet@32", tuner.task.training({}))
    images = tuner.on_device("train").unnormalised(trainable.model.input_size)
    inputs, labels = next(images.in_order(len(images), trainable.settings))
    unprepared = cross_entropy(deepcopy(trainable.model).train()(inputs), labels)
    tuner.scorer(trainable, CheckpointHooks())
    assert cross_entropy(trainable.model.train()(inputs), labels) < unprepared / 2


@pytest.mark.parametrize("family", ["mobilenet", "efficientnet"])
def test_the_classifier_of_a_whole_mobilenet_also_reads_its_bottleneck(spec, family):
    manifest, plain = plan_search(spec(family), None).manifest, backbone_network(*FAMILIES[family])
    network = manifest.spec.space.module(f"{family}@32", manifest.dimensions, None)
    assert network.classifier.in_features > plain.num_features
    assert network(torch.rand(2, 3, 32, 40)).shape == (2, 3)


def test_a_transformer_reads_every_pixel_and_can_be_timed(spec):
    manifest = plan_search(spec("vit", space={"sizes": 36}, limits={"latency_ms": 1000}), None).manifest
    network = manifest.spec.space.module("vit@36", manifest.dimensions, None).eval()
    image = torch.rand(1, 3, 36, 48, requires_grad=True)
    network(image).sum().backward()
    assert (network.backbone_size, image.grad.abs().sum(1).min() > 0) == ((32, 48), True)


@pytest.mark.parametrize(("family", "is_rounded"), [("convnext", True), ("vit", True), ("mobilenet", False)])
def test_a_probe_in_bfloat16_is_near_the_one_in_float32_and_shares_no_features(spec, family, is_rounded, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    tuner = fine_tuner(spec(family))
    mixed, plain = (
        tuner.probed(f"{family}@32", tuner.task.training({"mixed_precision": is_mixed}))[2]
        for is_mixed in (True, False)
    )
    assert torch.equal(mixed, plain) != is_rounded
    assert (mixed.argmax(1) == plain.argmax(1)).float().mean() > 0.9


def test_shared_stages_are_not_run_again_and_change_no_bit(spec, monkeypatch):
    def probe(tuner, genotype):
        calls.clear()
        return tuner.probed(genotype, tuner.task.training({}))[2], len(calls)

    calls, convolve = [], torch.nn.Conv2d.forward
    monkeypatch.setattr(torch.nn.Conv2d, "forward", lambda *arguments: calls.append(1) or convolve(*arguments))
    warm, cold = fine_tuner(spec()), fine_tuner(spec())
    cold.shared.max_bytes = 0
    probe(warm, "resnet@32:1-11-111")
    for genotype in ("resnet@32:1-11-100", "resnet@32:1-11"):
        (shared, few), (alone, many) = probe(warm, genotype), probe(cold, genotype)
        assert torch.equal(shared, alone)
        assert few < many / 2
        cold.shared.store = MemoryStore()
    assert not cold.shared.kept

    cold.shared.store = warm.shared.store
    for genotype in ("resnet@32:1-11-100", "resnet@32:1-11"):
        (stored, none), (own, _) = probe(cold, genotype), probe(warm, genotype)
        assert torch.equal(stored, own) and none == 0, "another worker takes the features from the store"
    for key in warm.store.keys("features"):
        warm.store.put(key, warm.store.get(key)[:-1] + b"!")
    assert torch.equal(probe(cold, genotype)[0], own), "damaged features are computed again"


@pytest.mark.parametrize(("examples", "width"), [(30, 80), (80, 30)])
def test_the_head_is_scikit_learns_ridge_regression(monkeypatch, examples, width):
    monkeypatch.setattr(ridge, "PENALTIES", [0.5])
    monkeypatch.setattr(ridge, "SCALES", [2.0])
    features, labels = torch.randn(examples, width), torch.arange(examples) % 3
    head = OneClass(names=[*"abc"]).fit_head(ridge.Regression(features), labels)
    inputs = ((features - head.mean) / head.std).numpy()
    expected = Ridge(0.5 * (inputs**2).sum() / min(examples, width)).fit(inputs, np.eye(3)[labels]).predict(inputs)
    np.testing.assert_allclose(head.outputs(features), 2 * expected, atol=1e-4)


def test_constant_features_and_an_absent_class_give_finite_logits():
    alike = OneClass(names=[*"abcd"]).fit_head(ridge.Regression(torch.ones(4, 5)), torch.tensor([0, 0, 2, 2]))
    assert alike.outputs(torch.ones(1, 5)).isfinite().all()


def test_rates_follow_depth_and_the_size_of_the_weights_and_frozen_stages_do_not_change(spec):
    tuner = fine_tuner(spec())
    settings = tuner.task.training({"optimiser": "adamw", "weight_decay": 0, "freeze": 2, "layer_decay": 0.5})
    trainable = tuner.trainable("resnet@32:1-11-111-11", settings)
    before, step = deepcopy(trainable.model), Step(trainable, None)
    step.begin_epoch([0.01] * trainable.per_epoch)
    step()
    torch.testing.assert_close(trainable.model.stages[:2].state_dict(), before.stages[:2].state_dict(), atol=0, rtol=0)
    parts = zip(trainable.model.rate_scales(1), before.rate_scales(1), strict=True)
    moves = [(next(new.parameters()) - next(old.parameters())).abs().max().item() for (new, _), (old, _) in parts]
    kernels = ([each.flatten() for each in stage.parameters() if each.ndim == 4] for stage in before.stages[2:])
    third, fourth = (torch.cat(each).std().item() / 0.07 for each in kernels)
    assert moves == pytest.approx(
        [0.01, 0.005 * fourth, 0.0025 * third, 0, 0], rel=0.01
    )  # Adam's first step is as long as its rate
