import pytest
import torch

from nasflow.data.prepared import make_splits
from nasflow.data.sources import read_source
from nasflow.models.convnet import ConvNet
from nasflow.spaces import GeneticSpace
from nasflow.spec import Training
from nasflow.training.batches import DeviceImages
from nasflow.training.step import Step

INFO, SPLITS = make_splits(read_source("digits"), None, None)


def make_step(precision=None):
    torch.manual_seed(0)
    model = ConvNet(GeneticSpace().blueprint("1", INFO.shape, 10))
    images = DeviceImages(SPLITS["train"], INFO, torch.device("cpu"))
    return Step(model, images, Training(limit=48, batch_size=16, flip=True, shift=1), precision)


def test_each_step_takes_its_own_rate():
    step, moved = make_step(), []
    step.begin_epoch([0, 0.1, 0])
    for _ in range(3):
        before = next(step.model.parameters()).clone()
        step()
        moved.append(not torch.equal(before, next(step.model.parameters())))
    assert moved == [False, True, False]


@pytest.mark.parametrize("broken", ["step", "update"])
def test_forgetting_an_unfinished_step_keeps_the_loss_scale_and_lets_training_go_on(monkeypatch, broken):
    step = make_step(torch.float16)
    step.scaler = torch.amp.GradScaler("cpu", init_scale=8)
    step.begin_epoch([0.1] * 3)
    with monkeypatch.context() as patch:
        patch.setattr(step.optimiser if broken == "step" else step.scaler, broken, None)
        with pytest.raises(TypeError):
            step()
    step.forget()
    assert all(weights.grad is None for weights in step.model.parameters())
    assert not hasattr(step.optimiser, "grad_scale")
    step()
    assert (step.position, step.scaler.get_scale()) == (1, 8)
