"""The store is down, slow or full, cuts an object short, or is not the right one."""

import os
import resource
import socket
import subprocess
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import urllib3

from nasflow.errors import InputError, StoreError
from nasflow.store import open_store
from tests.helpers import COMMAND, TINY, Simulation, assert_counted_once, make_spec, nasflow, nasflow_json, serve
from tests.s3_server import SECRET_KEY, S3Server

OUTAGE_SECONDS = int(os.environ.get("NASFLOW_TEST_OUTAGE", 4))
SPEC = make_spec(strategies=["ga"], budget={"children": 6})
FULL = b"<Error><Code>XMinioStorageFull</Code><Message>Storage backend has reached its limit.</Message></Error>"


@pytest.fixture
def fault(bucket, monkeypatch, request):
    """A proxy before the real server. `fault["now"]` takes each request's method, and names what goes wrong."""
    server, chosen = os.environ["AWS_ENDPOINT_URL"], {"now": lambda method: None}

    class Proxy(BaseHTTPRequestHandler):
        def relay(self):
            body, kind = self.rfile.read(int(self.headers.get("Content-Length", 0))), chosen["now"](self.command)
            time.sleep(0.3 * (kind == "slow"))
            status, content = 507, FULL
            if kind != "full":
                answer = urllib3.request(self.command, server + self.path, body=body, headers=dict(self.headers))
                status, content = answer.status, answer.data
            if kind != "unanswered":
                self.send_response_only(status)
                self.send_header("Content-Type", "application/xml")
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                self.wfile.write(content[: len(content) // 2] if kind == "cut" else content)

        do_GET = do_PUT = do_DELETE = relay

    port = serve(ThreadingHTTPServer(("127.0.0.1", 0), Proxy), request)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
    return chosen


@pytest.mark.slow
@pytest.mark.ci
def test_a_search_survives_its_s3_server_being_killed_and_restarted(tmp_path, monkeypatch):
    (tmp_path / "spec.yaml").write_text(TINY)
    with S3Server(tmp_path) as server:
        bucket = server.new_bucket(monkeypatch)
        command = [*COMMAND, "run", tmp_path / "spec.yaml", "--store", bucket]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            assert any(line.startswith("trial") for line in process.stderr)
            server.kill()
            time.sleep(OUTAGE_SECONDS)
            server.start()
            log = process.stderr.read()
        assert (process.returncode, "waiting up to 120 s for the store" in log) == (0, True), log
        assert "tried again" not in log
        assert nasflow_json("status", f"{bucket}/tiny")["trials"]["succeeded"] == 12
        assert_counted_once(open_store(f"{bucket}/tiny"), 12)


def test_slow_cut_and_unanswered_requests_change_nothing(bucket, fault, tmp_path):
    faults = iter([None, "slow", "cut", None, "unanswered", *[None] * 6] * 8)
    fault["now"] = lambda method: next(faults, None)
    assert Simulation(f"{bucket}/s", SPEC).finish(fresh=True) == Simulation(tmp_path, SPEC).finish()
    assert next(faults, "all were met") == "all were met"


@pytest.mark.parametrize(("kind", "cause"), [("full", "XMinioStorageFull"), ("unanswered", "that the server is up")])
def test_a_lasting_fault_gives_bounded_retries_and_an_error_and_then_it_resumes(
    bucket, fault, tmp_path, monkeypatch, kind, cause
):
    monkeypatch.setenv("NASFLOW_S3_PATIENCE", "1")
    (search := Simulation(f"{bucket}/s", SPEC)).round()
    fault["now"] = lambda method: kind if method == "PUT" else None
    with pytest.raises(StoreError, match=f"after [12] s of trying, cannot write .*{cause}"):
        search.round()
    fault["now"] = lambda method: None
    assert Simulation(f"{bucket}/s", SPEC).finish() == Simulation(tmp_path, SPEC).finish()


def test_a_full_disk_gives_an_error_and_then_it_resumes(tmp_path):
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    failed = nasflow("run", "digits", "--store", tmp_path, code=1, preexec_fn=fill_disk)
    assert "train.safetensors: File too large; make room" in failed.stderr
    assert not list(tmp_path.rglob("*.safetensors")) + list(tmp_path.rglob(".partial*"))
    assert Simulation(tmp_path / "digits", SPEC).finish().winner.id == 7


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["closed", "silent", "echoing", "password"])
def test_a_wrong_endpoint_is_refused_within_seconds_with_no_secret(bucket, monkeypatch, request, closed_port, kind):
    class Echo(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response_only(400)
            self.end_headers()
            self.wfile.write(self.headers["X-Amz-Security-Token"].encode())

    with socket.create_server(("127.0.0.1", 0)) as silent:
        ports = {
            "silent": silent.getsockname()[1],
            "echoing": serve(ThreadingHTTPServer(("127.0.0.1", 0), Echo), request),
        }
        user = f"me:{SECRET_KEY}@" * (kind == "password")
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{user}127.0.0.1:{ports.get(kind, closed_port)}?{SECRET_KEY}")
        monkeypatch.setenv("AWS_SESSION_TOKEN", "hunter2hunter2")
        started = time.monotonic()
        with pytest.raises(InputError, match="AWS_ENDPOINT_URL") as caught:
            Simulation(f"{bucket}/s", SPEC)
    assert time.monotonic() - started < 10
    assert not any(secret in str(caught.value) for secret in (SECRET_KEY, "hunter2", "\n"))
