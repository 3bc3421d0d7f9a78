"""Against a live KFP backend in the namespace `kubeflow`, as `make kind KFP=1` installs it."""

import json
import os

import pytest

from tests.cluster.namespace import Namespace


@pytest.fixture(scope="module")
def kubeflow(kubeconfig, gpus, tmp_path_factory):
    if not (host := os.environ.get("NASFLOW_TEST_KFP_HOST")):
        pytest.skip("NO KFP BACKEND IS TESTED: run `make kind KFP=1`")
    namespace = Namespace(kubeconfig, "kubeflow", tmp_path_factory.mktemp("kubeflow"))
    namespace.user = kubeconfig
    # With no pod template, or `submit` would never choose rounds.
    namespace.install("--set=kfp.upload.enabled=true,worker.cpu=0.5", "--set-json=worker.podTemplate={}")
    yield namespace, host
    namespace.run("helm", "uninstall", "nasflow")


@pytest.mark.parametrize("mode", ["rounds", "async"])
def test_a_submitted_run_finishes(kubeflow, mode):
    namespace, host = kubeflow
    arguments = ["--host", host, "--namespace", "kubeflow", "--wait", "--json"]
    done = namespace.submit(f"{mode}-{os.getpid()}", *arguments, budget={"children": 2, "mode": mode})
    assert json.loads(done.stdout)["state"] == "finished"
    assert ("asynchronous pipeline" in done.stderr) == (mode == "async")
