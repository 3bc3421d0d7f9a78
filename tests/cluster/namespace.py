"""The chart in a namespace of a real cluster, and the command line as one of its users."""

import json
import os
import subprocess
import time
from contextlib import contextmanager

import yaml

from tests.helpers import ROOT, nasflow

GPU = "nvidia.com/gpu"
IMAGE = os.environ.get("NASFLOW_TEST_IMAGE", "")
# On the node's own loopback, so that no registry is asked.
WRONG_IMAGE = "localhost:1/no-such-image:1"
ENDLESS = {"training": {"epochs": 100_000}}
CHILDREN = "app.kubernetes.io/component=worker"
CONTROLLERS = "app.kubernetes.io/component=controller"


def until(condition, seconds=120, pause=0.5):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain"
        time.sleep(pause)
    return value


def values():
    repository, _, tag = IMAGE.rpartition(":")
    seaweedfs = os.environ.get("NASFLOW_TEST_SEAWEEDFS_IMAGE")
    small = {"spec": {"containers": [{"name": "nasflow", "resources": {"requests": {"cpu": "10m"}}}]}}
    return {
        "image": {"repository": repository, "controllerTag": tag, "workerTag": tag},
        "store": {"bundled": {"image": seaweedfs} if seaweedfs else {}},
        # With so small a request, only the GPUs limit how many children run.
        "worker": {"cpu": 1, "memory": "1Gi", "ephemeralStorage": "100Mi", "podTemplate": small},
        "controller": {"resources": {"requests": {"ephemeral-storage": "100Mi"}}},
        "jobs": {"startingSeconds": 20, "orphanedSeconds": 90},
        "kfp": {"serviceAccounts": ["pipeline-runner"]},
    }


class Namespace:
    def __init__(self, kubeconfig, name, folder):
        self.admin, self.name, self.folder = kubeconfig, name, folder
        self.user = folder / "kubeconfig"

    def run(self, program, *arguments, input=None, check=True):
        command = [program, "--kubeconfig", self.admin, "--namespace", self.name, *map(str, arguments)]
        done = subprocess.run(command, input=input, capture_output=True, text=True, timeout=600)
        assert not (check and done.returncode), done.stdout + done.stderr
        assert "would violate PodSecurity" not in done.stderr
        return done.stdout

    def kubectl(self, *arguments, **options):
        return self.run("kubectl", *arguments, **options)

    def get(self, kind, selector=""):
        return json.loads(self.kubectl("get", kind, "--selector", selector, "--output=json"))["items"]

    def create(self, kind, name, spec):
        body = {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec}
        self.kubectl("create", "--filename=-", input=json.dumps(body))

    def install(self, *arguments, release="nasflow"):
        chart = ROOT / "charts/nasflow"
        self.run(
            "helm",
            "upgrade",
            release,
            chart,
            "--install",
            "--wait",
            "--timeout=2m",
            "--values=-",
            *arguments,
            input=json.dumps(values()),
        )

    def settings(self):
        return json.loads(
            self.kubectl("get", "configmap", "nasflow-settings", r"--output=jsonpath={.data.settings\.json}")
        )

    def add_user(self):
        """A kubeconfig with the chart's user role and no more."""
        self.kubectl("create", "serviceaccount", "someone")
        self.kubectl("create", "rolebinding", "someone", "--role=nasflow-user", f"--serviceaccount={self.name}:someone")
        config = yaml.safe_load(self.kubectl("config", "view", "--minify", "--flatten"))
        config["users"][0]["user"] = {"token": self.kubectl("create", "token", "someone", "--duration=4h").strip()}
        config["contexts"][0]["context"]["namespace"] = self.name
        self.user.write_text(yaml.safe_dump(config))

    def address(self, name):
        return f"k8s://{self.name}/nasflow/{name}"

    def nasflow(self, *arguments, code=0):
        return nasflow(*arguments, "--kubeconfig", self.user, code=code, timeout=900)

    def submit(self, name, *arguments, code=0, **keys):
        """By default the smallest search there is: two children and the final training."""
        spec = {
            "name": name,
            "data": {"source": "digits"},
            "strategies": ["random"],
            "budget": {"children": 2},
            "training": {"epochs": 1},
            "final": {"epochs": 1},
        }
        path = self.folder / "spec.yaml"
        path.write_text(yaml.safe_dump(spec | keys))
        engine = [] if "--host" in arguments else ["--engine", "kubernetes"]
        return self.nasflow("submit", path, *engine, *arguments, code=code)

    def json(self, command, name, *arguments, code=0):
        return json.loads(self.nasflow(command, self.address(name), "--json", *arguments, code=code).stdout)

    def running(self, selector):
        pods = self.get("pods", selector)
        return [p for p in pods if p["status"]["phase"] == "Running" and "deletionTimestamp" not in p["metadata"]]

    def assert_nothing_is_left(self):
        until(lambda: not self.get("jobs,pods", "nasflow/search"), 40)

    @contextmanager
    def recording(self, kind, selector):
        """Fills the list with every change that the API server makes to these objects."""
        events, path = [], self.folder / f"{kind}.json"
        command = ["kubectl", "--kubeconfig", self.admin, "--namespace", self.name, "get", kind, "--selector", selector]
        with path.open("w") as file:
            watch = subprocess.Popen([*command, "--watch", "--output-watch-events", "--output=json"], stdout=file)
        try:
            yield events
        finally:
            watch.terminate()
            watch.wait()
        text, end = path.read_text(), 0
        while end < len(text):
            event, end = json.JSONDecoder().raw_decode(text, end)
            events.append(event)
            end += 1


def most_at_once(events, counts):
    present, most = {}, 0
    for event in events:
        present[event["object"]["metadata"]["name"]] = event["type"] != "DELETED" and counts(event["object"])
        most = max(most, sum(present.values()))
    return most


def is_spare(node):
    return any(taint["key"] == "spare" for taint in node["spec"].get("taints", []))
