"""Against the live KFP backend that NASFLOW_TEST_KFP_HOST names, as `make kind KFP=1` installs it."""

import os
from collections import Counter
from pathlib import Path

import pytest
import yaml

from nasflow.engines.kubeflow.client import Kfp
from nasflow.errors import NasflowError
from tests import helpers
from tests.cluster.kubeflow import of_search, task_container, unique
from tests.cluster.namespace import CHILDREN, ENDLESS, GPU, WRONG_IMAGE, until

CIFAR_RECORD_BYTES = 3073
ASYNC = {"budget": {"children": 2, "mode": "async"}}
THREE_STRATEGIES = {
    "strategies": [{"kind": "rl", "batch": 2}, {"kind": "ga", "population": 2}, "random"],
    "budget": {"children": 2, "parallel": 6},
    "training": {"epochs": 1},
    "grid": {"lr": [0.02, 0.04]},
    "final": {"epochs": 3},
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A tenth of CIFAR-10's first batch and of its test set, or the digits where there is no real data."""
    if not (data := os.environ.get("NASFLOW_TEST_DATA")):
        return "digits"
    folder = tmp_path_factory.mktemp("cifar")
    for name in ("data_batch_1.bin", "test_batch.bin"):
        (folder / name).write_bytes(Path(data, "cifar-10-batches-bin", name).read_bytes()[: 1000 * CIFAR_RECORD_BYTES])
    return str(folder)


def assert_three_strategies_on_gpus(kubeflow, name, children):
    trials = kubeflow.json("trials", name)
    assert Counter(trial["strategy"] for trial in trials) == {"rl": 2, "ga": 2, "random": 2, "grid": 2, "final": 1}
    assert trials[-1]["test"] > 0.12
    assert [child["resources"]["requests"][GPU] for child in children] == ["1"] * sum(
        trial["reuses"] is None for trial in trials
    )


def test_the_hook_has_uploaded_each_pipeline_once(kubeflow):
    def versions():
        listed = kubeflow.api("pipelines?page_size=100")["pipelines"]
        ours = {each["name"]: each["pipeline_id"] for each in listed if each["name"].startswith("nasflow-")}
        return {name: kubeflow.api(f"pipelines/{id}/versions")["total_size"] for name, id in ours.items()}

    before = versions()
    assert before.keys() == {f"nasflow-{name}" for name in ("all", "async", "ga", "random", "rl", "surrogate")}
    kubeflow.run("helm", "upgrade", "nasflow", helpers.ROOT / "charts/nasflow", "--reuse-values", "--wait")
    assert versions() == before


def test_a_refused_upload_says_why(kubeflow, tmp_path):
    text = (helpers.ROOT / "pipelines/compiled/all.yaml").read_text()
    (tmp_path / "later.yaml").write_text(text.replace("backoffFactor: 1.0", "policy: NO_SUCH_POLICY"))
    with pytest.raises(NasflowError, match="unknown template format"):
        Kfp(kubeflow.host).upload(unique("refused"), tmp_path / "later.yaml", None)


def test_a_search_in_rounds(kubeflow, source):
    name = unique("rounds")
    run = kubeflow.start(name, data={"source": source}, **THREE_STRATEGIES)
    kubeflow.assert_green_with_artifacts(run, name)
    assert_three_strategies_on_gpus(kubeflow, name, map(task_container, kubeflow.tasks(run, "train")))


def test_an_asynchronous_search(kubeflow, source):
    name, keys = unique("async"), THREE_STRATEGIES | ASYNC
    with kubeflow.recording("pods", CHILDREN) as events:
        run = kubeflow.start(name, data={"source": source}, **keys)
        kubeflow.assert_green_with_artifacts(run, name)
    pods = [event["object"] for event in events if event["type"] == "ADDED"]
    ours = [pod["spec"]["containers"][0] for pod in of_search(name, pods)]
    assert_three_strategies_on_gpus(kubeflow, name, ours)


def test_a_search_from_kfps_own_command_and_its_second_run_is_not_cached(kubeflow, source):
    name = unique("all")
    if source != "digits":
        helpers.stored(kubeflow.address("cifar"), {path.name: path.read_bytes() for path in Path(source).iterdir()})
        source = "s3://nasflow/runs/cifar"
    # On one line, as the UI needs it.
    spec = {"name": name, "data": {"source": source}, **THREE_STRATEGIES}
    spec = yaml.safe_dump(spec, default_flow_style=True, width=10_000).strip()
    run = kubeflow.start_with_kfp("all", spec)
    kubeflow.assert_green_with_artifacts(run, name)
    assert_three_strategies_on_gpus(kubeflow, name, map(task_container, kubeflow.tasks(run, "train")))

    again = kubeflow.start_with_kfp("all", spec)
    kubeflow.assert_green_with_artifacts(again, name)
    assert [len(kubeflow.tasks(again, command)) for command in ("prepare", "train", "finish")] == [1, 0, 2]


def test_a_deleted_child_and_a_killed_one(kubeflow):
    name = unique("children")
    run = kubeflow.start(name, training={"epochs": 20})
    kubeflow.kubectl("delete", "pod", kubeflow.await_task(run, "train"))
    kubeflow.kill(kubeflow.await_task(run, "train"))
    kubeflow.assert_green_with_artifacts(run, name)
    assert kubeflow.tasks(run, "train", "Failed")


def test_a_deleted_drive_pod_and_a_killed_one(kubeflow):
    name = unique("drive")
    run = kubeflow.start(name, training={"epochs": 40}, **ASYNC)
    until(lambda: of_search(name, kubeflow.running(CHILDREN)), 600, pause=2)
    kubeflow.kubectl("delete", "pod", kubeflow.await_task(run, "drive"))
    kubeflow.kill(kubeflow.await_task(run, "drive"))
    kubeflow.assert_green_with_artifacts(run, name)
    assert kubeflow.tasks(run, "drive", "Failed")


def assert_no_pod_runs(kubeflow, run):
    def active():
        pods = kubeflow.get("pods", f"pipeline/runid={run}")
        return [pod["metadata"]["name"] for pod in pods if pod["status"]["phase"] not in ("Succeeded", "Failed")]

    # Argo still starts KFP's driver for each remaining task, and ends the run without waiting for the last of them.
    assert [name for name in active() if "-driver-" not in name] == []
    until(lambda: not active(), 60, pause=2)


def test_a_wrong_image_in_rounds_is_named_and_leaves_no_pod(kubeflow):
    name = unique("image")
    refused = kubeflow.submit(name, "--image", WRONG_IMAGE, code=2).stderr
    assert f"cannot start: the image {WRONG_IMAGE} cannot be pulled" in refused
    assert kubeflow.json("status", name)["state"] == "cancelled"
    run = refused.partition("/runs/details/")[2].split()[0]
    assert kubeflow.outcome(run) != "SUCCEEDED"
    assert_no_pod_runs(kubeflow, run)


def test_a_wrong_image_for_jobs_is_named_and_the_run_is_red(kubeflow):
    name = unique("image")
    run = kubeflow.start(name, "--image", WRONG_IMAGE, **ASYNC)
    failed = kubeflow.nasflow("status", kubeflow.address(name), "--wait", code=1).stderr
    assert f"error: no child can run: the image {WRONG_IMAGE} cannot be pulled" in failed
    assert kubeflow.outcome(run) == "FAILED"


@pytest.mark.parametrize("mode", ["rounds", "async"])
def test_cancel_frees_every_pod(kubeflow, mode):
    name = unique("cancel")
    run = kubeflow.start(name, budget={"children": 4, "parallel": 3, "mode": mode}, **ENDLESS)
    until(lambda: of_search(name, kubeflow.running(CHILDREN)) or kubeflow.tasks(run, "train", "Running"), 600, pause=2)
    kubeflow.nasflow("cancel", kubeflow.address(name), "--host", kubeflow.host)
    assert of_search(name, kubeflow.get("jobs,pods", "nasflow/search")) == []
    ours = kubeflow.tasks(run, "train") + kubeflow.tasks(run, "drive")
    # `drive` exits 0 if it sees the cancellation before KFP stops it.
    assert ours and {pod["status"]["phase"] for pod in ours} <= {"Failed", "Succeeded"}
    assert kubeflow.outcome(run) != "SUCCEEDED"
    assert_no_pod_runs(kubeflow, run)
    assert kubeflow.json("status", name)["state"] == "cancelled"


def test_terminating_a_run_stops_its_children_and_is_not_green(kubeflow):
    run = kubeflow.start(unique("terminated"), "--gpus=0", **ENDLESS)
    kubeflow.await_task(run, "train")
    assert GPU not in task_container(kubeflow.tasks(run, "train")[0])["resources"]["limits"]
    kubeflow.api(f"runs/{run}:terminate", "POST")
    assert kubeflow.outcome(run) != "SUCCEEDED"
    assert_no_pod_runs(kubeflow, run)
