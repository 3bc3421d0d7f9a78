from functools import partial

import numpy as np
import pytest
import torch
from safetensors.torch import load

from nasflow.data.shapes import Dimensions, Shape
from nasflow.data.sources.opening import read_source
from nasflow.errors import StoreError
from nasflow.records.trial import Trial
from nasflow.spaces.convolutional.network import ConvNet
from nasflow.spaces.genetic import GeneticSpace
from nasflow.spaces.macro.space import MacroSpace
from nasflow.tasks.images import batches
from nasflow.tasks.images.settings import ImageTraining
from nasflow.tasks.images.splits import image_splits
from nasflow.tasks.images.supervised import Supervised
from nasflow.training import loop
from nasflow.worker.trainer import Trainer, pick_device
from tests.helpers import DEVICES

INFO, SPLITS = image_splits(read_source("digits"), None, None)
CPU = torch.device("cpu")


def run(stage="search", seed=0, space=None, genotype="1|1", read=SPLITS.get, device=CPU, **training):
    names = {"genotype": genotype, "canonical": genotype, "strategy": "test", "stage": stage}
    trial = Trial(
        id=0, child=0, repeat=0, seed=seed, training=ImageTraining(**{"epochs": 1} | training).model_dump(), **names
    )
    return Trainer(space or GeneticSpace(), INFO, read, device).run(trial, lambda point: None)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("space", "genotype"), [(GeneticSpace(), "1|1"), (MacroSpace(), "3x3x24|5x5x36(1)|3x3x36(1,2)")]
)
def test_a_child_learns(device, space, genotype):
    result, _ = run(space=space, genotype=genotype, device=torch.device(device), epochs=5, batch_size=32)
    assert (result.state, result.test, result.device) == ("succeeded", None, device)
    assert result.score > 0.93


@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16])
def test_the_mixed_precision_loop_learns_on_the_cpu_too(monkeypatch, precision):
    monkeypatch.setattr(loop, "mixed_precision", lambda device: precision)
    assert run(genotype="0", epochs=3, batch_size=32)[0].score > 0.85


def test_a_first_step_skipped_for_overflow_leaves_no_garbage_in_the_momentum(monkeypatch):
    monkeypatch.setattr(loop, "mixed_precision", lambda device: torch.float16)
    monkeypatch.setattr(torch.amp, "GradScaler", partial(torch.amp.GradScaler, init_scale=2.0**24))
    monkeypatch.setattr(torch, "empty_like", lambda tensor: torch.full_like(tensor, torch.nan))
    assert run(genotype="0", limit=512, batch_size=16)[0].state == "succeeded"


def test_the_seed_decides_the_result():
    first, again, other = (run(seed=seed, shift=1)[0].curve for seed in (1, 1, 2))
    assert first == again != other


def test_only_the_final_training_reads_the_test_split_and_only_once():
    for stage, expected in [("search", 0), ("grid", 0), ("final", 1)]:
        reads = []
        run(stage, read=lambda split, reads=reads: reads.append(split) or SPLITS[split], epochs=2, limit=128)
        assert reads.count("test") == expected


def test_the_saved_weights_give_the_reported_accuracies():
    result, weights = run("final", epochs=2, best_of_last=2)
    model = ConvNet(GeneticSpace().blueprint("1|1", Dimensions(10, INFO.shape))).eval()
    model.load_state_dict(load(weights))
    for split, reported in [("test", result.test), ("validation", result.score)]:
        inputs = torch.tensor((SPLITS[split].pixels - INFO.mean) / INFO.std, dtype=torch.float).permute(0, 3, 1, 2)
        assert np.mean(model(inputs).argmax(1).numpy() == SPLITS[split].labels) == reported


def test_the_score_is_the_best_of_the_last_epochs(monkeypatch):
    accuracies = iter([0.5, 0.7, 0.6])
    monkeypatch.setattr(Supervised, "score", lambda *_: next(accuracies))
    result, _ = run(epochs=4, best_of_last=3, limit=64)
    assert ([point.validation for point in result.curve], result.score) == ([None, 0.5, 0.7, 0.6], 0.7)


@pytest.mark.parametrize("limit", [2, 65, 10**6])
def test_any_number_of_examples_fits_the_batches(limit):
    assert run(genotype="0|0|0|0", limit=limit)[0].state == "succeeded"


def test_divergence_is_a_failed_result():
    result, weights = run("final", lr=1e30, epochs=3)
    assert (result.state, result.score, result.test, weights) == ("failed", None, None, None)
    assert (result.error, result.diverged) == ("diverged: the loss was nan in epoch 1, by step 2", True)


def test_an_exception_is_a_failed_result(monkeypatch):
    def exhausted(self, images):
        raise torch.OutOfMemoryError("tried to allocate\n2 GiB")

    monkeypatch.setattr(ConvNet, "forward", exhausted)
    result, _ = run()
    assert (result.state, result.error) == ("failed", "OutOfMemoryError: tried to allocate 2 GiB")
    assert not result.diverged


def test_a_fault_of_the_store_is_not_blamed_on_the_child():
    def read(split):
        if split == "test":
            raise StoreError("down")
        return SPLITS[split]

    with pytest.raises(StoreError):
        run("final", read=read, limit=64)


@pytest.mark.parametrize("device", DEVICES)
def test_images_that_do_not_fit_the_device_are_streamed_to_the_same_effect(monkeypatch, device):
    settings = {"device": torch.device(device), "epochs": 3, "shift": 1}
    resident, _ = run(**settings)
    monkeypatch.setattr(batches, "fits", lambda *_: False)
    streamed, _ = run(**settings)
    # A GPU shuffles with another generator than the host's.
    assert streamed.curve == resident.curve if device == "cpu" else abs(streamed.score - resident.score) < 0.1


@pytest.mark.parametrize(("space", "genotype"), [(GeneticSpace(), "1|1|1"), (MacroSpace(), "3x3x24|5x5x36(1)|7x7x36")])
def test_a_224_pixel_photo_costs_a_few_times_a_32_pixel_one(space, genotype):
    small, large = (space.blueprint(genotype, Dimensions(10, Shape(3, side, side))).size() for side in (32, 224))
    assert large["convolutions"] == small["convolutions"] + 3
    assert large["multiply_adds"] < 5 * small["multiply_adds"] + 30e6  # the pixels are 49 times as many


def test_batch_norm_takes_the_given_epsilon():
    model = Trainer(GeneticSpace(), INFO, SPLITS.get, CPU).trainable("1", ImageTraining(bn_epsilon=0.01)).model
    assert {module.eps for module in model.modules() if isinstance(module, torch.nn.BatchNorm2d)} == {0.01}


def test_workers_are_dealt_over_the_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
    assert [str(pick_device(slot)) for slot in range(3)] == ["cuda:0", "cuda:1", "cuda:0"]
