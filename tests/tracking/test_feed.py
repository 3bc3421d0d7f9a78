"""Sending in this process, with made-up results, so that every request can be made to fail."""

import shutil
from contextlib import suppress
from functools import partial
from threading import Event

import pytest

from nasflow.records.curve import Curve, CurvePoint
from nasflow.records.trial import Result
from nasflow.store import open_store
from nasflow.tracking.feed import Feed
from nasflow.tracking.patience import BRIEF, THOROUGH, Stopwatch
from nasflow.tracking.to_mlflow import MlflowTracker
from nasflow.tracking.to_tensorboard import TensorBoardTracker
from tests.helpers import ROOT, Simulation, made_up_result, make_spec, stored
from tests.tracking.trackers import assert_in_mlflow, assert_in_tensorboard

METRIC = "validation_accuracy"


def with_curve(trial):
    result = made_up_result(trial)
    points = (CurvePoint(epoch, 1 / epoch, result.score * epoch / 2) for epoch in (1, 2))
    return result.model_copy(update={"curve": Curve().extended(*points)})


def simulated(folder, name, children=1):
    return Simulation(folder / name, make_spec(name=name, strategies=["random"], budget={"children": children}))


def feed(location, tracker, address, model=None):
    return Feed(str(location), partial(tracker, str(address)), lambda id: model, Stopwatch())


def send(*arguments):
    (finishing := Event()).set()
    feed(*arguments).follow(finishing, pytest.fail)


def test_losing_the_answer_to_every_write_sends_nothing_twice(gate, mlflow_server, name, tmp_path):
    simulated(tmp_path, name).finish(with_curve)
    stored(model := tmp_path / "model", {"model.json": "{}"})

    def is_repeated_upload(request):
        return request.command == "PUT" and gate.writes().count(request.path) > 1

    # Each write takes effect, and then the sender fails as if it had been killed.
    gate.after = lambda request: request.path in gate.writes() and not is_repeated_upload(request)
    for _ in range(20):
        with suppress(Exception):
            send(tmp_path / name, MlflowTracker, gate.uri, model)
            break
    assert len(gate.writes()) >= 12
    _, runs = assert_in_mlflow(mlflow_server, tmp_path / name, METRIC)
    assert mlflow_server.artifact(runs[-1], "model/model.json") == b"{}"
    assert sum("log-batch" in path for path in gate.writes()) == len(runs) + 2
    gate.requests.clear()
    send(tmp_path / name, MlflowTracker, gate.uri, model)
    assert not gate.writes()


def test_results_are_sent_while_the_search_runs_and_strays_are_removed(mlflow_server, name, tmp_path):
    search = simulated(tmp_path, name)
    following = feed(tmp_path / name, MlflowTracker, mlflow_server.uri)
    search.round(with_curve), search.round(lambda trial: None)
    following.catch_up()
    parent, trial, *_ = mlflow_server.runs(name)
    assert (parent["status"], trial["status"]) == ("RUNNING", "FINISHED")
    # A killed sender's request arrives late.
    tags = [{"key": key, "value": value} for key, value in trial["tags"].items()]
    mlflow_server.post("runs/create", experiment_id=trial["experiment_id"], tags=tags)
    search.finish(with_curve)
    (finishing := Event()).set()
    following.follow(finishing, pytest.fail)
    assert_in_mlflow(mlflow_server, tmp_path / name, METRIC)

    mlflow_server.post("runs/delete", run_id=trial["run_id"])
    send(shutil.move(tmp_path / name, tmp_path / "moved"), MlflowTracker, mlflow_server.uri)
    assert len(mlflow_server.runs(name)) == 3, "a moved search is the same one, and a deleted run stays deleted"
    simulated(tmp_path, name).finish(with_curve)
    send(tmp_path / name, MlflowTracker, mlflow_server.uri)
    assert len(mlflow_server.runs(name)) == 7, "a new search of the same name is another"


def test_an_extended_search_runs_again_and_shows_its_new_winner(mlflow_server, name, tmp_path):
    simulated(tmp_path, name).finish(with_curve)
    send(tmp_path / name, MlflowTracker, mlflow_server.uri)
    extended = simulated(tmp_path, name, children=4)
    send(tmp_path / name, MlflowTracker, mlflow_server.uri)
    assert mlflow_server.runs(name)[0]["status"] == "RUNNING"
    assert extended.finish(lambda trial: with_curve(trial).model_copy(update={"score": 1.0})).winner.id > 2
    send(tmp_path / name, MlflowTracker, mlflow_server.uri)
    assert_in_mlflow(mlflow_server, tmp_path / name, METRIC)


def test_a_trial_that_is_run_again_replaces_its_failure(mlflow_server, name, tmp_path):
    def send_both():
        send(tmp_path / name, MlflowTracker, mlflow_server.uri)
        send(tmp_path / name, TensorBoardTracker, tmp_path / "tb")

    simulated(tmp_path, name, 2).finish(lambda trial: Result(state="failed", error="no GPU"))
    send_both()
    assert [run["status"] for run in mlflow_server.runs(name)] == ["FAILED"] * 3
    simulated(tmp_path, name, 2).finish(with_curve)
    send_both()
    assert {run["status"] for run in assert_in_mlflow(mlflow_server, tmp_path / name, METRIC)[1]} == {"FINISHED"}
    assert_in_tensorboard(tmp_path / "tb", tmp_path / name, METRIC)


def test_a_search_of_an_earlier_release_is_sent_once_to_tensorboard_on_s3(bucket, tmp_path):
    search = ROOT / "tests/fixtures/finished-format-3/search"
    for _ in range(2):
        send(search, TensorBoardTracker, f"{bucket}/tb")
    logs = open_store(f"{bucket}/tb")
    stored(tmp_path, {key: logs.get(key) for key in logs.keys("")})
    assert len(assert_in_tensorboard(tmp_path, search, "validation_perplexity")) == 6


@pytest.mark.parametrize(
    ("exchanges", "brief", "thorough"),
    [([0.5] * 50, False, False), ([0.5] * 70, True, False), ([3, 3, 3, 3], True, False), ([17], True, True)],
)
def test_the_wait_ends_when_a_tracker_is_silent_or_late(monkeypatch, exchanges, brief, thorough):
    now, watch, verdicts = [0], Stopwatch(), []
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    for seconds in exchanges:
        with watch.exchange():
            now[0] += seconds
            verdicts = [watch.exceeds(BRIEF), watch.exceeds(THOROUGH)]
    assert verdicts == [brief, thorough]
