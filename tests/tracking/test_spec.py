"""The spec's `tracking`: its errors, its secrets and its extras."""

import subprocess
import sys

import pytest

from nasflow import api
from nasflow.engines.kubeflow.steps import prepare_search
from nasflow.errors import InputError
from nasflow.search.manifest import Plan
from nasflow.store import open_store
from nasflow.tracking.pods import pod_tracking
from tests.helpers import make_spec


@pytest.mark.parametrize(
    "uri",
    [
        "https://ann:hunter2@host/x",
        "https://ann:hun/ter@hunter2?#@host/x",
        "https://host/x?password=hunter2",
        "https://host/x?user=me@corp.com&token=hunter2",
        "https://ann:p@hunter2@host/x?user=me@corp.com",
        "https://hunter2@host/x#token=hunter2",
    ],
)
def test_only_the_attribute_holds_a_password(uri):
    spec = make_spec(tracking={"mlflow": uri})
    assert spec.tracking.mlflow == uri
    assert spec.model_dump()["tracking"]["mlflow"] == "https://host/x"
    assert "hunter2" not in spec.model_dump_json() + repr(spec)


@pytest.mark.parametrize(
    ("tracking", "advice"),
    [
        ("http://a:hunter2@b", "write it as {mlflow: URI"),
        ({"mlflow": "ann:hunter2@host:5000"}, "tracking.mlflow: give MLflow's tracking URI"),
        ({"mlflow": ["http://a:hunter2@b"]}, "tracking.mlflow: give MLflow's tracking URI"),
        ({"mlflow": "https://ann:12/hunter2@host"}, "write @ as %40"),
        ({"mlflow": "https://ann:12?hunter2@host"}, "write @ as %40"),
        ({"mlflow": "https://ann:a/b@host/?user=me@corp.com&token=hunter2"}, "write @ as %40"),
        ({"mlflow": "https://host:5ooo/?token=hunter2&user=me@corp.com"}, "host is unclear"),
        ({"mlflow": "localhost:5000"}, "such as http://localhost:5000"),
        ({"tensorboard": "s3://key:hunter2@bucket"}, "with no keys in it"),
        ({"tensorboard": "gs://bucket"}, "give a folder or s3://"),
        ({"tensorboard": " "}, "give a folder or s3://"),
        ({"mlfow": "http://a:hunter2@b"}, "did you mean 'mlflow'"),
    ],
)
def test_a_mistake_is_explained_without_quoting_a_password(tracking, advice):
    with pytest.raises(InputError) as error:
        make_spec(tracking=tracking)
    assert advice in str(error.value)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("uri", ["sqlite:////home/me@corp/mlflow.db", "http://[::1]:5000/x", "file:runs", "mlruns"])
def test_a_uri_without_secrets_is_stored_as_it_is(uri):
    assert make_spec(tracking={"mlflow": uri}).model_dump()["tracking"]["mlflow"] == uri


def test_onnx_runtimes_telemetry_is_off_before_it_is_imported(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    program = "import os, sys, nasflow; print(os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program]) == b"1 False\n"


def test_a_missing_extra_is_reported_before_anything_is_stored(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    with pytest.raises(InputError, match=r"pip install '\.\[tensorboard\]'"):
        api.run("demo", store=tmp_path / "runs", changes={"tracking.tensorboard": tmp_path / "tb"})
    with pytest.raises(InputError, match=r"tracking\.tensorboard"):
        prepare_search(
            "{name: a, data: {source: digits}, tracking: {tensorboard: tb}}", f"{tmp_path}/runs", None, False
        )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("given", "used"), [("../logs/tb", "/runs/logs/tb"), ("/volume/tb", "/volume/tb"), ("s3://b/tb", "s3://b/tb")]
)
def test_in_a_pod_a_relative_folder_lies_beside_the_search(given, used):
    plan = Plan(spec=make_spec(tracking={"tensorboard": given}), genotype=None)
    assert pod_tracking(open_store("/runs/test"), plan).tensorboard == used
