"""`nasflow run` with a real MLflow server and TensorBoard's own reader."""

import base64
import json
import os
import subprocess
import time

import psutil
import pytest
from tensorboard.plugins.hparams.metadata import SESSION_START_INFO_TAG, parse_session_start_info_plugin_data

from nasflow.store import open_store
from tests.cluster.namespace import until
from tests.custom.scripts import is_running
from tests.helpers import COMMAND, TINY, command, nasflow, nasflow_json, outcomes
from tests.tracking.trackers import assert_in_mlflow, assert_in_tensorboard, tracked_command


def arguments(folder, name, **tracking):
    (folder / "spec.yaml").write_text(json.dumps(tracked_command(folder, name, **tracking)))
    return "run", folder / "spec.yaml", "--store", folder / "runs"


@pytest.mark.slow
@pytest.mark.ci
def test_a_run_that_is_killed_while_it_sends_is_completed_with_nothing_twice(gate, mlflow_server, name, tmp_path):
    run = arguments(tmp_path, name, mlflow=gate.uri.replace("//", "//ann:hunter%402@"), tensorboard=f"{tmp_path}/tb")
    # MLflow stores the first trial's values, but its answer never comes.
    gate.after = lambda _: sum("log-batch" in path for path in gate.writes()) == 2 and gate.released.wait()
    with subprocess.Popen([*COMMAND, *run], stderr=subprocess.DEVNULL) as killed:
        until(lambda: any(each["metrics"] for each in mlflow_server.runs(name)), pause=0.05)
        children = psutil.Process(killed.pid).children()
        killed.kill()
    until(lambda: not any(is_running(child.pid) for child in children), 20, pause=0.05)
    gate.after = lambda _: False

    done = nasflow(*run)
    assert "warning" not in done.stderr
    parent, runs = assert_in_mlflow(mlflow_server, search := tmp_path / "runs" / name)
    (winner,) = (each for each in runs if each["params"]["x"] == "1")
    (failed,) = (each for each in runs if each["params"]["x"] == "3")
    assert mlflow_server.artifact(winner, "model/x.txt") == b"1"
    assert (winner["metrics"]["top_5 ___"], parent["params"]["metric"]) == (7, "loss")
    assert "three is unlucky" in failed["tags"]["nasflow.error"]
    board = assert_in_tensorboard(tmp_path / "tb", search)[runs.index(winner)]
    start = board.SummaryMetadata(SESSION_START_INFO_TAG).plugin_data.content
    assert parse_session_start_info_plugin_data(start).hparams["x"].number_value == 1

    login = "Basic " + base64.b64encode(b"ann:hunter@2").decode()
    assert {request.headers["Authorization"] for request in gate.requests} == {login}
    gate.requests.clear()
    printed = [done.stdout, done.stderr, command("status", search, "--json"), command("list", tmp_path / "runs")]
    command("report", search, "--out", tmp_path / "runs/report.html")
    command("export", search, tmp_path / "runs/model")
    assert not gate.requests
    written = [path for folder in ("runs", "tb") for path in (tmp_path / folder).rglob("*") if path.is_file()]
    assert not any(b"hunter" in path.read_bytes() for path in written)
    assert "hunter" not in "".join(printed) + json.dumps([parent, runs])


@pytest.mark.slow
def test_a_tracker_that_is_down_changes_nothing_and_gets_everything_later(mlflow_server, name, tmp_path, closed_port):
    (tmp_path / "file").touch()
    down = {"mlflow": f"http://ann:hunter2@127.0.0.1:{closed_port}", "tensorboard": f"{tmp_path}/file/tb"}
    warnings = nasflow(*arguments(tmp_path, name, **down)).stderr
    assert f"cannot send to MLflow at http://127.0.0.1:{closed_port}: Connection refused" in warnings
    assert "cannot send to TensorBoard" in warnings
    assert "hunter2" not in warnings
    before = outcomes(search := tmp_path / "runs" / name)
    assert sorted(trial["state"] for trial in before) == ["failed", "succeeded", "succeeded"]

    nasflow(*arguments(tmp_path, name, mlflow=mlflow_server.uri, tensorboard=f"{tmp_path}/tb"))
    assert outcomes(search) == before
    assert_in_mlflow(mlflow_server, search)
    assert_in_tensorboard(tmp_path / "tb", search)


@pytest.mark.slow
def test_a_pipelines_keys_put_the_model_in_an_artifact_root_on_s3(bucket, mlflow_server, name, tmp_path):
    mlflow_server.post("experiments/create", name=name, artifact_location=f"{bucket}/artifacts")
    task = {f"NASFLOW_{key}" if key.startswith("AWS_") else key: value for key, value in os.environ.items()}
    task |= {"AWS_EC2_METADATA_DISABLED": "true", "HOME": str(tmp_path)}
    assert "warning" not in nasflow(*arguments(tmp_path, name, mlflow=mlflow_server.uri), env=task).stderr
    (key,) = (each for each in open_store(bucket).keys("artifacts") if each.endswith("/model/x.txt"))
    assert open_store(bucket).get(key) == b"1"


@pytest.mark.slow
@pytest.mark.parametrize("seconds", [2, 600])
def test_a_slow_or_hanging_tracker_is_left_behind_and_does_not_hold_up_the_other(gate, name, tmp_path, seconds):
    gate.before = lambda _: gate.released.wait(seconds)
    done = nasflow(*arguments(tmp_path, name, mlflow=gate.uri, tensorboard=f"{tmp_path}/tb"))
    assert time.monotonic() - gate.first_contact < 30
    assert "is too slow to wait for; run the same command again" in done.stderr
    assert_in_tensorboard(tmp_path / "tb", tmp_path / "runs" / name)


@pytest.mark.slow
def test_an_image_search_shows_its_curves_and_model_and_has_the_same_results(gate, mlflow_server, name, tmp_path):
    (spec := tmp_path / "spec.yaml").write_text(TINY.replace("tiny", name))
    nasflow("run", spec, "--store", tmp_path / "plain")
    run = ("run", spec, "--store", tmp_path, f"--set=tracking={{mlflow: '{gate.uri}', tensorboard: {tmp_path}/tb}}")
    status = nasflow_json(*run)
    assert outcomes(tmp_path / name) == outcomes(tmp_path / "plain" / name)
    parent, runs = assert_in_mlflow(mlflow_server, tmp_path / name, "validation_accuracy")
    assert parent["metrics"]["test_accuracy"] == status["winner"]["test"]
    assert len(mlflow_server.curve(runs[-1], "train_loss")) == int(runs[-1]["params"]["training.epochs"]) == 3
    assert (
        json.loads(mlflow_server.artifact(runs[-1], "model/model.json"))["scores"]["test"] == status["winner"]["test"]
    )
    assert mlflow_server.artifact(runs[-1], "model/model.onnx")
    graph = assert_in_tensorboard(tmp_path / "tb", tmp_path / name, "validation_accuracy")[-1].Graph()
    assert {"Input", "Conv"} <= {node.op for node in graph.node}

    gate.requests.clear()
    nasflow(*run)
    assert gate.requests
    assert not gate.writes()
