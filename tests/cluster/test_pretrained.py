"""The pretrained space as Jobs. Only the submitter has the weights, so pods must get them from the store."""

import pytest

from tests.backbones import backbone_folder, photo_folder


@pytest.mark.quick
def test_pods_probe_and_fine_tune_with_the_stored_weights(cluster, tmp_path):
    space = {"backbones": [backbone_folder(tmp_path, "resnet")], "sizes": [48], "shortlist": 1}
    data, training = {"source": photo_folder(tmp_path / "photos")}, {"batch_size": 16, "epochs": 1}
    cluster.submit("pretrained", data=data, space=space, strategies=["surrogate"], training=training)
    status = cluster.json("status", "pretrained", "--wait")
    assert min(status["winner"]["test"], status["stock"]["test"]) > 0.5
    stages = [trial["stage"] for trial in cluster.json("trials", "pretrained") if trial["state"] == "succeeded"]
    assert stages[:9] == ["search"] * 3 + ["shortlist"] * 4 + ["final"] * 2
