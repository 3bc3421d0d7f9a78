"""The order of calls around a capture, with CUDA mocked. test_graph.py has the real thing."""

from unittest.mock import MagicMock

import pytest
import torch

from nasflow.training import graph


@pytest.fixture
def cuda(monkeypatch):
    mocked = MagicMock()
    mocked.cuda.stream.return_value.__exit__.return_value = False
    monkeypatch.setattr(graph, "torch", mocked)
    monkeypatch.setattr(graph, "_capture_stream", MagicMock())
    monkeypatch.setattr(graph, "_abandoned", [])
    return mocked.cuda


def advance(times, step, reset_after_failed_capture):
    replayed = graph.GraphedStep(step, reset_after_failed_capture, torch.device("cuda"))
    for _ in range(times):
        replayed()


def test_the_first_step_is_eager_and_the_others_are_replayed(cuda):
    step, reset_after_failed_capture = MagicMock(), MagicMock()
    advance(5, step, reset_after_failed_capture)
    assert (step.call_count, cuda.CUDAGraph().replay.call_count, reset_after_failed_capture.call_count) == (2, 4, 0)


@pytest.mark.parametrize("can_be_ended", [True, False])
def test_after_a_failed_capture_every_step_is_eager(cuda, can_be_ended, caplog):
    step, reset_after_failed_capture = (
        MagicMock(side_effect=[None, RuntimeError("no room\nadvice"), *[None] * 4]),
        MagicMock(),
    )
    cuda.CUDAGraph().capture_end.side_effect = None if can_be_ended else RuntimeError("cancelled")
    advance(5, step, reset_after_failed_capture)
    assert caplog.messages[0].endswith("capture failed: RuntimeError: no room")
    assert (step.call_count, cuda.CUDAGraph().replay.call_count, reset_after_failed_capture.call_count) == (6, 0, 1)
    assert len(graph._abandoned) == (not can_be_ended)
