"""A node that vanishes with its pods. NASFLOW_TEST_STOP_NODE is a command that powers off the node tainted `spare`."""

import json
import os
import subprocess

import pytest

from nasflow.store import open_store
from tests.cluster.namespace import CHILDREN, CONTROLLERS, is_spare, until
from tests.helpers import assert_counted_once


def test_a_search_survives_the_loss_of_its_controllers_node(cluster, monkeypatch):
    if not (stop := os.environ.get("NASFLOW_TEST_STOP_NODE")):
        pytest.skip("NO SECOND NODE IS TESTED: run `make local-cluster NODES=2`")
    (spare,) = [node["metadata"]["name"] for node in cluster.get("nodes") if is_spare(node)]
    on_spare = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [spare]}]}
    preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": on_spare}]}
    placement = {"tolerations": [{"key": "spare", "operator": "Exists"}], "affinity": {"nodeAffinity": preferred}}
    cluster.install(f"--set-json=controller.podTemplate.spec={json.dumps(placement)}")
    try:
        cluster.submit("node", budget={"children": 4, "parallel": 2}, training={"epochs": 10})
    finally:
        cluster.install()
    until(lambda: cluster.json("status", "node")["trials"]["done"] and cluster.running(CHILDREN), 300)
    assert [pod["spec"]["nodeName"] for pod in cluster.running(CONTROLLERS)] == [spare]
    subprocess.run(stop, shell=True, check=True)
    try:
        # Sooner than the 5 minutes for which a pod tolerates a silent node by default.
        until(lambda: any(pod["spec"]["nodeName"] != spare for pod in cluster.running(CONTROLLERS)), 200)
        assert cluster.json("status", "node", "--wait")["trials"]["succeeded"] == 6
    finally:
        cluster.kubectl("delete", "node", spare)  # until then its pods stay, as Terminating
    monkeypatch.setenv("KUBECONFIG", str(cluster.user))
    assert_counted_once(open_store(cluster.address("node")), 6)
    until(lambda: not cluster.get("jobs,pods", "nasflow/search"))
