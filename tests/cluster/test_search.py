"""Searches as Jobs, submitted by a user who has nothing but a kubeconfig."""

import json
import os
from base64 import b64decode
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from urllib.parse import urlsplit

import pytest
import yaml

from nasflow.store import open_store
from tests.cluster.namespace import CHILDREN, CONTROLLERS, GPU, IMAGE, most_at_once, until
from tests.custom.scripts import command_keys
from tests.helpers import nasflow, serve
from tests.proxy_server import ProxyServer


@pytest.mark.ci
def test_three_strategies_and_the_grid_with_more_children_than_gpus(cluster, gpus):
    data = os.environ.get("NASFLOW_TEST_DATA")
    source = f"{data}/cifar-10-batches-bin" if data else "digits"
    template = cluster.folder / "template.yaml"
    template.write_text("metadata: {labels: {team: vision}}\nspec: {volumes: [{name: extra, emptyDir: {}}]}")
    name = "CIFAR-10 à la $(HOME) " + "x" * 80
    with cluster.recording("pods", CHILDREN) as pods, cluster.recording("jobs", CHILDREN) as jobs:
        submitted = cluster.submit(
            name,
            *("--pod-template", template),
            data={"source": source, "limit": 1000, "validation": 300},
            strategies=[{"kind": "rl", "batch": 2}, {"kind": "ga", "population": 2}, "random"],
            budget={"children": 2, "parallel": gpus + 1},
            grid={"lr": [0.02, 0.04]},
            final={"epochs": 3},
        )
        assert f"nasflow status '{cluster.address(name)}'" in submitted.stdout
        assert "already running" in cluster.submit(name, code=2).stderr
        until(lambda: any(f"Insufficient {GPU}" in reason for reason in cluster.json("status", name)["waiting"]))
        seen = submitted.stdout + submitted.stderr + cluster.kubectl("logs", "--selector", CONTROLLERS, "--tail=-1")
        seen += cluster.kubectl("get", "jobs,pods,configmaps", "--output=yaml")
        status = cluster.json("status", name, "--wait")
        cluster.assert_nothing_is_left()

    trials = cluster.json("trials", name)
    assert Counter(trial["strategy"] for trial in trials) == {"rl": 2, "ga": 2, "random": 2, "grid": 2, "final": 1}
    assert {trial["state"] for trial in trials} == {"succeeded"}
    assert status["winner"]["test"] > 0.15

    assert most_at_once(pods, lambda pod: pod["status"]["phase"] == "Running") == gpus
    assert most_at_once(jobs, lambda job: not job["status"].get("succeeded")) == gpus + 1
    children = [event["object"] for event in pods if event["type"] == "ADDED"]
    assert len(children) == sum(trial["reuses"] is None for trial in trials)
    for pod in children:
        assert pod["spec"]["containers"][0]["resources"]["requests"][GPU] == "1"
        assert pod["spec"]["serviceAccountName"] == "nasflow-worker"
        assert pod["metadata"]["labels"]["team"] == "vision"
        volumes = [volume["name"] for volume in pod["spec"]["volumes"]]
        assert volumes == ["tmp", "shared-memory", "extra"], "and so no token"

    secret = json.loads(cluster.kubectl("get", "secret", "nasflow-s3", "--output=json"))["data"]
    for key in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        assert b64decode(secret[key]).decode() not in seen + json.dumps([pods, trials, status])


@pytest.mark.ci
def test_a_dry_run_prints_jobs_that_the_cluster_accepts_and_creates_nothing(cluster):
    template = cluster.folder / "template.yaml"
    template.write_text("spec: {containers: [{name: nasflow, env: [{name: TOKEN, value: hunter2}]}]}")
    arguments = ["--dry-run", "--json", "--pod-template", template]
    printed = cluster.submit("dry", *arguments, data={"source": "pvc://photos/set"}).stdout
    jobs = json.loads(printed)["jobs"]
    components = [job["metadata"]["labels"]["app.kubernetes.io/component"] for job in jobs]
    assert (components, "hunter2" in printed) == (["prepare", "controller", "worker"], False)
    cluster.kubectl("create", "--dry-run=server", "--filename=-", input="\n".join(map(json.dumps, jobs)))
    assert cluster.get("jobs") == []
    assert "there is no search" in cluster.nasflow("status", cluster.address("dry"), code=2).stderr


@pytest.mark.ci
@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_the_api_and_the_port_forward_use_the_kubeconfigs_proxy(cluster, tmp_path, request, scheme):
    config = yaml.safe_load(cluster.user.read_text())
    settings = config["clusters"][0]["cluster"]
    host = urlsplit(settings["server"]).hostname
    serve(proxy := ProxyServer({"cluster.test": host}), request)
    settings |= {"proxy-url": proxy.url(scheme), "tls-server-name": host}
    settings["server"] = settings["server"].replace(host, "cluster.test")
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    refused = nasflow("status", cluster.address("absent"), "--kubeconfig", tmp_path / "config", code=2).stderr
    assert "there is no search" in refused


