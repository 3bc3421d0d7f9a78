"""Each ends in a finished search or a clear message, with every trial counted once and no Job left."""

import json
import random
import re
import time
from collections import Counter

import pytest

from nasflow.store import open_store
from tests import helpers
from tests.cluster.namespace import CHILDREN, CONTROLLERS, ENDLESS, IMAGE, WRONG_IMAGE, until


@pytest.fixture
def assert_counted_once(cluster, monkeypatch):
    def check(name, trials):
        monkeypatch.setenv("KUBECONFIG", str(cluster.user))
        helpers.assert_counted_once(open_store(cluster.address(name)), trials)
        cluster.assert_nothing_is_left()

    return check


def name_of(pod):
    return pod["metadata"]["name"]


@pytest.mark.ci
def test_deleted_pods_of_a_child_and_of_the_controller_under_kfps_account(cluster, assert_counted_once):
    with cluster.recording("jobs", CHILDREN) as jobs:
        cluster.submit("deleted", "--service-account=pipeline-runner", budget={"children": 3, "parallel": 2})
        cluster.kubectl("delete", "pod", name_of(until(lambda: cluster.running(CHILDREN))[0]))
        until(lambda: "is tried again" in cluster.kubectl("logs", "--selector", CONTROLLERS))
        until(lambda: cluster.running(CHILDREN))
        (controller,) = cluster.running(CONTROLLERS)
        assert controller["spec"]["serviceAccountName"] == "pipeline-runner"
        cluster.kubectl("delete", "pod", name_of(controller))
        assert cluster.json("status", "deleted", "--wait")["trials"]["succeeded"] == 5
    assert sum(event["type"] == "ADDED" for event in jobs) == 5, "3 children, 1 retry and the final: none begun anew"
    assert_counted_once("deleted", 5)


def test_a_random_pod_is_deleted_every_20_seconds(cluster, assert_counted_once):
    name, rng, deleted = "Größe_OF a " + "Long" * 40, random.Random(0), Counter()
    cluster.submit(name, budget={"children": 4, "parallel": 2}, training={"epochs": 30}, final={"epochs": 30})
    child = name_of(until(lambda: cluster.running(CHILDREN))[0])
    mounts = cluster.kubectl("exec", child, "--", "cat", "/proc/mounts")
    assert re.search(r"^\S+ / \S+ ro,", mounts, re.M)
    room = cluster.kubectl(
        "exec", child, "--", "python", "-c", "import shutil; print(shutil.disk_usage('/dev/shm')[0])"
    )
    assert int(room) > 2**28
    due = time.monotonic()
    while cluster.get("jobs", CONTROLLERS):
        assert deleted.total() < 40
        if time.monotonic() > due and (pods := cluster.running("")):
            due, pod = due + 20, rng.choice(pods)
            cluster.kubectl("delete", "pod", name_of(pod), "--wait=false", "--ignore-not-found")
            deleted[pod["metadata"]["labels"]["app.kubernetes.io/component"]] += 1
        time.sleep(1)
    print(f"deleted {dict(deleted)}")
    cluster.kubectl("rollout", "status", "statefulset/nasflow-s3")
    assert cluster.json("status", name, "--wait")["trials"]["succeeded"] == 6
    assert deleted.total() >= 4
    assert_counted_once(name, 6)


def test_a_deleted_job_and_a_deleted_store(cluster, assert_counted_once):
    cluster.submit("store")
    pod = until(lambda: cluster.running(CHILDREN))[0]
    cluster.kubectl("delete", "job", pod["metadata"]["labels"]["job-name"])
    cluster.kubectl("delete", "pod", "--selector=app.kubernetes.io/component=store")
    cluster.kubectl("rollout", "status", "statefulset/nasflow-s3")
    assert cluster.json("status", "store", "--wait")["trials"]["succeeded"] == 4
    assert_counted_once("store", 4)


def test_a_child_that_runs_out_of_memory_fails_alone(cluster, assert_counted_once):
    space = {"kind": "macro", "depth": 1, "filter_sizes": [1], "filters": [4, 4096]}
    cluster.submit("memory", "--wait", space=space, training={"epochs": 1, "batch_size": 1024}, seed=0)
    trials = cluster.json("trials", "memory")
    errors = {trial["genotype"]: trial["error"] for trial in trials[:2]}
    assert (errors["1x1x4"], errors["1x1x4096"][:34]) == (None, "lost 2 times: it ran out of memory")
    assert trials[-1]["genotype"] == "1x1x4"
    assert_counted_once("memory", 4)


