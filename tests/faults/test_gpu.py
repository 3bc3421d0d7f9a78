"""A GPU that torch cannot use, and one that is too small. The lack of memory is simulated on the CPU."""

import os
from pathlib import Path

import pytest
import torch

from nasflow import Search
from nasflow.common.devices import checked_device, usable_cores
from nasflow.tasks.images.supervised import Supervised
from tests.helpers import make_spec, nasflow, trained


@pytest.mark.skipif(torch.cuda.is_available(), reason="the GPU works")
def test_an_unusable_gpu_stops_a_run_before_anything_is_stored(tmp_path):
    done = nasflow("run", "digits", "--store", tmp_path, code=1, env=os.environ | {"CUDA_VISIBLE_DEVICES": "0"})
    assert "cannot use GPU 0" in done.stderr and "set CUDA_VISIBLE_DEVICES to nothing" in done.stderr
    assert not [*tmp_path.iterdir()]


@pytest.mark.gpu
def test_a_usable_gpu_is_named():
    assert checked_device().startswith(torch.cuda.get_device_name(0))


def test_a_training_with_a_teacher_goes_on_with_smaller_batches(tmp_path, monkeypatch):
    def loss(self, position):
        if self.per_step > 32:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return sound(self, position)

    keys, sound = {"space": {"kind": "genetic"}, "training": {"limit": 64}}, Supervised.loss
    trained(tmp_path / "teacher", make_spec(**keys, final={"epochs": 1}), "0|0|0")
    monkeypatch.setattr(Supervised, "loss", loss)
    student = make_spec(**keys, final={"epochs": 1, "teacher": str(tmp_path / "teacher")})
    assert trained(tmp_path / "student", student, "0|0|0").ledger.results[0].batch_size == 32


@pytest.mark.slow
@pytest.mark.skipif(usable_cores() < 2, reason="it needs two workers")
@pytest.mark.ci
def test_a_trial_that_runs_out_of_memory_gets_the_device_to_itself_and_then_smaller_batches(tmp_path):
    (running := tmp_path / "running").mkdir()
    path = os.pathsep.join(filter(None, [str(Path(__file__).parent / "small_gpu"), os.environ.get("PYTHONPATH")]))
    keys = ["strategies=[random]", "budget={children: 2, parallel: 2}", "training={epochs: 1, limit: 64}"]
    arguments = (f"--set={key}" for key in [*keys, "final.epochs=1"])
    environment = os.environ | {"PYTHONPATH": path, "RUNNING": str(running), "CUDA_VISIBLE_DEVICES": ""}
    done = nasflow("run", "digits", "--store", tmp_path, *arguments, env=environment)
    assert "training on the CPU" in done.stderr
    search = Search(tmp_path / "digits")
    assert {trial["state"] for trial in search.trials()} == {"succeeded"}
    attempts = [line.split() for line in (tmp_path / "log").read_text().splitlines()]
    assert [rest for id, *rest in attempts if id == "0"] == [["64", "2"], ["64", "1"]]
    assert search.status()["winner"]["training"]["batch_size"] == 16
    assert search.export(tmp_path / "model")["provenance"]["training"]["batch_size"] == 16
