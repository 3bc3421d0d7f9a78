"""The controller pod's tracking, with a stand-in for the list of its Jobs."""

from types import SimpleNamespace

import pytest

from nasflow.engines.kubernetes.run import tracked_in_pod
from tests.helpers import Simulation, make_spec
from tests.tracking.trackers import assert_in_tensorboard


@pytest.mark.slow
@pytest.mark.parametrize("is_job", [True, False])
def test_a_job_waits_to_send_everything_and_a_pipelines_task_leaves_that_to_the_last_task(tmp_path, caplog, is_job):
    spec = make_spec(strategies=["random"], budget={"children": 1}, tracking={"tensorboard": "tb"})
    search, jobs = Simulation(tmp_path / "test", spec), SimpleNamespace(find=lambda component: [{}] * is_job)
    with tracked_in_pod(search.manifest, search.journal, jobs):
        search.finish()
    # The made-up winner has no weights, so a sender that was waited for reports that it cannot export them.
    assert ("the trackers get no model for trial 2" in caplog.text) == is_job
    if is_job:
        assert_in_tensorboard(tmp_path / "tb", tmp_path / "test")
