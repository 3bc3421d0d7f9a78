"""The user's own commands and networks as Jobs."""

import json
import os
import signal

import psutil
import pytest

from tests.cluster.namespace import CHILDREN, CONTROLLERS, GPU, until
from tests.custom.scripts import command_keys
from tests.helpers import ROOT, nasflow, nasflow_json


def submit(cluster, spec, *arguments):
    return cluster.nasflow("submit", spec, "--engine=kubernetes", *arguments)


def log_of(cluster, pod):
    return cluster.kubectl("logs", pod["metadata"]["name"], check=False)


def kill_process_of(pod):
    """Sends SIGKILL from the node, which must be this machine, since a container's first process ignores its own."""
    arguments = pod["spec"]["containers"][0]["args"]
    (process,) = (each for each in psutil.process_iter(["cmdline"]) if (each.info["cmdline"] or [])[3:] == arguments)
    os.kill(process.pid, signal.SIGKILL)


def test_a_pytorch_script_survives_a_deleted_pod_and_a_killed_controller(cluster, tmp_path, monkeypatch):
    changes = ["training.epochs=300", "budget={children: 4, mode: rounds}", "early_stopping=false"]
    spec, assignments = ROOT / "examples/pytorch/search.yaml", [f"--set={change}" for change in changes]
    submit(cluster, spec, *assignments)
    pod = until(lambda: next((pod for pod in cluster.running(CHILDREN) if "epoch 5:" in log_of(cluster, pod)), None))
    cluster.kubectl("delete", "pod", pod["metadata"]["name"])
    until(lambda: any("resuming after epoch" in log_of(cluster, pod) for pod in cluster.running(CHILDREN)))
    (controller,) = cluster.running(CONTROLLERS)
    kill_process_of(controller)
    until(lambda: [pod for pod in cluster.running(CONTROLLERS) if pod["metadata"] != controller["metadata"]])
    assert cluster.json("status", "pytorch", "--wait")["trials"]["succeeded"] == 4
    cluster.assert_nothing_is_left()

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    nasflow("run", spec, *assignments, "--store", tmp_path)
    for there, here in zip(
        cluster.json("trials", "pytorch"), nasflow_json("trials", tmp_path / "pytorch"), strict=True
    ):
        assert (there["choices"], len(there["curve"])) == (here["choices"], 300)
        assert there["score"] == pytest.approx(here["score"], rel=1e-3)


@pytest.mark.ci
def test_a_scikit_learn_script_is_shipped_and_its_model_comes_back(cluster, tmp_path):
    submit(cluster, ROOT / "examples/sklearn/search.yaml", "--set=budget.children=2", "--wait")
    cluster.nasflow("export", cluster.address("sklearn"), tmp_path / "model")
    assert (tmp_path / "model/model.joblib").stat().st_size > 1000
    cluster.assert_nothing_is_left()


def test_torchrun_gets_a_pod_with_two_gpus(cluster, tmp_path):
    body = """
import torch, torch.distributed as distributed
distributed.init_process_group("gloo")
distributed.all_reduce(total := torch.ones(1))
if distributed.get_rank() == 0:
    report(loss=total.item())
distributed.destroy_process_group()
"""
    space = {"command": ["torchrun", "--standalone", "--nproc-per-node=2", "train.py", "{x}"], "gpus": 2}
    (tmp_path / "spec.yaml").write_text(json.dumps(command_keys(tmp_path, body, space=space, name="torchrun")))
    with cluster.recording("pods", CHILDREN) as pods:
        status = json.loads(submit(cluster, tmp_path / "spec.yaml", "--wait", "--json").stdout)
    assert status["winner"]["validation"] == 2
    assert pods[0]["object"]["spec"]["containers"][0]["resources"]["limits"][GPU] == "2"


def test_a_users_network_is_trained_within_its_limit_and_exported(cluster, tmp_path):
    changes = ["budget.children=2", "training.epochs=1", "limits.params=3000"]
    submit(cluster, ROOT / "examples/network/search.yaml", "--wait", *(f"--set={change}" for change in changes))
    cluster.nasflow("export", cluster.address("network"), tmp_path / "model")
    assert json.loads((tmp_path / "model/model.json").read_text())["params"] <= 3000
    cluster.assert_nothing_is_left()
