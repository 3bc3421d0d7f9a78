"""`submit` and `cancel` with a real S3 server and a stand-in for KFP's. tests/cluster/ has the rest."""

import json
import re
import shutil

import numpy as np
import pytest
import yaml

from nasflow import api
from nasflow.records.outputs import Preview, Submitted
from nasflow.search.controller import Controller
from nasflow.search.journal.journal import Journal
from nasflow.search.manifest import read_manifest
from nasflow.searches.parameters import round_pipeline
from nasflow.store import open_store
from tests.helpers import checked, idx_bytes, make_spec, nasflow, nasflow_json


@pytest.fixture
def submit(kfp_server, bucket):
    def run(*arguments, code=0, spec="demo"):
        where = ["--host", kfp_server.host, "--store", bucket, "--image", "registry/nasflow:1"]
        return nasflow("submit", spec, *where, *arguments, code=code)

    return run


def pipeline_of(run):
    return run["pipeline_spec"]["pipeline_spec"]["pipelineInfo"]["name"].removeprefix("nasflow-")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*have no effect in the current local runner")
def test_local_data_is_uploaded_and_the_submitted_run_finishes_without_it(
    submit, kfp_server, bucket, run_pipeline, tmp_path
):
    (data := tmp_path / "data").mkdir()
    (data / "train-images-idx3-ubyte").write_bytes(idx_bytes(np.random.default_rng(0).integers(256, size=(60, 8, 8))))
    (data / "train-labels-idx1-ubyte").write_bytes(idx_bytes([0, 1] * 30))
    (spec := tmp_path / "spec.yaml").write_text("{name: mine, data: {source: data}, budget: {children: 1}}")
    printed = submit("--set=strategies=[random]", "--gpus=0", spec=spec).stdout
    shutil.rmtree(data)
    assert f"{kfp_server.host}/#/runs/details/0" in printed
    assert f"nasflow status {bucket}/mine" in printed
    assert nasflow_json("status", f"{bucket}/mine")["waiting"] == ["the controller has not started yet"]

    (run,) = kfp_server.runs
    parameters = run["runtime_config"]["parameters"]
    assert (pipeline_of(run), parameters["image"], parameters["gpus"]) == ("random", "registry/nasflow:1", "0")
    assert parameters["gpu_resource"] == "", "so that the children do not name it"
    run_pipeline("random", **parameters)
    assert nasflow_json("status", f"{bucket}/mine", "--wait")["state"] == "finished"


@pytest.mark.parametrize(
    ("change", "pipeline"),
    [("budget.children=40", "all"), ("budget.children=100", "async"), ("budget.mode=async", "async")],
)
def test_a_search_too_large_for_one_workflow_gets_the_asynchronous_pipeline(submit, kfp_server, change, pipeline):
    assert ("asynchronous" in submit("--set=budget.parallel=8", "--set", change).stderr) == (pipeline == "async")
    assert pipeline_of(kfp_server.runs[0]) == pipeline
    assert '"enableCache"' not in json.dumps(kfp_server.runs)


@pytest.mark.parametrize(
    ("strategies", "pipeline"),
    [
        (["surrogate"], "surrogate"),
        (["surrogate", {"kind": "surrogate", "name": "again"}], "surrogate"),
        (["evolution"], "all"),
        (["surrogate", "rl"], "all"),
    ],
)
def test_a_search_gets_the_pipeline_of_its_only_kind_if_there_is_one(strategies, pipeline):
    assert round_pipeline(make_spec(strategies=strategies)) == pipeline


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variable", "value", "header"),
    [
        ("KFP_TOKEN", "hunter2", ("Authorization", "Bearer hunter2")),
        ("KFP_COOKIE", "s=hunter2", ("Cookie", "s=hunter2")),
    ],
)
def test_multi_user_submission_and_cancelling(submit, kfp_server, bucket, monkeypatch, variable, value, header):
    kfp_server.credential, search = header, f"{bucket}/demo"
    assert "KFP_TOKEN or KFP_COOKIE" in submit("--namespace=team", code=2).stderr
    monkeypatch.setenv(variable, value)
    assert "give --namespace" in submit(code=2).stderr
    store = open_store(bucket)
    assert store.keys("") == []

    done = submit("--namespace=team", "--service-account=default-editor")
    assert (kfp_server.experiments[0]["namespace"], kfp_server.runs[0]["service_account"]) == ("team", "default-editor")
    written = done.stdout + done.stderr + json.dumps(kfp_server.runs) + str([store.get(key) for key in store.keys("")])
    assert "hunter2" not in written
    assert "not-a-real-secret" not in written
    assert "already running" in submit("--namespace=team", code=2).stderr

    assert f"repeat with --host {kfp_server.host}" in nasflow("cancel", search, code=1).stderr
    nasflow("cancel", search, "--host", kfp_server.host)
    assert (kfp_server.runs[0]["state"], nasflow_json("status", search)["state"]) == ("CANCELED", "cancelled")
    submit("--namespace=team")
    assert (len(kfp_server.experiments), len(kfp_server.runs)) == (1, 2)


def test_waiting_ends_when_the_run_does(submit, kfp_server, monkeypatch):
    answer = kfp_server.answer
    monkeypatch.setattr(kfp_server, "answer", lambda *request: answer(*request) | {"state": "CANCELED"})
    assert "the pipeline's run ended as CANCELED" in submit("--wait", code=1).stderr


