import numpy as np
import pytest
import torch

from nasflow.data.images import Images
from nasflow.tasks.images.batches import DeviceImages
from nasflow.tasks.images.classification import Classification
from nasflow.tasks.images.distillation import joined_targets
from nasflow.tasks.images.settings import ImageTraining
from nasflow.training.loop import stepper
from tests.helpers import DEVICES


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_student_learns_what_its_teacher_sees_and_no_label_names(device, is_streamed, monkeypatch):
    monkeypatch.setattr("nasflow.tasks.images.batches.fits", lambda *_: not is_streamed)
    torch.manual_seed(0)
    colours = np.random.default_rng(0).integers(0, 256, (32, 3), np.uint8)
    plain = Images(np.tile(colours[:, None, None], (1, 4, 4, 1)), np.zeros(32, np.int64))
    images = DeviceImages(plain, [128] * 3, [64] * 3, torch.device(device))
    network = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), torch.nn.Linear(3, 5))
    training = Classification(network, lambda _: images, ImageTraining(batch_size=8), "accuracy", 5)
    targets = joined_targets([torch.tensor(colours, device=device).float()])
    training.learn_from(targets)
    step, advance = stepper(training)
    for _ in range(15):
        step.begin_epoch([0.02] * 4)
        for position in range(4):
            training.feed(position)
            advance()
    projected = training.model.projection(network(images.prepared(images.pixels.to(device), training.settings, False)))
    assert torch.cosine_similarity(projected, targets.float()).mean() > 0.95


def test_every_teacher_has_the_same_weight_whatever_its_width_and_scale():
    targets = joined_targets([torch.randn(200, 4) + 5, 1000 * torch.randn(200, 64)]).float()
    assert targets.mean(0).abs().max() < 0.01
    assert float(targets[:, :4].norm() / targets[:, 4:].norm()) == pytest.approx(1, rel=0.02)
