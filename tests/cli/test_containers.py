import json
from contextlib import nullcontext

import pytest
import torch

from nasflow.errors import NasflowError
from nasflow.worker import training_evaluator
from nasflow.worker.pool_member import IN_POD
from nasflow.worker.worker import Worker
from tests.helpers import TINY, Simulation, make_spec, nasflow


def prepare(folder):
    outputs = [folder / "out" / name for name in ("search", "claim", "rounds")]
    nasflow("container", "prepare", "--", TINY, folder, "random", *outputs)
    return [path.read_text() for path in outputs]


def test_finish_fails_if_work_remains_and_a_resubmission_takes_over(tmp_path):
    search, first_claim, _ = prepare(tmp_path)
    assert "resubmit to continue" in nasflow("container", "finish", search, first_claim, code=1).stderr

    _, second_claim, _ = prepare(tmp_path)
    tickets = tmp_path / "tickets"
    assert "taken over" in nasflow("container", "controller", search, first_claim, tickets, code=1).stderr
    nasflow("container", "controller", search, second_claim, tickets)
    assert json.loads(tickets.read_text())[0].startswith(f"trial-0@{second_claim}")


def test_a_search_too_large_for_rounds_is_refused_before_anything_is_stored(tmp_path):
    spec, outputs = "{name: a, data: {source: digits}, budget: {children: 400, parallel: 8}}", [tmp_path / "out"] * 3
    refused = nasflow("container", "prepare", spec, tmp_path, "random", *outputs, code=2).stderr
    assert "1 MiB record of a run; use the pipeline nasflow-async" in refused
    assert list(tmp_path.iterdir()) == []
    nasflow("container", "prepare", spec, tmp_path, "any", *outputs)


def test_a_spec_that_lost_its_line_breaks_is_told_what_to_paste(tmp_path):
    spec = " ".join(TINY.removeprefix("---").split())
    assert "drops line breaks" in nasflow("container", "prepare", spec, tmp_path, "rl", *[tmp_path] * 3, code=2).stderr


@pytest.mark.skipif(torch.cuda.is_available(), reason="the GPU works")
@pytest.mark.parametrize(("has_device", "is_refused"), [(True, True), (False, False)])
def test_a_child_does_not_hold_a_gpu_that_it_cannot_use(tmp_path, monkeypatch, has_device, is_refused):
    store = Simulation(tmp_path, make_spec()).store
    monkeypatch.setenv(IN_POD, "1")
    monkeypatch.setattr(training_evaluator, "GPU_DEVICE", tmp_path if has_device else tmp_path / "absent")
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with pytest.raises(NasflowError, match=r"cannot use GPU 0: .*CUDA 13") if is_refused else nullcontext():
        assert Worker(store).evaluator("training").trainer.device.type == "cpu"