@pytest.mark.ci
def test_a_wrong_image_stops_the_search_and_the_right_one_resumes_it(cluster, assert_counted_once):
    failed = cluster.submit("image", "--image", WRONG_IMAGE, "--wait", code=1).stderr
    assert f"waiting: the image {WRONG_IMAGE} cannot be pulled" in failed
    assert f"error: no child can run: the image {WRONG_IMAGE} cannot be pulled" in failed
    assert {trial["state"] for trial in cluster.json("trials", "image")} == {"pending"}
    cluster.assert_nothing_is_left()
    assert json.loads(cluster.submit("image", "--wait", "--json").stdout)["trials"]["succeeded"] == 4
    assert_counted_once("image", 4)


def test_a_wrong_image_for_the_controller(cluster):
    cluster.install("--set=image.controllerTag=absent", "--set=image.pullPolicy=Never")
    try:
        refused = cluster.submit("controller", code=2).stderr
    finally:
        cluster.install()
    assert f"cannot start: the image {IMAGE.rpartition(':')[0]}:absent cannot be pulled" in refused
    assert cluster.json("status", "controller")["state"] == "cancelled"
    cluster.assert_nothing_is_left()


@pytest.mark.parametrize(
    ("template", "code", "message"),
    [
        ("spec: {priorityClas: low}", 2, 'unknown field "spec.template.spec.priorityClas"'),
        ("spec: {activeDeadlineSeconds: '60'}", 2, "must be a whole number"),
        ("spec: {hostPID: true}", 1, "violates PodSecurity"),
        ("spec: {containers: [{name: nasflow, env: [{name: AWS_SECRET_ACCESS_KEY, value: x}]}]}", 1, "SignatureDoes"),
    ],
)
def test_a_pod_template_that_no_child_can_run_with(cluster, template, code, message):
    (cluster.folder / "template.yaml").write_text(template)
    done = cluster.submit("template", "--wait", "--pod-template", cluster.folder / "template.yaml", code=code)
    assert message in done.stderr.splitlines()[-1]
    assert code == 2 or cluster.json("status", "template")["trials"]["failed"] == 0
    cluster.assert_nothing_is_left()


def test_a_child_that_passes_its_deadline(cluster):
    (cluster.folder / "template.yaml").write_text("spec: {activeDeadlineSeconds: 5}")
    done = cluster.submit("late", "--wait", "--pod-template", cluster.folder / "template.yaml", code=1, **ENDLESS)
    assert "every child failed, most often with: it passed its deadline of 5 s" in done.stderr
    cluster.assert_nothing_is_left()


@pytest.mark.parametrize(
    "quota", [pytest.param("requests.nvidia.com/gpu=1", marks=pytest.mark.ci), "count/jobs.batch=2"]
)
def test_status_names_a_quota_and_cancel_frees_every_gpu(cluster, quota):
    cluster.kubectl("create", "quota", "tight", f"--hard={quota}")
    until(lambda: cluster.get("resourcequotas")[0]["status"].get("used"))
    cluster.submit("quota", **ENDLESS)
    until(lambda: "waiting: quota: exceeded quota: tight" in cluster.nasflow("status", cluster.address("quota")).stdout)
    assert len(until(lambda: cluster.running(CHILDREN))) == 1
    cluster.nasflow("cancel", cluster.address("quota"))
    assert cluster.get("jobs,pods", "nasflow/search") == []
    assert cluster.json("status", "quota")["state"] == "cancelled"


def test_children_end_themselves_when_the_controller_is_long_gone(cluster):
    cluster.install("--set=jobs.orphanedSeconds=20")
    try:
        cluster.submit("orphans", **ENDLESS)
        until(lambda: len(cluster.running(CHILDREN)) == 2)
    finally:
        cluster.install()
    cluster.kubectl("delete", "job", "--selector", CONTROLLERS)
    status = cluster.json("status", "orphans")
    assert (status["state"], status["error"]) == ("interrupted", "the controller's Job is gone")
    until(lambda: not cluster.running(CHILDREN), 60)
    assert cluster.kubectl("logs", "--selector", CHILDREN).count("controller has been silent") == 2


def test_the_controller_rides_out_a_spell_of_refusals(cluster, assert_counted_once):
    cluster.submit("refused", budget={"children": 3, "parallel": 2})
    until(lambda: cluster.running(CHILDREN))
    cluster.kubectl("delete", "rolebinding", "nasflow-controller")
    try:
        until(lambda: "forbidden" in cluster.kubectl("logs", "--selector", CONTROLLERS))
    finally:
        cluster.install()
    assert cluster.json("status", "refused", "--wait")["trials"]["succeeded"] == 5
    assert_counted_once("refused", 5)
