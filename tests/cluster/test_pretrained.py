"""The pretrained space as Jobs. Only the submitter has the weights, so pods must get them from the store."""

import pytest

from tests.backbones import backbone_folder, photo_folder
from tests.targets.conftest import COLUMNS, SMALL, patch_table


@pytest.mark.ci
def test_pods_probe_and_fine_tune_with_the_stored_weights(cluster, tmp_path):
    space = {"backbones": [backbone_folder(tmp_path, "resnet")], "sizes": [48], "shortlist": 1}
    data, training = {"source": photo_folder(tmp_path / "photos")}, {"batch_size": 16, "epochs": 1}
    cluster.submit("pretrained", data=data, space=space, strategies=["surrogate"], training=training)
    status = cluster.json("status", "pretrained", "--wait")
    assert min(status["winner"]["test"], status["stock"]["test"]) > 0.5
    stages = [trial["stage"] for trial in cluster.json("trials", "pretrained") if trial["state"] == "succeeded"]
    assert stages[:8] == ["search"] * 3 + ["shortlist"] * 3 + ["final"] * 2


@pytest.mark.parametrize("kind", ["labels", pytest.param("number", marks=pytest.mark.ci)])
def test_pods_train_for_several_labels_and_for_numbers(kind, cluster, tmp_path):
    data, sign = {"source": patch_table(tmp_path), "label_column": COLUMNS[kind]}, -1 if kind == "number" else 1
    keys = {"training": {"batch_size": 16, "lr": 0.02, "epochs": 1}, "final": {"epochs": 8}, "budget": {"children": 1}}
    cluster.submit(kind, data=data, space=SMALL, **keys)
    status = cluster.json("status", kind, "--wait")
    assert sign * status["winner"]["test"] > sign * status["constant"]
