import numpy as np
import pytest
import torch
from torch.nn import functional

from nasflow.data.images import Images
from nasflow.targets.one_class import OneClass
from nasflow.tasks.images.batches import DeviceImages
from nasflow.tasks.images.distillation import Distillation
from nasflow.tasks.images.settings import ImageTraining
from nasflow.tasks.images.supervised import Supervised
from nasflow.training.loop import stepper
from tests.helpers import DEVICES


def gradients(device="cpu"):
    """Smooth images, all of class 0."""
    slopes = np.random.default_rng(0).uniform(0, 4, (2, 32, 1, 1, 3))
    pixels = slopes[0] * np.arange(32)[:, None, None] + slopes[1] * np.arange(32)[:, None]
    return DeviceImages(
        Images(pixels.astype(np.uint8), np.zeros(32, np.int64)), [0] * 3, [255] * 3, torch.device(device)
    )


def test_the_teacher_sees_the_students_crops_at_its_own_size():
    seen = []
    distillation = Distillation(lambda views: seen.append(views) or torch.zeros(8, 2), (24, 24))
    distillation.feed(gradients().unnormalised((12, 12)), torch.arange(8), ImageTraining(crop=0.2, flip=True))
    assert (functional.avg_pool2d(seen[0], 2) - distillation.buffers[0]).abs().max() < 0.03


@pytest.mark.parametrize("device", DEVICES)
def test_a_student_learns_the_teachers_ranking_of_classes_that_no_label_names(device):
    torch.manual_seed(0)
    student = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), torch.nn.Linear(3, 3))
    training = Supervised(
        student, lambda _: gradients(device), ImageTraining(batch_size=4), "accuracy", OneClass(names=[*"abc"])
    )
    training.distillation = Distillation(lambda views: torch.tensor([[4.0, -4, 4]] * len(views)), (8, 8))
    step, advance = stepper(training)
    step.begin_epoch([0.5] * 8)
    for position in range(8):
        training.feed(position)
        advance()
    logits = student(torch.full((1, 3, 32, 32), 0.5, device=device))[0]
    assert logits[2] > logits[1] + 2
