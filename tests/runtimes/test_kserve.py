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
from grpc.aio._server import Server
listen = Server.add_insecure_port
Server.add_insecure_port = lambda server, address: listen(server, address.replace("[::]", "127.0.0.1"))
sys.path.insert(0, ".")
runpy.run_path("serve.py", run_name="__main__")
"""
GRPC_CLIENT = """
import asyncio, sys, kserve
async def main():
    photo = kserve.InferInput("image", [1], "BYTES", [open(sys.argv[2], "rb").read()])
    async with kserve.InferenceGRPCClient(sys.argv[1], channel_args=[("grpc.enable_http_proxy", 0)]) as client:
        response = await client.infer(kserve.InferRequest("test", [photo]))
    print(response.outputs[0].as_numpy()[0].decode())
asyncio.run(main())
"""

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def served(waste, tmp_path_factory):  # noqa: F811
    """The export's folder, and the addresses for REST and for gRPC."""
    if not PYTHON.exists():
        (pytest.fail if os.environ.get("NASFLOW_REQUIRE_KSERVE") else pytest.skip)("run `make kserve-sdk`")
    nasflow.Search(waste / "search").export(folder := tmp_path_factory.mktemp("served"), format="kserve")
    (container,) = yaml.safe_load((folder / "inference-service.yaml").read_text())["spec"]["predictor"]["containers"]
    # The server gets only the files that its image would have.
    image = tmp_path_factory.mktemp("image")
    for name in next(line for line in (folder / "Dockerfile").read_text().splitlines() if "COPY" in line).split()[1:-1]:
        (image / name).write_bytes((folder / name).read_bytes())
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        port, grpc_port = first.getsockname()[1], second.getsockname()[1]
    arguments = [*container["args"], f"--http_port={port}", f"--grpc_port={grpc_port}"]
    with subprocess.Popen([PYTHON, "-c", ON_LOOPBACK, *arguments], cwd=image) as server, requests.Session() as http:
        http.trust_env = False

        def is_ready():
            assert server.poll() is None
            with suppress(requests.ConnectionError):
                return http.get(f"http://127.0.0.1:{port}{container['readinessProbe']['httpGet']['path']}").ok

        try:
            until(is_ready, pause=0.2)
            yield folder, f"http://127.0.0.1:{port}/v2/models/test/infer", f"127.0.0.1:{grpc_port}"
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
    folder, url, _ = served
    files = sorted((waste / "photos").glob("*/*"))[::4]
    expected = [
        row | {"probability": pytest.approx(row["probability"], abs=1e-5)} for row in nasflow.predict(folder, files)
    ]
    found = answers(infer(url, [each.read_bytes() for each in files]))
    assert [row | {"file": str(file)} for row, file in zip(found, files, strict=True)] == expected


def test_grpc_takes_the_bytes_as_they_are(served, waste):  # noqa: F811
    photo = next((waste / "photos").glob("*/*"))
    printed = subprocess.check_output([PYTHON, "-c", GRPC_CLIENT, served[2], photo])
    assert [json.loads(printed)] == answers(infer(served[1], [photo.read_bytes()]))


def test_a_damaged_photo_and_an_oversized_request_are_refused_and_it_goes_on(served, waste):  # noqa: F811
    url, photo = served[1], next((waste / "photos").glob("*/*")).read_bytes()
    good, damaged = answers(infer(url, [photo, photo[:60]]))
    assert "label" in good and damaged["file"] == "image 1" and "cannot read the image" in damaged["error"]
    assert "/" not in damaged["error"]
    statuses = [infer(url, each).status_code for each in ([photo[:60]], [photo] * 65, [bytes(25 * 2**20)], [photo])]
    assert statuses == [400, 400, 413, 200]
