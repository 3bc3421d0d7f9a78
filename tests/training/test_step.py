import pytest
import torch

from nasflow.data.sources.opening import read_source
from nasflow.spaces.genetic import GeneticSpace
from nasflow.tasks.images.settings import ImageTraining
from nasflow.tasks.images.splits import image_splits
from nasflow.training.step import Optimiser, Step
from nasflow.worker.trainer import Trainer

INFO, SPLITS = image_splits(read_source("digits"), None, None)


def make_step(precision=None, **settings):
    torch.manual_seed(0)
    trainer = Trainer(GeneticSpace(), INFO, SPLITS.get, torch.device("cpu"))
    return Step(
        trainer.trainable("1", ImageTraining(limit=48, batch_size=16, flip=True, shift=1, **settings)), precision
    )


@pytest.mark.parametrize("optimiser", ["sgd", "adam"])
def test_each_step_takes_its_own_rate(optimiser):
    step, moved = make_step(optimiser=optimiser), []
    step.begin_epoch([0, 0.1, 0])
    for _ in range(3):
        before = next(step.trainable.model.parameters()).clone()
        step()
        moved.append(not torch.equal(before, next(step.trainable.model.parameters())))
    assert moved == [False, True, False]


def test_the_moving_average_of_the_weights_replaces_them():
    step = make_step(average=0.2, epochs=5)  # it spans 3 of the 15 steps
    step.begin_epoch([0.1] * 3)
    expected = step.weights[0].clone()
    for _ in range(3):
        step()
        expected += (step.weights[0] - expected) / 3
    assert not torch.allclose(step.weights[0], expected)
    step.adopt_averages()
    torch.testing.assert_close(step.weights[0], expected)


@pytest.mark.parametrize("broken", ["step", "update"])
def test_forgetting_an_unfinished_step_keeps_the_loss_scale_and_lets_training_go_on(monkeypatch, broken):
    step = make_step(torch.float16)
    step.scaler = torch.amp.GradScaler("cpu", init_scale=8)
    step.begin_epoch([0.1] * 3)
    with monkeypatch.context() as patch:
        patch.setattr(step.optimiser if broken == "step" else step.scaler, broken, None)
        with pytest.raises(TypeError):
            step()
    step.reset_after_failed_capture()
    assert all(weights.grad is None for weights in step.trainable.model.parameters())
    assert not hasattr(step.optimiser, "grad_scale")
    step()
    assert (step.position, step.scaler.get_scale()) == (1, 8)


def test_clipping_bounds_the_whole_gradient():
    step = make_step(clip=0.01, momentum=0, weight_decay=0)
    before = torch.cat([weights.flatten() for weights in step.weights])
    step.begin_epoch([2, 0, 0])
    step()
    moved = torch.cat([weights.flatten() for weights in step.weights]) - before
    assert moved.norm().item() == pytest.approx(0.02, rel=1e-3)


@pytest.mark.parametrize(("kind", "momentum"), [("sgd", 0.9), ("sgd", 0), ("adam", 0.8), ("adamw", 0.8)])
def test_starting_from_zeroed_state_changes_no_step(kind, momentum):
    ours, theirs = ([torch.nn.Parameter(torch.ones(5)) for _ in range(2)] for _ in range(2))
    optimiser = Optimiser([{"params": ours}], ImageTraining(optimiser=kind, momentum=momentum, weight_decay=0.1))
    if kind != "sgd":
        plain = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[kind](
            theirs, 0.1, (momentum, 0.999), weight_decay=0.1
        )
    else:
        plain = torch.optim.SGD(theirs, 0.1, momentum, weight_decay=0.1, nesterov=momentum > 0)
    for gradient in torch.randn(4, 5):
        ours[1].grad, theirs[1].grad = gradient.clone(), gradient.clone()
        optimiser.param_groups[0]["lr"] = torch.tensor(0.1, dtype=torch.double)
        optimiser.step()
        plain.step()
    assert not torch.equal(*ours)
    torch.testing.assert_close(ours, theirs)
