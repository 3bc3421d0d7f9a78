"""Photos, targets, commands, earlier models and tracking on the live KFP backend that NASFLOW_TEST_KFP_HOST names."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.cluster.kubeflow import of_search, unique
from tests.cluster.namespace import CHILDREN, until
from tests.helpers import make_spec, nasflow, nasflow_json, trained
from tests.mlflow_server import MlflowReader
from tests.targets.conftest import COLUMNS, SMALL, patch_table
from tests.tracking.trackers import assert_in_mlflow, tracked_command

LIMIT_MS = 3


@pytest.fixture
def flowers(tmp_path, monkeypatch):
    """The first photos of each class in each split."""
    if not (os.environ.get("NASFLOW_TEST_HUB") and (data := os.environ.get("NASFLOW_TEST_DATA"))):
        pytest.skip("NO REAL WEIGHTS ARE TESTED: set NASFLOW_TEST_HUB and NASFLOW_TEST_DATA")
    # The local cluster's network has no way out, so there the weights must be in the Hub's usual cache already.
    monkeypatch.delenv("HF_HUB_OFFLINE")
    monkeypatch.delenv("HF_HUB_CACHE")
    for folder in Path(data, "photos/flowers").glob("*/*/"):
        (target := tmp_path / "flowers" / folder.parent.name / folder.name).mkdir(parents=True)
        for photo in sorted(folder.iterdir())[:8]:
            shutil.copy(photo, target)
    return tmp_path / "flowers"


def test_the_default_photo_search_within_a_limit_loses_a_worker_and_its_controller(kubeflow, flowers):
    name = unique("photos")
    keys = [f"--set=name={name}", f"--set=limits.latency_ms={LIMIT_MS}", "--set=budget.mode=async", "--gpus=0"]
    run = kubeflow.start_from(flowers, *keys)
    worker = until(lambda: of_search(name, kubeflow.running(CHILDREN)), 600, pause=2)[0]
    kubeflow.kubectl("delete", "pod", worker["metadata"]["name"])
    kubeflow.kubectl("delete", "pod", kubeflow.await_task(run, "drive"))
    status = kubeflow.assert_green_with_artifacts(run, name)
    assert status["winner"]["latency_ms"] <= LIMIT_MS
    # A score on 40 photos varies by 15 points, so this asks only for twice the constant answer's.
    assert min(status["winner"]["test"], status["stock"]["test"]) > 2 * status["constant"]
    evaluated = nasflow_json("evaluate", kubeflow.folder / run / "model", flowers, "--split=test")
    assert evaluated["score"] == pytest.approx(status["winner"]["test"])


def test_several_labels_in_rounds_give_the_trials_of_the_local_engine(kubeflow, tmp_path):
    name, data = unique("labels"), {"source": patch_table(tmp_path), "label_column": COLUMNS["labels"]}
    keys = {"training": {"batch_size": 16, "lr": 0.02, "epochs": 1}, "final": {"epochs": 8}, "strategies": ["rl"]}
    run = kubeflow.start(name, data=data, space=SMALL, budget={"children": 4, "parallel": 2, "mode": "rounds"}, **keys)
    status = kubeflow.assert_green_with_artifacts(run, name)
    assert status["winner"]["test"] > status["constant"] and kubeflow.tasks(run, "train")

    nasflow("run", kubeflow.folder / "spec.yaml", "--store", tmp_path, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    for there, here in zip(kubeflow.json("trials", name), nasflow_json("trials", tmp_path / name), strict=True):
        assert (there["genotype"], there["stage"]) == (here["genotype"], here["stage"])
        assert there["score"] == pytest.approx(here["score"], abs=0.01)


def test_going_on_from_a_model(kubeflow, tmp_path):
    name, earlier = unique("from"), trained(tmp_path, make_spec(final={"epochs": 4}), "1", steps=3).ledger.results[0]
    # At this rate nothing is learnt, so only the earlier weights can give a good score.
    run = kubeflow.start(name, start_from=str(tmp_path), space={"kind": "genetic"}, training={"lr": 1e-9})
    assert kubeflow.assert_green_with_artifacts(run, name)["winner"]["test"] > earlier.test - 0.05 > 0.8


def test_a_command_is_tracked_in_mlflow(kubeflow, tmp_path):
    if not (uri := os.environ.get("NASFLOW_TEST_KFP_MLFLOW")):
        pytest.skip("NO MLFLOW IS TESTED ON KFP: set NASFLOW_TEST_KFP_MLFLOW to a server that pods can reach too")
    name = unique("command")
    (spec := tmp_path / "spec.yaml").write_text(json.dumps(tracked_command(tmp_path, name, mlflow=uri)))
    run = kubeflow.start_from(spec)
    assert kubeflow.outcome(run) == "SUCCEEDED"
    assert kubeflow.artifacts(run)["model/x.txt"] == b"1"
    parent, runs = assert_in_mlflow(mlflow := MlflowReader(uri), kubeflow.address(name))
    (winner,) = (each for each in runs if each["run_id"] == parent["tags"]["nasflow.winner_run"])
    assert mlflow.artifact(winner, "model/x.txt") == b"1"
