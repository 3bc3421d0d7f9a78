import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest
import torch

from benchmarks import cells, memory, speed
from benchmarks.baseline import loaders, train_plainly
from benchmarks.children import train_child, trainers
from nasflow.tasks.images.settings import ImageTraining


@pytest.fixture(autouse=True)
def one_core(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    for module in (speed, cells):
        monkeypatch.setattr(module, "matrix_rate", lambda: 1e11)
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


def test_the_baseline_forks_its_loaders_workers(monkeypatch):
    monkeypatch.setattr("benchmarks.baseline.usable_cores", lambda: 2)
    for loader in loaders(trainers("digits")["genetic"], ImageTraining()):
        assert loader.multiprocessing_context.get_start_method() == "fork"


def test_speed_reports_both_sides_of_both_spaces(capsys):
    speed.main(["digits", "--children=1", "--epochs=1", "--limit=128"])
    rows = re.findall(r"^\| (\w+) \| (\w+) \| [\d.]+ \| [\d.]+x", capsys.readouterr().out, re.MULTILINE)
    assert rows == [(kind, side) for kind in ("genetic", "macro") for side in ("nasflow", "baseline")]


def test_memory_reports_as_it_goes(capsys):
    memory.main(["digits", "--trials=2"])
    assert re.findall(r"^\| (\d+) \|", capsys.readouterr().out, re.MULTILINE) == ["1", "2"]


def test_cells_reports_every_side(capsys):
    cells.main(["--units=4", "--cells=1", "--steps=1"])
    assert re.findall(r"^\| 4 \| ([\w.]+) \|", capsys.readouterr().out, re.MULTILINE) == list(cells.SIDES)
