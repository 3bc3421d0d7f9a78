"""Tracking a search that runs as Jobs. No MLflow server runs in the cluster, so MLflow is always down here."""

import json

from nasflow.store import open_store
from nasflow.store.nested import store_inside
from tests.cluster.namespace import CONTROLLERS, until
from tests.helpers import stored
from tests.tracking.trackers import assert_in_tensorboard, tracked_command


def test_jobs_send_to_tensorboard_beside_the_search_and_a_finished_search_is_sent_too(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(cluster.user))
    store, search = open_store(f"k8s://{cluster.name}/nasflow"), cluster.address("tracked")

    def submit(**tracking):
        (spec := tmp_path / "spec.yaml").write_text(json.dumps(tracked_command(tmp_path, "tracked", **tracking)))
        return cluster.nasflow("submit", spec, "--engine=kubernetes")

    def assert_sent_to(folder):
        until(lambda: not cluster.get("jobs,pods", "nasflow/search"), 300)
        logs = store_inside(store, folder)
        files = {key: logs.get(key) for key in logs.keys("")}
        assert sum(key.endswith(".model") for key in files) == 1
        assert_in_tensorboard(stored(tmp_path / folder, files), search)

    def controller_log():
        return cluster.kubectl("logs", "--selector", CONTROLLERS, "--tail=-1", check=False)

    # The address is the pod's own loopback, where nothing listens.
    submit(mlflow="http://ann:hunter2@127.0.0.1:5000", tensorboard="tb")
    until(lambda: "cannot send to MLflow at http://127.0.0.1:5000: Connection refused" in controller_log())
    assert "hunter2" not in controller_log() + json.dumps(cluster.get("jobs"))
    assert cluster.json("status", "tracked", "--wait")["trials"]["succeeded"] == 2
    assert_sent_to("tb")

    submit(tensorboard="later")
    assert_sent_to("later")
    assert "tracked" in cluster.nasflow("list", store.location).stdout
    cluster.nasflow("delete", search, "--yes")
    assert store.keys("tracked") == []
