from types import SimpleNamespace

import pytest

from nasflow.engines.kubernetes import faults
from nasflow.engines.kubernetes.faults import ChildrenCannotRunError, Faults


@pytest.fixture
def stops_at(monkeypatch):
    """When a fault that comes every so many seconds stops the search, if it does within an hour."""

    def run(every, longest_run=0, seconds_run=0, trial=lambda now: 0, with_successes=False):
        watched = Faults(patience=120)
        for now in range(1000, 4600, every):
            monkeypatch.setattr(faults, "time", SimpleNamespace(monotonic=lambda now=now: now))
            if with_successes:
                watched.clear()
            try:
                watched.record_wasted_training("broken", trial(now), seconds_run)
                watched.note("broken", max(longest_run, seconds_run))
            except ChildrenCannotRunError:
                return now - 1000
            assert watched.recent() == ["broken"]

    return run


def test_a_lasting_fault_stops_the_search(stops_at):
    assert stops_at(every=5) == 125


def test_a_bad_node_does_not_while_other_children_work(stops_at):
    assert stops_at(every=5, longest_run=600) is None
    assert stops_at(every=5, with_successes=True) is None


def test_scattered_faults_do_not(stops_at):
    assert stops_at(every=300) is None
    assert stops_at(every=600, seconds_run=590, trial=lambda now: now) is None


def test_a_fault_at_the_end_of_each_training_does(stops_at):
    assert stops_at(every=600, seconds_run=590) == 1200
