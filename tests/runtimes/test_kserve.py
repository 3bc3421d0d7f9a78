"""An export's serve.py under KServe's own server."""

import base64
import json
import os
import socket
import subprocess
from contextlib import suppress

import pytest
import requests
import yaml

import nasflow
from tests.cluster.namespace import until
from tests.export.conftest import waste  # noqa: F401
from tests.helpers import ROOT

PYTHON = ROOT / ".tools/kserve/bin/python"
# The SDK listens on every address, and has no option for that.
ON_LOOPBACK = """
import runpy, sys, uvicorn
configure = uvicorn.Config.__init__
uvicorn.Config.__init__ = lambda *given, **keys: configure(*given, **keys | {"host": "127.0.0.1"})
sys.path.insert(0, ".")
runpy.run_path("serve.py", run_name="__main__")
"""

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def served(waste, tmp_path_factory):  # noqa: F811
    """The export's folder, and the address for its predictions."""
    if not PYTHON.exists():
        (pytest.fail if os.environ.get("NASFLOW_REQUIRE_KSERVE") else pytest.skip)("run `make kserve-sdk`")
    nasflow.Search(waste / "search").export(folder := tmp_path_factory.mktemp("served"), format="kserve")
    (container,) = yaml.safe_load((folder / "inference-service.yaml").read_text())["spec"]["predictor"]["containers"]
    # The server gets only the files that its image would have.
    image = tmp_path_factory.mktemp("image")
    for name in next(line for line in (folder / "Dockerfile").read_text().splitlines() if "COPY" in line).split()[1:-1]:
        (image / name).write_bytes((folder / name).read_bytes())
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    arguments = [*container["args"], f"--http_port={port}", "--enable_grpc=false"]
    with subprocess.Popen([PYTHON, "-c", ON_LOOPBACK, *arguments], cwd=image) as server, requests.Session() as http:
        http.trust_env = False

        def is_ready():
            assert server.poll() is None
            with suppress(requests.ConnectionError):
                return http.get(f"http://127.0.0.1:{port}{container['readinessProbe']['httpGet']['path']}").ok

        try:
            until(is_ready, pause=0.2)
            yield folder, f"http://127.0.0.1:{port}/v2/models/test/infer"
        finally:
            server.kill()


def infer(url, contents):
    data = [base64.b64encode(each).decode() for each in contents]
    return requests.post(
        url, json={"inputs": [{"name": "image", "shape": [len(data)], "datatype": "BYTES", "data": data}]}
    )


def answers(response):
    assert response.ok, response.text
    return [json.loads(each) for each in response.json()["outputs"][0]["data"]]


def test_it_gives_the_answers_of_predict(served, waste):  # noqa: F811
    folder, url = served
    files = sorted((waste / "photos").glob("*/*"))[::4]
    expected = [
        row | {"probability": pytest.approx(row["probability"], abs=1e-5)} for row in nasflow.predict(folder, files)
    ]
    found = answers(infer(url, [each.read_bytes() for each in files]))
    assert [row | {"file": str(file)} for row, file in zip(found, files, strict=True)] == expected


def test_it_takes_raw_bytes_by_the_binary_extension(served, waste):  # noqa: F811
    photo = next((waste / "photos").glob("*/*")).read_bytes()
    raw = len(photo).to_bytes(4, "little") + photo
    described = {"name": "image", "shape": [1], "datatype": "BYTES", "parameters": {"binary_data_size": len(raw)}}
    head = json.dumps({"inputs": [described]}).encode()
    headers = {"Inference-Header-Content-Length": str(len(head)), "Content-Type": "application/octet-stream"}
    assert answers(requests.post(served[1], head + raw, headers=headers)) == answers(infer(served[1], [photo]))


def test_a_damaged_photo_and_an_oversized_request_are_refused_and_it_goes_on(served, waste):  # noqa: F811
    url, photo = served[1], next((waste / "photos").glob("*/*")).read_bytes()
    good, damaged = answers(infer(url, [photo, photo[:60]]))
    assert "label" in good and damaged["file"] == "image 1" and "cannot read the image" in damaged["error"]
    assert "/" not in damaged["error"]
    statuses = [infer(url, each).status_code for each in ([photo[:60]], [photo] * 65, [bytes(25 * 2**20)], [photo])]
    assert statuses == [400, 400, 413, 200]
