import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import islice
from unittest.mock import MagicMock

import pytest
import torch

from benchmarks import cells, memory, speed
from benchmarks.baseline import loaders, train_plainly
from benchmarks.children import train_child, trainers
from nasflow.spaces.convolutional.network import ConvNet
from nasflow.tasks.images.batches import DeviceImages
from nasflow.tasks.images.settings import ImageTraining


@pytest.fixture(autouse=True)
def one_core(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(speed, "matrix_rate", lambda: 1e11)
    for module in (speed, cells):
        monkeypatch.setattr(
            module, "own_processes", lambda names: nullcontext(dict.fromkeys(names, ThreadPoolExecutor(1)))
        )
    monkeypatch.setattr("benchmarks.baseline.usable_cores", lambda: 1)


def test_the_baseline_sees_the_same_images_and_learns_as_well():
    trainer, settings = trainers("digits")["genetic"], ImageTraining(epochs=3, batch_size=32)
    inputs, _ = next(iter(loaders(trainer, settings)[1]))
    assert torch.allclose(inputs, next(trainer.on_device("validation").in_order(32, settings))[0].cpu(), atol=1e-5)
    plain = train_plainly(trainer, "1", settings)
    assert plain > 0.9
    assert train_child(trainer, "1", settings).score == pytest.approx(plain, abs=0.02)


def test_given_the_same_batches_nasflow_ends_with_the_baselines_weights_and_statistics(monkeypatch):
    trainer, settings = trainers("digits")["genetic"], ImageTraining(epochs=2, limit=128, batch_size=32)
    networks, batches, build, draw = [], [], ConvNet.__init__, DeviceImages.batch

    def built(network, *arguments):
        build(network, *arguments)
        networks.append(network)
        for layer in network.modules():
            if isinstance(layer, torch.nn.Dropout):
                layer.p = 0

    monkeypatch.setattr(ConvNet, "__init__", built)
    monkeypatch.setattr(DeviceImages, "batch", lambda *given: batches.append(draw(*given)) or batches[-1])
    train_child(trainer, "1", settings)
    replay = iter(batches)
    epoch = MagicMock(__len__=lambda _: 4, __iter__=lambda _: islice(replay, 4))
    monkeypatch.setattr("benchmarks.baseline.loaders", lambda *_: (epoch, []))
    train_plainly(trainer, "1", settings)
    torch.testing.assert_close(*(network.state_dict() for network in networks), rtol=1e-3, atol=1e-4)


def test_the_baseline_forks_its_loaders_workers(monkeypatch):
    monkeypatch.setattr("benchmarks.baseline.usable_cores", lambda: 2)
    for loader in loaders(trainers("digits")["genetic"], ImageTraining()):
        assert loader.multiprocessing_context.get_start_method() == "fork"


@pytest.mark.slow
def test_speed_reports_every_side_of_both_spaces(capsys):
    speed.main(["digits", "--children=1", "--epochs=1", "--limit=128"])
    rows = re.findall(r"^\| (\w+) \| (\w+) \| [\d.]+ \| [\d.]+x", capsys.readouterr().out, re.MULTILINE)
    assert rows == [(kind, side) for kind in ("genetic", "macro") for side in speed.SIDES]


def test_memory_reports_as_it_goes(capsys):
    memory.main(["digits", "--trials=2"])
    assert re.findall(r"^\| (\d+) \|", capsys.readouterr().out, re.MULTILINE) == ["1", "2"]


def test_cells_reports_every_side(capsys):
    cells.main(["python-docs", "--units=4", "--cells=1", "--steps=1", "--tokens=700"])
    assert re.findall(r"^\| nascell \| ([\w.]+) \|", capsys.readouterr().out, re.MULTILINE) == list(cells.SIDES)
