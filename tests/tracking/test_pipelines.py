"""Tracking under KFP's own runner. tests/cluster/test_tracking.py has the Jobs."""

import json

import pytest

from nasflow import api
from nasflow.store import open_store
from tests.helpers import nasflow, nasflow_json, stored
from tests.tracking.trackers import assert_in_mlflow, assert_in_tensorboard, tracked_command

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*have no effect in the current local runner")]


def test_a_pipeline_sends_each_round_and_then_the_model(run_pipeline, gate, mlflow_server, name, tmp_path):
    keys = tracked_command(tmp_path, name, mlflow=gate.uri, tensorboard="tb")
    keys["budget"]["parallel"] = 2
    sent_early = []
    gate.after = lambda _: sent_early.append(nasflow_json("status", tmp_path / "runs" / name)["state"] == "running")
    run_pipeline("surrogate", spec=json.dumps(keys), store=str(tmp_path / "runs"))
    assert any(sent_early)
    _, runs = assert_in_mlflow(mlflow_server, tmp_path / "runs" / name)
    assert [mlflow_server.artifact(run, "model/x.txt") for run in runs].count(b"1") == 1
    assert_in_tensorboard(tmp_path / "runs/tb", tmp_path / "runs" / name)


def test_submitting_a_finished_search_with_trackers_starts_a_run_that_sends_it(
    run_pipeline, kfp_server, bucket, gate, mlflow_server, name, tmp_path, monkeypatch
):
    before = api.run(tracked_command(tmp_path, name), store=bucket).trials()
    keys = tracked_command(tmp_path, name, mlflow=gate.uri.replace("//", "//ann:hunter2@"), tensorboard="tb")
    (spec := tmp_path / "spec.yaml").write_text(json.dumps(keys))
    done = nasflow("submit", spec, "--host", kfp_server.host, "--store", bucket, "--image=nasflow", "--gpus=0")
    assert "put MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD in the store's Secret" in done.stderr
    assert not gate.requests

    (run,) = kfp_server.runs
    monkeypatch.setenv("NASFLOW_MLFLOW_TRACKING_TOKEN", "from-the-secret")
    run_pipeline("surrogate", **run["runtime_config"]["parameters"])
    assert {request.headers["Authorization"] for request in gate.requests} == {"Bearer from-the-secret"}
    assert api.Search(f"{bucket}/{name}").trials() == before
    assert_in_mlflow(mlflow_server, f"{bucket}/{name}")
    objects = {key: open_store(bucket).get(key) for key in open_store(bucket).keys("")}
    assert_in_tensorboard(f"{stored(tmp_path / 'copy', objects)}/tb", f"{bucket}/{name}")
    assert b"hunter2" not in b"".join([*objects.values(), json.dumps([run, done.stdout, done.stderr]).encode()])
