"""The chart beside a live KFP backend in the namespace `kubeflow`, and that backend's runs."""

import json
import os
import re
import subprocess
import sys
import uuid
from base64 import b64decode
from pathlib import Path

import urllib3
from PIL import Image

from nasflow.cluster.forward import forward_services
from nasflow.store import open_store
from nasflow.store.s3 import S3Store
from tests.cluster.namespace import IMAGE, Namespace, until
from tests.helpers import ROOT, assert_counted_once, nasflow_json, stored

RUN_SECONDS = 1800


def unique(name):
    """KFP's runs and the chart's store outlive the tests."""
    return f"{name}-{uuid.uuid4().hex[:6]}"


def of_search(name, objects):
    return [each for each in objects if each["metadata"]["name"].startswith(name)]


class Kubeflow(Namespace):
    def __init__(self, kubeconfig, folder, host):
        super().__init__(kubeconfig, "kubeflow", folder)
        self.host = host

    def api(self, path, method="GET"):
        answer = urllib3.request(method, f"{self.host}/apis/v2beta1/{path}", timeout=60)
        assert answer.status == 200, answer.data
        return answer.json()

    def submit(self, name, *arguments, **keys):
        return super().submit(name, "--host", self.host, *arguments, **keys)

    def start(self, name, *arguments, **keys):
        """The id of a run that `nasflow submit` made."""
        return _run_id(self.submit(name, "--json", *arguments, **keys))

    def start_from(self, spec, *arguments):
        return _run_id(self.nasflow("submit", spec, "--host", self.host, "--json", *arguments))

    def start_with_kfp(self, pipeline, spec):
        """The id of a run that KFP's own command made."""
        command = [Path(sys.executable).parent / "kfp", "--endpoint", self.host, "--output", "json", "run", "create"]
        command += ["--experiment-name=nasflow", f"--package-file={ROOT}/pipelines/compiled/{pipeline}.yaml"]
        command += [f"spec={spec}", "store=s3://nasflow/runs", f"image={IMAGE}", "cpu=500m", "memory=1Gi"]
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"HOME": str(self.folder)})
        assert done.returncode == 0, done.stdout + done.stderr
        return re.search(r'"run_id": "(.+?)"', done.stdout)[1]

    def outcome(self, run):
        def state():
            return self.api(f"runs/{run}")["state"]

        until(lambda: state() in ("SUCCEEDED", "FAILED", "CANCELED"), RUN_SECONDS, pause=3)
        return state()

    def tasks(self, run, command, phase=None):
        """The pods in which the run has started `nasflow container COMMAND`."""
        fields = ["--field-selector", f"status.phase={phase}"] if phase else []
        listed = self.kubectl("get", "pods", f"--selector=pipeline/runid={run}", *fields, "--output=json")
        pods = [pod for pod in json.loads(listed)["items"] if "deletionTimestamp" not in pod["metadata"]]
        return [pod for pod in pods if task_container(pod)["args"][:3] == ["nasflow", "container", command]]

    def await_task(self, run, command):
        return until(lambda: self.tasks(run, command, "Running"), RUN_SECONDS, pause=2)[0]["metadata"]["name"]

    def kill(self, pod):
        """Ends the task with a failure that stays on record, as an eviction or the kernel's OOM killer does."""
        self.kubectl("exec", pod, "--container=main", "--", "sh", "-c", "kill -KILL -1", check=False)

    def artifacts(self, run):
        """The files that `finish` left in KFP's own bucket, by their paths under each artifact's name."""
        secret = json.loads(self.kubectl("get", "secret", "mlpipeline-minio-artifact", "--output=json"))["data"]
        settings = {
            "AWS_ENDPOINT_URL": "http://seaweedfs.kubeflow.svc:9000",
            "AWS_ACCESS_KEY_ID": b64decode(secret["accesskey"]).decode(),
            "AWS_SECRET_ACCESS_KEY": b64decode(secret["secretkey"]).decode(),
        }
        store = S3Store("s3://mlpipeline/v2/artifacts", settings, forward_services)
        found = (re.search(f"/{run}/finish/[^/]+/(.+)", key) for key in store.keys(""))
        return {match[1]: store.get(match.string) for match in found if match}

    def assert_green_with_artifacts(self, run, name):
        """Return the search's status. The run's artifacts are left in a folder that is named after it."""
        assert self.outcome(run) == "SUCCEEDED"
        status, artifacts, folder = self.json("status", name), self.artifacts(run), self.folder / run
        assert_counted_once(open_store(self.address(name)), status["trials"]["planned"])
        assert (status["state"], status["trials"]["failed"]) == ("finished", 0)
        assert f"<h1>{name}" in artifacts["report"].decode()
        assert json.loads(artifacts["metrics"])[f"test_{status['metric']}"] == status["winner"]["test"]
        stored(folder, artifacts)
        Image.new("RGB", (32, 32)).save(folder / "black.png")
        (answer,) = nasflow_json("predict", folder / "model", folder / "black.png")
        assert set(answer.get("labels") or [answer["label"]]) <= set(status["data"]["classes"])
        return status


def _run_id(submitted):
    return json.loads(submitted.stdout)["page"].rpartition("/")[2]


def task_container(pod):
    return next(container for container in pod["spec"]["containers"] if container["name"] == "main")
