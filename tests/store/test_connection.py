"""A private certificate authority and workload identity, before a real S3 server."""

import os
import socket
import ssl
import subprocess
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from select import select
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
from minio.credentials import AssumeRoleProvider

from nasflow.errors import InputError, StoreError
from nasflow.store import open_store
from tests.helpers import serve


@pytest.fixture
def certificate(bucket, s3_server, tmp_path, monkeypatch, request):
    """The file of a self-signed certificate, with which the endpoint now answers."""
    key, path = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=s3 -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key, "-out", path], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path, key)

    class Tunnel(BaseRequestHandler):
        def handle(self):
            host, port = s3_server.address.split(":")
            with suppress(OSError), socket.create_connection((host, int(port))) as plain:
                secure = context.wrap_socket(self.request, server_side=True)
                while True:
                    for source in [secure] if secure.pending() else select([secure, plain], [], [])[0]:
                        if not (chunk := source.recv(65536)):
                            return
                        (plain if source is secure else secure).sendall(chunk)

    port = serve(ThreadingTCPServer(("127.0.0.1", 0), Tunnel), request)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"https://127.0.0.1:{port}")
    return path


@pytest.mark.parametrize("variable", ["AWS_CA_BUNDLE", "NASFLOW_S3_CA"])
def test_a_private_authority_is_trusted_only_when_given(bucket, certificate, monkeypatch, variable):
    with pytest.raises(InputError, match="CERTIFICATE_VERIFY_FAILED"):
        open_store(bucket).get("key")
    monkeypatch.setenv(variable, "nonsense")
    with pytest.raises(InputError, match=variable):
        open_store(bucket)
    monkeypatch.setenv(variable, str(certificate) if variable == "AWS_CA_BUNDLE" else certificate.read_text())
    open_store(bucket).put("key", b"value")
    assert open_store(bucket).get("key") == b"value"


@pytest.fixture
def token(bucket, tmp_path, monkeypatch, request):
    """The pod's token file. A stand-in for STS trades the right token for the S3 server's own temporary keys."""
    keys = {"access_key": os.environ["AWS_ACCESS_KEY_ID"], "secret_key": os.environ["AWS_SECRET_ACCESS_KEY"]}
    issued = AssumeRoleProvider(sts_endpoint=os.environ["AWS_ENDPOINT_URL"], **keys).retrieve()

    class Sts(BaseHTTPRequestHandler):
        def do_POST(self):
            query = dict(parse_qsl(urlsplit(self.path).query))
            is_trusted = (query["WebIdentityToken"], query["RoleArn"]) == ("right", "role")
            self.send_response(200 if is_trusted else 403)
            self.end_headers()
            if is_trusted:
                self.wfile.write(
                    f"<Response><AssumeRoleWithWebIdentityResult><Credentials>"
                    f"<AccessKeyId>{issued.access_key}</AccessKeyId>"
                    f"<SecretAccessKey>{issued.secret_key}</SecretAccessKey>"
                    f"<SessionToken>{issued.session_token}</SessionToken>"
                    f"<Expiration>2100-01-01T00:00:00Z</Expiration>"
                    f"</Credentials></AssumeRoleWithWebIdentityResult></Response>".encode()
                )

    path = tmp_path / "token"
    path.write_text("right\n")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", f"http://127.0.0.1:{serve(HTTPServer(('127.0.0.1', 0), Sts), request)}")
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(path))
    monkeypatch.setenv("AWS_ROLE_ARN", "role")
    return path


def test_workload_identity_is_used_only_when_asked_for(bucket, token, monkeypatch):
    with pytest.raises(InputError, match="S3 needs AWS_ACCESS_KEY_ID"):
        open_store(bucket)
    monkeypatch.setenv("NASFLOW_S3_IDENTITY", "workload")
    open_store(bucket).put("key", b"value")
    assert open_store(bucket).get("key") == b"value"

    token.write_text("hunter2")
    with pytest.raises(StoreError, match="workload identity gave no credentials") as caught:
        open_store(bucket).get("key")
    assert "hunter2" not in str(caught.value)

    monkeypatch.delenv("AWS_WEB_IDENTITY_TOKEN_FILE")
    with pytest.raises(InputError, match="annotate its service account"):
        open_store(bucket)