@pytest.mark.slow
def test_a_run_that_was_cancelled_before_it_began_stays_cancelled(submit, kfp_server, bucket, tmp_path):
    submit()
    nasflow("cancel", f"{bucket}/demo")
    spec, outputs = kfp_server.runs[0]["runtime_config"]["parameters"]["spec"], [tmp_path / name for name in "abc"]
    assert "was cancelled" in nasflow("container", "prepare", spec, bucket, "any", *outputs, code=1).stderr
    assert nasflow_json("status", f"{bucket}/demo")["state"] == "cancelled"
    nasflow("container", "prepare", f"{bucket}/demo", bucket, "any", *outputs)
    assert nasflow_json("status", f"{bucket}/demo")["state"] == "running"


@pytest.mark.slow
def test_a_failed_search_is_submitted_again_while_its_run_winds_down(submit, kfp_server, bucket):
    submit()
    store = open_store(f"{bucket}/demo")
    Controller(read_manifest(store), Journal(store)).give_up("no child can run")
    submit()
    assert [run["state"] for run in kfp_server.runs] == ["PENDING"] * 2


@pytest.mark.parametrize("resources", ["null", "{limits: null}", "{requests: null, limits: {cpu: null}}"])
def test_a_null_in_a_pod_template_leaves_the_pipelines_defaults(submit, kfp_server, tmp_path, resources):
    (template := tmp_path / "pod.yaml").write_text(f"spec: {{containers: [{{name: nasflow, resources: {resources}}}]}}")
    submit("--pod-template", template)
    assert not kfp_server.runs[0]["runtime_config"]["parameters"].keys() & {"gpus", "cpu", "memory"}


@pytest.mark.slow
def test_a_dry_run_prints_the_request_with_no_secret_and_creates_nothing(submit, kfp_server, bucket, tmp_path):
    (template := tmp_path / "pod.yaml").write_text(
        "spec: {containers: [{name: nasflow, env: [{name: A, value: hunter2}]}]}"
    )
    done = submit("--dry-run", "--pod-template", template, "--token=hunter2")
    assert yaml.safe_load(done.stdout)["run"]["pipeline"] == "nasflow-async"
    assert ("(hidden)" in done.stdout, re.search("hunter2|not-a-real-secret", done.stdout + done.stderr)) == (
        True,
        None,
    )
    planned = json.loads(submit("--dry-run", "--json").stdout)
    assert (kfp_server.experiments, kfp_server.runs, open_store(bucket).keys("")) == ([], [], [])

    submit()
    (run,) = kfp_server.runs
    sent = run["runtime_config"]["parameters"] | {"spec": f"{bucket}/demo@000001-00000000"}
    assert (planned["run"]["pipeline"], planned["run"]["parameters"]) == (f"nasflow-{pipeline_of(run)}", sent)


def test_a_refused_upload_says_why(kfp_server):
    kfp_server.refuses_uploads = True
    assert "unknown template format" in nasflow("container", "upload", kfp_server.host, code=2).stderr


def test_a_refused_run_is_not_left_running(submit, kfp_server, bucket):
    kfp_server.refuses_runs = True
    assert "no runs today" in submit(code=2).stderr
    assert nasflow_json("status", f"{bucket}/demo")["state"] == "cancelled"


def test_a_host_that_is_not_the_api(submit, kfp_server, closed_port):
    assert "may lack /pipeline" in submit("--host", kfp_server.host.removesuffix("/pipeline"), code=2).stderr
    assert "check --host" in submit("--host", f"http://127.0.0.1:{closed_port}", code=2).stderr


def test_the_hook_uploads_each_pipeline_once(kfp_server, tmp_path):
    kfp_server.credential = ("Authorization", "Bearer hunter2")
    (tmp_path / "token").write_text("hunter2\n")
    for _ in range(2):
        nasflow("container", "upload", kfp_server.host, "--namespace=team", f"--token=@{tmp_path / 'token'}")
    names = [f"nasflow-{name}" for name in ("all", "async", "ga", "random", "rl", "surrogate")]
    assert [(each["name"], each["namespace"]) for each in kfp_server.pipelines] == [(name, "team") for name in names]
    assert len(kfp_server.versions) == 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["submit", "demo"], "give either --host"),
        (["submit", "demo", "--engine=kubernetes"], "there is no kubeconfig"),
        (["submit", "demo", "--engine=kubernetes", "--store=runs"], "pods cannot reach"),
        (["submit", "demo", "--host=http://me:hunter2@127.0.0.1"], "with no password in it"),
        (["submit", "demo", "--host=http://127.0.0.1"], "With no chart, give --store and --image"),
        (["status", "k8s://team/nasflow/demo", "--kubeconfig=junk"], "junk is not a kubeconfig"),
        (["run", "demo", "--set=data.source=pvc://photos/set"], "only `nasflow submit` can read"),
        (["submit", "demo", "--engine=kubernetes", "--store=k8s://team"], "write k8s://NAMESPACE/RELEASE"),
        (["cancel", "runs/nothing"], "there is no search"),
    ],
)
def test_bad_input(tmp_path, arguments, message):
    (tmp_path / "junk").write_text("users: [{token: hunter2")
    refused = nasflow(*arguments, code=2, cwd=tmp_path).stderr
    assert (message in refused, refused.count("\n"), "hunter2" in refused) == (True, 1, False), refused


def test_python_previews_submits_and_cancels(kfp_server, bucket):
    where = {"host": kfp_server.host, "store": bucket, "image": "registry/nasflow:1", "changes": {"name": "mine"}}
    assert checked(api.submit("demo", dry_run=True, **where), Preview)["run"]["pipeline"] == "nasflow-all"
    assert kfp_server.runs == []
    submitted = checked(api.submit("demo", **where), Submitted)
    assert submitted == {"search": f"{bucket}/mine", "page": f"{kfp_server.host}/#/runs/details/0", "job": None}
    search = api.Search(submitted["search"])
    search.cancel(host=kfp_server.host)
    assert (kfp_server.runs[0]["state"], search.wait()["state"]) == ("CANCELED", "cancelled")
