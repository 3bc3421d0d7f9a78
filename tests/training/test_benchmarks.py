import re

import pytest
import torch

from benchmarks import memory, speed
from benchmarks.baseline import loaders, train_plainly
from benchmarks.children import trainers
from nasflow.spec import Training


@pytest.fixture(autouse=True)
def one_core(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr("benchmarks.baseline.usable_cores", lambda: 1)


def test_the_baseline_sees_the_same_images_and_learns():
    trainer, settings = trainers("digits")["genetic"], Training(epochs=3, batch_size=32)
    inputs, _ = next(iter(loaders(trainer, settings)[1]))
    assert torch.allclose(inputs, next(trainer.on_device("validation").in_order(32, settings))[0].cpu(), atol=1e-5)
    assert train_plainly(trainer, "0", settings) > 0.85


def test_speed_reports_both_sides_of_both_spaces(capsys, monkeypatch):
    monkeypatch.setattr(speed, "matrix_rate", lambda device: 1e11)
    speed.main(["digits", "--children=1", "--epochs=1", "--limit=128"])
    rows = re.findall(r"^\| (\w+) \| (\w+) \| [\d.]+ \| [\d.]+x", capsys.readouterr().out, re.MULTILINE)
    assert rows == [(kind, side) for kind in ("genetic", "macro") for side in ("nasflow", "baseline")]


def test_memory_reports_as_it_goes(capsys):
    memory.main(["digits", "--trials=2"])
    assert re.findall(r"^\| (\d+) \|", capsys.readouterr().out, re.MULTILINE) == ["1", "2"]
