from types import SimpleNamespace

import pytest

from nasflow.engines.kubernetes.diagnosis import Obstacle
from nasflow.errors import InputError
from nasflow.searches import target

QUEUED, BAD_PULL = Obstacle("Unschedulable: no GPU is free", False), Obstacle("ErrImagePull: timed out", True)


def await_through(monkeypatch, obstacles):
    """Wait for a Job that meets one of the obstacles in each second, and then succeeds."""
    left, clock = list(obstacles), SimpleNamespace(monotonic=lambda: len(obstacles) - len(left))
    clock.sleep = lambda seconds: left.pop(0)
    monkeypatch.setattr(target, "time", clock)
    monkeypatch.setattr(target.diagnosis, "obstacles", lambda *arguments: left[:1])
    cluster = SimpleNamespace(read=lambda kind, name: {"status": {"succeeded": int(not left)}})
    return target.await_job(SimpleNamespace(jobs=SimpleNamespace(cluster=cluster), say=print), "a", lambda job: 0, None)


def test_time_in_a_queue_does_not_use_up_the_time_for_retrying_a_pull(monkeypatch):
    assert await_through(monkeypatch, [QUEUED] * 100 + [BAD_PULL] * 15) == "succeeded"
    with pytest.raises(InputError, match="cannot start: ErrImagePull"):
        await_through(monkeypatch, [QUEUED] * 100 + [BAD_PULL] * 25)
