"""A real S3 server on loopback."""

import os
import shutil
import socket
import subprocess
import time
import uuid

import pytest
import urllib3
from minio import Minio

from tests.helpers import ROOT

ACCESS_KEY, SECRET_KEY = "nasflow-tests", "not-a-real-secret"


class S3Server:
    def __init__(self, folder):
        self.program = shutil.which("minio", path=f"{ROOT / '.tools/s3/bin'}{os.pathsep}{os.environ['PATH']}")
        if not self.program:
            stop = pytest.fail if os.environ.get("NASFLOW_REQUIRE_S3") else pytest.skip
            stop("S3 IS NOT TESTED: put `minio` on the PATH, or micromamba or conda for `make test` to install it")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.folder, self.address = folder, f"127.0.0.1:{probe.getsockname()[1]}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "MINIO_UPDATE": "off"}
        environment |= {"MINIO_BROWSER": "off", "MINIO_ROOT_USER": ACCESS_KEY, "MINIO_ROOT_PASSWORD": SECRET_KEY}
        with (self.folder / "log").open("w") as log:
            command = [self.program, "server", str(self.folder / "data"), "--address", self.address]
            self.process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        for _ in range(300):
            try:
                if urllib3.request("GET", f"http://{self.address}/minio/health/cluster", retries=False).status == 200:
                    break
            except urllib3.exceptions.HTTPError:
                assert self.process.poll() is None, (self.folder / "log").read_text()
            time.sleep(0.1)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def new_bucket(self, monkeypatch):
        """Its address, with the AWS variables set for it."""
        name = f"test-{uuid.uuid4().hex[:12]}"
        Minio(self.address, access_key=ACCESS_KEY, secret_key=SECRET_KEY, secure=False).make_bucket(name)
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{self.address}")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
        return f"s3://{name}"
