"""A real MLflow server on loopback."""

import os
import signal
import socket
import subprocess

import pytest
import requests

from tests.cluster.namespace import until
from tests.helpers import ROOT

PROGRAM = ROOT / ".tools/mlflow/bin/mlflow"


class MlflowReader:
    def __init__(self, uri):
        self.uri, self.http = uri, requests.Session()
        self.http.trust_env = False

    def get(self, path, **query):
        return self.http.get(f"{self.uri}/api/2.0/mlflow/{path}", params=query, timeout=60).json()

    def post(self, path, **body):
        return self.http.post(f"{self.uri}/api/2.0/mlflow/{path}", json=body, timeout=60).json()

    def runs(self, experiment):
        """The experiment's runs that are not deleted, the trials last, with their lists of pairs as mappings."""
        if not (found := self.get("experiments/get-by-name", experiment_name=experiment).get("experiment")):
            return []
        runs = self.post("runs/search", experiment_ids=[found["experiment_id"]]).get("runs", [])
        parts = ("metrics", "params", "tags")
        rows = [
            run["info"] | {part: {each["key"]: each["value"] for each in run["data"].get(part, [])} for part in parts}
            for run in runs
        ]
        return sorted(rows, key=lambda row: ("nasflow.trial" in row["tags"], row["run_name"]))

    def curve(self, run, name):
        points = self.get("metrics/get-history", run_id=run["run_id"], metric_key=name, max_results=10_000)
        return sorted((point["step"], point["value"]) for point in points.get("metrics", []))

    def artifact(self, run, path):
        answer = self.http.get(f"{self.uri}/get-artifact", params={"run_id": run["run_id"], "path": path}, timeout=60)
        return answer.content if answer.ok else None


class MlflowServer(MlflowReader):
    def __init__(self, folder):
        if not PROGRAM.exists():
            stop = pytest.fail if os.environ.get("NASFLOW_REQUIRE_MLFLOW") else pytest.skip
            stop("MLFLOW IS NOT TESTED: run `make mlflow-server`")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.folder, self.port = folder, probe.getsockname()[1]
        super().__init__(f"http://127.0.0.1:{self.port}")

    def __enter__(self):
        environment = {"PATH": f"{PROGRAM.parent}{os.pathsep}{os.environ['PATH']}", "HOME": str(self.folder)}
        environment |= {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        command = [PROGRAM, "server", "--host=127.0.0.1", f"--port={self.port}", "--workers=1"]
        command += ["--backend-store-uri=sqlite:///mlflow.db", "--artifacts-destination=artifacts"]
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=environment, stdout=log, stderr=log, start_new_session=True
            )
        try:
            until(self._answers, pause=0.1)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        try:
            return self.get("experiments/get", experiment_id=0)
        except requests.ConnectionError:
            return False
