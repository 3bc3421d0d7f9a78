"""A faulty way to an MLflow server, and checks that a tracker shows a search exactly once."""

import time
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Event

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.custom.scripts import command_keys
from tests.helpers import nasflow_json

# The command reports three epochs, and fails for x=3.
BODY = """
if choices["x"] == 3:
    sys.exit("three is unlucky")
for epoch in (1, 2, 3):
    report(epoch=epoch, loss=choices["x"] / epoch, **{"top@5 (%)": 7})
(output / "x.txt").write_text(str(choices["x"]))
"""


def tracked_command(folder, name, **tracking):
    keys = command_keys(folder, BODY, {"x": [1, 2, 3]}, name=name, tracking=tracking, early_stopping=False)
    keys["space"]["command"][0] = "python"  # KFP's local runner rewrites "python3" wherever it finds it.
    return keys | {"budget": {"children": 3, "per_pod": 3}}


class Gate(ThreadingHTTPServer):
    """Passes requests on to a server. `before` and `after` are called with each, and drop it by returning True."""

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.target, self.uri = port, f"http://127.0.0.1:{self.server_address[1]}"
        self.requests, self.released, self.first_contact = [], Event(), None
        self.before = self.after = lambda request: False

    def handle_error(self, *_):
        """A killed client is no error."""

    def writes(self):
        return [each.path for each in self.requests if each.command != "GET" and "search" not in each.path]


class _Forwarder(BaseHTTPRequestHandler):
    def do_GET(self):
        body, gate = self.rfile.read(int(self.headers.get("Content-Length", 0))), self.server
        gate.requests.append(self)
        gate.first_contact = gate.first_contact or time.monotonic()
        if gate.before(self):
            return
        connection = HTTPConnection("127.0.0.1", gate.target)
        connection.request(self.command, self.path, body, dict(self.headers))
        answer = connection.getresponse()
        content = answer.read()
        connection.close()
        if not gate.after(self):
            self.send_response(answer.status)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    do_POST = do_PUT = do_GET

    def log_message(self, *_):
        pass


def assert_in_mlflow(server, search, metric="loss"):
    """Return the search's run and its trials' runs, once they are known to match the store."""
    trials, status = nasflow_json("trials", search), nasflow_json("status", search)
    parent, *runs = server.runs(status["name"])
    assert (parent["run_name"], parent["status"]) == (status["name"], "FINISHED")
    assert [run["tags"]["nasflow.trial"] for run in runs] == [str(trial["id"]) for trial in trials]
    for run, trial in zip(runs, trials, strict=True):
        assert run["tags"]["mlflow.parentRunId"] == parent["run_id"]
        assert run["status"] == {"succeeded": "FINISHED", "failed": "FAILED", "stopped": "KILLED"}[trial["state"]]
        assert (run["params"]["genotype"], run["metrics"].get("score")) == (trial["genotype"], trial["score"])
        assert server.curve(run, metric) == _scored(trial)
    assert parent["tags"]["nasflow.winner_run"] == runs[status["winner"]["trial"]]["run_id"]
    assert parent["metrics"]["score"] == status["winner"]["validation"]
    return parent, runs


def assert_in_tensorboard(folder, search, metric="loss"):
    """Return TensorBoard's reading of each trial, once they are known to match the store."""
    runs = [EventAccumulator(str(path), {"scalars": 0}).Reload() for path in sorted(Path(folder).glob("*/*"))]
    for run, trial in zip(runs, nasflow_json("trials", search), strict=True):
        points = run.Scalars(metric) if metric in run.Tags()["scalars"] else []
        assert [(at.step, at.value) for at in points] == [(step, pytest.approx(at)) for step, at in _scored(trial)]
        (text,) = run.Tensors("trial")
        assert f"genotype: {trial['genotype']}" in text.tensor_proto.string_val[0].decode()
    return runs


def _scored(trial):
    return [(at["epoch"], at["validation"]) for at in trial["curve"] if at["validation"] is not None]
