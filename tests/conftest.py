import os
import shutil
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path
from threading import Thread

import pytest
import torch
import urllib3
from hypothesis import settings
from minio import Minio

from tests.helpers import ROOT

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
torch.set_num_threads(1)

ACCESS_KEY, SECRET_KEY = "nasflow-tests", "not-a-real-secret"


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """No test sees the developer's cloud settings, cluster or download cache."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "KFP_", "NASFLOW_S3_", "NASFLOW_KUBE_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))
    monkeypatch.setenv("NASFLOW_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def real_data():
    if not (folder := os.environ.get("NASFLOW_TEST_DATA")):
        pytest.skip("NASFLOW_TEST_DATA is unset")
    return Path(folder)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    program = shutil.which("minio", path=f"{ROOT / '.tools/s3/bin'}{os.pathsep}{os.environ['PATH']}")
    if not program:
        stop = pytest.fail if os.environ.get("NASFLOW_REQUIRE_S3") else pytest.skip
        stop("S3 IS NOT TESTED: put `minio` on the PATH, or micromamba or conda for `make test` to install it")
    folder, address = tmp_path_factory.mktemp("minio"), f"127.0.0.1:{free_port()}"
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    environment |= {"MINIO_ROOT_USER": ACCESS_KEY, "MINIO_ROOT_PASSWORD": SECRET_KEY}
    with (folder / "log").open("w") as log:
        command = [program, "server", str(folder / "data"), "--address", address]
        server = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
    try:
        for _ in range(300):
            try:
                if urllib3.request("GET", f"http://{address}/minio/health/cluster", retries=False).status == 200:
                    break
            except urllib3.exceptions.HTTPError:
                assert server.poll() is None, (folder / "log").read_text()
            time.sleep(0.1)
        yield address
    finally:
        server.kill()
        server.wait()


@pytest.fixture
def bucket(s3_server, isolated, monkeypatch):
    """The address of an empty bucket on a real server, with the AWS variables set for it."""
    name = f"test-{uuid.uuid4().hex[:12]}"
    Minio(s3_server, access_key=ACCESS_KEY, secret_key=SECRET_KEY, secure=False).make_bucket(name)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{s3_server}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
    return f"s3://{name}"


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
    # Scores repeat only on the CPU, at an equal thread count.
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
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