def test_data_on_a_volume_is_prepared_in_the_cluster(cluster):
    cluster.create(
        "PersistentVolumeClaim",
        "photos",
        {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    )
    pod = cluster.settings()["controller"]["pod"]["spec"]
    pod["securityContext"]["fsGroup"] = 1
    pod["volumes"].append({"name": "photos", "persistentVolumeClaim": {"claimName": "photos"}})
    pod["containers"][0]["volumeMounts"].append({"name": "photos", "mountPath": "/photos"})
    pod["containers"][0]["command"] = ["python", "-c", WRITE_IDX]
    cluster.create("Pod", "fill", pod)
    cluster.kubectl("wait", "pod/fill", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=120s")

    refused = cluster.submit("volume", data={"source": "pvc://photos/nothing"}, code=2).stderr
    assert "pvc://photos/nothing" in refused.partition("error: cannot prepare the data")[2]
    assert '"absent" not found' in cluster.submit("volume", data={"source": "pvc://absent/set"}, code=2).stderr
    status = json.loads(cluster.submit("volume", "--wait", "--json", data={"source": "pvc://photos/set"}).stdout)
    assert (status["state"], status["data"]["classes"]) == ("finished", ["0", "1", "2"])
    # The Job that prepares the data must be sent the user's code too.
    keys = command_keys(cluster.folder, "report(loss=len(os.listdir(os.environ['NASFLOW_DATA'])))", name="own")
    keys["space"]["command"][0] = "python"
    (spec := cluster.folder / "own.yaml").write_text(json.dumps(keys | {"data": {"source": "pvc://photos/set"}}))
    status = json.loads(cluster.nasflow("submit", spec, "--engine=kubernetes", "--wait", "--json").stdout)
    assert status["winner"]["validation"] == 3
    # It must also be sent an earlier model.
    cluster.nasflow("export", cluster.address("volume"), model := cluster.folder / "model")
    keys = {"name": "next", "data": {"source": "pvc://photos/set"}, "start_from": str(model), "final": {"epochs": 1}}
    spec.write_text(json.dumps(keys))
    status = json.loads(cluster.nasflow("submit", spec, "--engine=kubernetes", "--wait", "--json").stdout)
    assert status["state"] == "finished"
    cluster.assert_nothing_is_left()


WRITE_IDX = """
import os, struct
os.mkdir("/photos/set")
open("/photos/set/train-images-idx3-ubyte", "wb").write(struct.pack(">4I", 0x803, 300, 8, 8) + os.urandom(300 * 64))
open("/photos/set/train-labels-idx1-ubyte", "wb").write(struct.pack(">2I", 0x801, 300) + bytes([0, 1, 2]) * 100)
"""


@pytest.mark.filterwarnings("ignore:.*have no effect in the current local runner")
def test_the_asynchronous_pipeline_drives_jobs(cluster, run_pipeline, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", cluster.admin)
    spec = "{name: piped, data: {source: digits}, budget: {children: 2}, training: {epochs: 1}, grid: {lr: [0.1]}}"
    with cluster.recording("jobs", CHILDREN) as jobs:
        run_pipeline("async", spec=spec, store=cluster.address(""), image=IMAGE)
    assert [trial["stage"] for trial in cluster.json("trials", "piped")] == ["search", "search", "grid", "final"]
    assert cluster.json("status", "piped")["state"] == "finished"
    assert sum(event["type"] == "ADDED" for event in jobs) == 4
    cluster.assert_nothing_is_left()


@pytest.mark.ci
def test_a_large_object_passes_through_the_port_forward(cluster, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(cluster.user))
    store, content = open_store(cluster.address("large")), os.urandom(100 * 2**20)
    store.put("object", content)
    assert store.get("object") == content


@pytest.mark.ci
def test_a_pipelines_run_takes_its_defaults_from_the_chart(cluster, kfp_server):
    """KFP is a stand-in here, and so is its pod."""
    cluster.install("--set-json=worker.podTemplate={}", "--set=worker.nodeSelector.pool=gpu,worker.gpus=2")
    try:
        cluster.submit("defaults", "--host", kfp_server.host)
        assert "already running" in cluster.submit("defaults", code=2).stderr
        pod = cluster.settings()["worker"]["pod"]["spec"]
    finally:
        cluster.install()
    parameters = kfp_server.runs[0]["runtime_config"]["parameters"]
    assert parameters.pop("spec").startswith("s3://nasflow/runs/defaults@")
    assert parameters == {
        "store": "s3://nasflow/runs",
        "secret": "nasflow-s3",
        "image": IMAGE,
        "gpus": "2",
        "gpu_resource": GPU,
        "cpu": "1",
        "memory": "1Gi",
        "node_selector": {"pool": "gpu"},
        "tolerations": [],
    }
    cluster.create("Pod", "task", pod)
    cluster.kubectl("label", "pod", "task", "pipeline/runid=0")
    until(lambda: "node affinity/selector" in cluster.json("status", "defaults")["waiting"][0])
    with ThreadPoolExecutor() as background:
        cancelling = background.submit(cluster.nasflow, "cancel", cluster.address("defaults"))
        until(lambda: kfp_server.runs[0].get("state") == "CANCELED")
        assert not wait([cancelling], timeout=3).done, "it waits for the run's pods"
        cluster.kubectl("delete", "pod", "task")  # Argo does this in a real run.
        cancelling.result()

    cluster.submit("defaults", "--host", kfp_server.host)
    parameters = kfp_server.runs[1]["runtime_config"]["parameters"]
    assert (parameters["release"], parameters["pod_template"]) == ("nasflow", "{}"), "the chart has a pod template"
