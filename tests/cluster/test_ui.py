"""`nasflow ui` on a search of Jobs: as the chart's Deployment, and on a laptop through a k8s:// address."""

import re
import subprocess
from contextlib import contextmanager

import urllib3

from tests.cluster.namespace import ENDLESS, until
from tests.helpers import COMMAND


@contextmanager
def listening(*command):
    """Runs a command whose first line names a port on loopback, and yields a function that gets pages from it."""
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        try:
            address = re.search(r"127\.0\.0\.1:\d+", process.stdout.readline())[0]
            yield lambda path, **headers: urllib3.request(
                "GET", f"http://{address}/{path}", headers=headers, timeout=60
            )
        finally:
            process.terminate()


def assert_follows_the_search(get):
    assert b'data-key="watched"' in get("").data
    until(lambda: b"In training: loss" in get("search?name=watched").data)
    until(lambda: b"epoch 1: loss" in get("trial?search=watched&id=0").data)


def test_the_ui_shows_the_curves_of_children_in_pods(cluster):
    cluster.install("--set=ui.enabled=true")
    try:
        cluster.submit("watched", **ENDLESS)
        kubectl = ["kubectl", "--kubeconfig", cluster.user, "--namespace", cluster.name]
        with listening(*kubectl, "port-forward", "--address=127.0.0.1", "service/nasflow-ui", ":8765") as get:
            assert_follows_the_search(get)
            assert get("page.js").status == 200, "Vega is bundled on a read-only root"
            assert get("", Host=f"nasflow-ui.{cluster.name}.svc:8765").status == 200
            assert get("", Host="elsewhere.invalid").status == 403
        store = f"k8s://{cluster.name}/nasflow"
        with listening(*COMMAND, "ui", store, "--port=0", "--kubeconfig", cluster.user) as get:
            assert_follows_the_search(get)
        (pod,) = cluster.running("app.kubernetes.io/component=ui")
        assert pod["status"]["containerStatuses"][0]["restartCount"] == 0
        assert [volume["name"] for volume in pod["spec"]["volumes"]] == ["tmp"], "it has no token"
        cluster.nasflow("cancel", cluster.address("watched"))
    finally:
        cluster.install("--set=ui.enabled=false")
