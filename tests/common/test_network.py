"""Proxies and TLS, for Kubernetes, S3 and KFP. Only the proxy can resolve `server.test`."""

import json
import os
import ssl
import subprocess
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import urllib3

from nasflow.cluster.api import Cluster, ClusterError
from nasflow.common.network import environment_proxy
from nasflow.engines.kubeflow.client import Kfp
from nasflow.errors import InputError, NasflowError
from nasflow.store import open_store
from tests.helpers import serve
from tests.proxy_server import ProxyServer

OPENSSL_SETTINGS = """
[req]
distinguished_name = name
[name]
[authority]
basicConstraints = critical, CA:TRUE
subjectKeyIdentifier = none
authorityKeyIdentifier = none
[server]
subjectAltName = DNS:server.test, IP:127.0.0.1
subjectKeyIdentifier = none
authorityKeyIdentifier = none
"""


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    """Two authorities with no key identifiers, as older EKS and GKE clusters have, and a server's certificate."""
    folder = tmp_path_factory.mktemp("certificates")
    (folder / "settings").write_text(OPENSSL_SETTINGS)
    for name, kind in (("old", "authority"), ("other", "authority"), ("server", "server")):
        command = f"openssl req -x509 -config settings -extensions {kind} -subj /CN={name} -nodes -newkey rsa:2048"
        command += f" -keyout {name}.key -out {name}.pem" + " -CA old.pem -CAkey old.key" * (kind == "server")
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def port(certificates, request):
    """Of a TLS server that answers as both Kubernetes and KFP would."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"items": [{}], "multi_user": true}')

    server, context = ThreadingHTTPServer(("127.0.0.1", 0), Handler), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates / "server.pem", certificates / "server.key")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    return serve(server, request)


@pytest.fixture
def cluster(certificates, port, monkeypatch):
    def connect(host, authority="old", **keys):
        keys |= {"server": f"https://{host}:{port}", "certificate-authority": str(certificates / f"{authority}.pem")}
        config = {"clusters": [{"name": "a", "cluster": keys}], "current-context": "a"}
        with open(os.environ["KUBECONFIG"], "w") as file:  # noqa: PTH123
            json.dump(config | {"contexts": [{"name": "a", "context": {"cluster": "a"}}]}, file)
        return Cluster()

    monkeypatch.setenv("SSL_CERT_FILE", str(certificates / "old.pem"))
    return connect


@pytest.fixture
def proxy(request):
    server = ProxyServer({"server.test": "127.0.0.1", "127.0.0.1": "127.0.0.1"})
    serve(server, request)
    return server


@pytest.fixture
def strict_by_default(monkeypatch):
    """Gives urllib3 the default that it has on Python 3.13."""
    usual = urllib3.connection.create_urllib3_context

    def strict(**options):
        context = usual(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(urllib3.connection, "create_urllib3_context", strict)


def test_an_authority_with_no_key_identifiers_is_accepted(strict_by_default, cluster, certificates, port):
    with pytest.raises(urllib3.exceptions.SSLError, match="Key Identifier"):
        urllib3.PoolManager(ca_certs=certificates / "old.pem", retries=False).request(
            "GET", f"https://127.0.0.1:{port}"
        )
    assert cluster("127.0.0.1").find("pod") == [{}]
    assert Kfp(f"https://127.0.0.1:{port}").is_multi_user()


def test_certificates_are_still_verified(cluster, certificates, port, monkeypatch):
    with pytest.raises(ClusterError, match="CERTIFICATE_VERIFY_FAILED"):
        cluster("127.0.0.1", "other").find("pod")
    with pytest.raises(ClusterError, match="Hostname mismatch"):
        cluster("127.0.0.1", **{"tls-server-name": "other.test"}).find("pod")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates / "other.pem"))
    with pytest.raises(InputError, match="CERTIFICATE_VERIFY_FAILED"):
        Kfp(f"https://127.0.0.1:{port}").is_multi_user()
    with pytest.warns(urllib3.exceptions.InsecureRequestWarning):
        assert cluster("127.0.0.1", "other", **{"insecure-skip-tls-verify": True}).find("pod") == [{}]


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_kubernetes_and_kfp_use_https_proxy(cluster, port, proxy, monkeypatch, scheme):
    monkeypatch.setenv("HTTPS_PROXY", proxy.url(scheme))
    assert cluster("server.test").find("pod") == [{}]
    assert Kfp(f"https://server.test:{port}").is_multi_user()
    assert proxy.asked == ["server.test"] * 2


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_s3_uses_the_proxy(bucket, proxy, monkeypatch, scheme):
    monkeypatch.setenv("HTTP_PROXY", proxy.url(scheme))
    monkeypatch.setenv("AWS_ENDPOINT_URL", os.environ["AWS_ENDPOINT_URL"].replace("127.0.0.1", "server.test"))
    open_store(bucket).put("key", b"value")
    assert open_store(bucket).get("key") == b"value"
    assert set(proxy.asked) == {"server.test"}


def test_a_kubeconfigs_proxy_comes_before_the_environment(cluster, proxy, monkeypatch, closed_port):
    monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{closed_port}")
    monkeypatch.setenv("NO_PROXY", "*")
    assert cluster("127.0.0.1", **{"proxy-url": proxy.url("http")}).find("pod") == [{}]
    assert proxy.asked == ["127.0.0.1"]


@pytest.mark.parametrize(
    ("host", "is_proxied"),
    [
        ("s3.example.com", True),
        ("notcorp.test", True),
        ("s3.corp.test", False),
        ("10.1.2.3", False),
        ("11.1.2.3", True),
        ("localhost", False),
        ("127.0.0.1", False),
        ("[::1]", False),
        ("169.254.1.1", False),
        ("nasflow-s3.ml.svc", False),
        ("nasflow-s3.ml.svc.cluster.local", False),
    ],
)
def test_which_hosts_are_proxied(monkeypatch, host, is_proxied):
    monkeypatch.setenv("https_proxy", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", "corp.test, 10.0.0.0/8")
    assert environment_proxy(f"https://{host}:443") == (
        ("http", "proxy.test", 3128, None, None) if is_proxied else None
    )
    assert environment_proxy(f"http://{host}:80") is None


@pytest.mark.parametrize(("scheme", "words"), [("http", "407"), ("socks5", "authentication"), ("ftp", "HTTPS_PROXY")])
def test_a_wrong_proxy_is_named_without_its_password(cluster, port, proxy, monkeypatch, scheme, words):
    monkeypatch.setenv("HTTPS_PROXY", proxy.url(scheme, "hunter3"))
    with pytest.raises(NasflowError, match=words) as caught:
        Kfp(f"https://server.test:{port}").is_multi_user()
    assert "hunter3" not in str(caught.value)
