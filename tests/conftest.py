import os
import socket
import sys
from pathlib import Path
from threading import Thread

import pytest
import torch
from hypothesis import settings

from tests.helpers import ROOT
from tests.s3_server import S3Server

pytest.register_assert_rewrite("tests.tracking.trackers")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
torch.set_num_threads(1)
# For the commands that tests start. Scores repeat only at an equal thread count.
os.environ["OMP_NUM_THREADS"] = "1"
# No test downloads weights or sees the developer's, except a test that undoes this in a command's environment.
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(ROOT / ".tools/no-hub-cache")}
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
OWN_SETTINGS = (
    "AWS_",
    "KFP_",
    "MLFLOW_TRACKING_",
    "MLFLOW_EXPERIMENT_",
    "NASFLOW_MLFLOW_",
    "NASFLOW_AWS_",
    "NASFLOW_S3_",
    "NASFLOW_KUBE_",
)


def pytest_make_parametrize_id(val):
    """Bytes may hold the time, as gzip's do, and every pytest process must collect the same names."""
    return "bytes" if isinstance(val, bytes) else None


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no GPU")


def is_proxy(variable):
    return variable.lower() in ("http_proxy", "https_proxy", "no_proxy")


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """No test sees the developer's cloud settings, proxy, cluster or download cache."""
    for name in list(os.environ):
        if name.startswith(OWN_SETTINGS) or is_proxy(name):
            monkeypatch.delenv(name)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))
    monkeypatch.setenv("NASFLOW_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def real_data():
    if not (folder := os.environ.get("NASFLOW_TEST_DATA")):
        pytest.skip("NASFLOW_TEST_DATA is unset")
    return Path(folder)


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with S3Server(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture(scope="session")
def mlflow_server(tmp_path_factory):
    from tests.mlflow_server import MlflowServer

    with MlflowServer(tmp_path_factory.mktemp("mlflow")) as server:
        yield server


@pytest.fixture
def bucket(s3_server, isolated, monkeypatch):
    return s3_server.new_bucket(monkeypatch)


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.fixture
def run_pipeline(monkeypatch, tmp_path):
    """A compiled pipeline under KFP's own runner, with its containers' commands run as subprocesses."""
    from kfp import components, local
    from kfp.local.subprocess_task_handler import SubprocessTaskHandler

    monkeypatch.setattr(SubprocessTaskHandler, "validate_not_container_component", lambda *_: None)
    monkeypatch.setattr(SubprocessTaskHandler, "validate_image", lambda *_: None)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr("builtins.print", print)  # the runner's threads may leave their indenting print behind
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # scores repeat only on the CPU
    local.init(local.SubprocessRunner(use_venv=False), pipeline_root=str(tmp_path / "kfp"))

    def run(name, image="unused", **arguments):
        components.load_component_from_file(str(ROOT / f"pipelines/compiled/{name}.yaml"))(image=image, **arguments)

    return run


@pytest.fixture
def kfp_server():
    from tests.kfp_server import KfpServer

    with KfpServer() as server:
        Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()
