"""These tests run only on the cluster that NASFLOW_TEST_KUBECONFIG names, never on the current context."""

import json
import os
import uuid

import pytest

from tests.cluster.kubeflow import Kubeflow
from tests.cluster.namespace import GPU, IMAGE, Namespace, is_spare


@pytest.fixture(scope="session")
def kubeconfig():
    if not (path := os.environ.get("NASFLOW_TEST_KUBECONFIG")):
        pytest.skip("NO CLUSTER IS TESTED: run `make kind`, or set NASFLOW_TEST_KUBECONFIG")
    assert IMAGE, "set NASFLOW_TEST_IMAGE to a nasflow image that the cluster has or can pull"
    return path


@pytest.fixture(scope="session")
def gpus(kubeconfig, tmp_path_factory):
    """How many the cluster has. One with none gets two stand-ins: the scheduler counts them, but no device exists."""
    admin = Namespace(kubeconfig, "default", tmp_path_factory.mktemp("admin"))
    nodes = [node for node in admin.get("nodes") if not is_spare(node)]
    if count := sum(int(node["status"]["capacity"].get(GPU, 0)) for node in nodes):
        yield count
        return
    patch = ["patch", "node", nodes[-1]["metadata"]["name"], "--subresource=status", "--type=merge", "--patch"]
    admin.kubectl(*patch, json.dumps({"status": {"capacity": {GPU: "2"}}}))
    yield 2
    admin.kubectl(*patch, json.dumps({"status": {"capacity": {GPU: None}, "allocatable": {GPU: None}}}))


@pytest.fixture(scope="session")
def installed(kubeconfig, gpus, tmp_path_factory):
    namespace = Namespace(kubeconfig, f"nasflow-test-{uuid.uuid4().hex[:6]}", tmp_path_factory.mktemp("namespace"))
    namespace.kubectl("create", "namespace", namespace.name)
    try:
        levels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
        namespace.kubectl("label", "namespace", namespace.name, *levels)
        namespace.kubectl("create", "serviceaccount", "pipeline-runner")
        namespace.install()
        namespace.add_user()
        yield namespace
    finally:
        namespace.kubectl("delete", "namespace", namespace.name, "--wait=false")


@pytest.fixture
def cluster(installed):
    yield installed
    print(installed.kubectl("get", "jobs,pods"))  # shown if the test fails
    print(installed.kubectl("logs", "--selector=nasflow/search", "--tail=30", "--prefix", check=False))
    installed.kubectl("delete", "jobs", "--all", "--cascade=foreground")
    installed.kubectl("delete", "pods", "--selector=app.kubernetes.io/component!=store")  # they count in a quota
    installed.kubectl("delete", "resourcequotas", "--all")


@pytest.fixture(scope="session")
def installed_beside_kfp(kubeconfig, gpus, tmp_path_factory):
    if not (host := os.environ.get("NASFLOW_TEST_KFP_HOST")):
        pytest.skip("NO KFP BACKEND IS TESTED: run `make kind KFP=1`, or set NASFLOW_TEST_KFP_HOST")
    kubeflow = Kubeflow(kubeconfig, tmp_path_factory.mktemp("kubeflow"), host)
    # With no pod template, or `submit` would never choose rounds.
    settings = "kfp.upload.enabled=true,worker.cpu=0.5,worker.memory=4Gi"
    kubeflow.install(f"--set={settings}", "--set-json=worker.podTemplate={}")
    kubeflow.add_user()
    yield kubeflow
    kubeflow.run("helm", "uninstall", "nasflow")
    kubeflow.kubectl("delete", "serviceaccount,rolebinding", "someone")


@pytest.fixture
def kubeflow(installed_beside_kfp, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(installed_beside_kfp.user))
    return installed_beside_kfp
