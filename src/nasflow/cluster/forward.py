"""Reaching a Service from outside the cluster, by a port-forward for each connection. No local port is opened."""

import re
import socket
import ssl
from contextlib import closing, suppress
from functools import cache
from select import select
from threading import Thread
from typing import Any
from urllib.parse import urlsplit

import urllib3
from websocket import ABNF, WebSocket, WebSocketException

from nasflow.cluster.api import TIMEOUT, Cluster, ClusterError

SERVICE_HOST = re.compile(r"(?P<name>[a-z0-9-]+)\.(?P<namespace>[a-z0-9-]+)\.svc(\..+)?")
DATA, ERRORS = b"\0", b"\1"  # The first byte of each port-forward message names one of these channels.
CHUNK_BYTES = 2**16

_cluster = cache(Cluster)  # Clients are cached because loading a kubeconfig may run a slow credential plug-in.


def forward_services(http: urllib3.PoolManager) -> None:
    """Make `http` reach NAME.NAMESPACE.svc hosts by port-forward. Host headers and TLS names stay as they are."""
    http.pool_classes_by_scheme = {scheme: _forwarding(pool) for scheme, pool in http.pool_classes_by_scheme.items()}


def _forwarding(pool: Any) -> type:
    """Return a subclass of a urllib3 pool class that connects to Services by port-forward."""

    def new_connection(connection: Any) -> socket.socket:
        if not (service := SERVICE_HOST.fullmatch(connection.host)):
            return pool.ConnectionCls._new_conn(connection)  # type: ignore[no-any-return]
        try:
            return _connect(_cluster(service["namespace"]), service["name"], connection.port)
        except ClusterError as error:  # Raise a urllib3 error instead, so that the request is retried.
            raise urllib3.exceptions.NewConnectionError(connection, str(error)) from error

    forwarded = type("Forwarded", (pool.ConnectionCls,), {"_new_conn": new_connection})
    return type("ForwardedPool", (pool,), {"ConnectionCls": forwarded})


def _connect(cluster: Cluster, service: str, port: int) -> socket.socket:
    pod, pod_port = _ready_pod(cluster, service, port)
    try:
        tunnel = _websocket(cluster, f"/api/v1/namespaces/{cluster.namespace}/pods/{pod}/portforward?ports={pod_port}")
        for _ in (DATA, ERRORS):  # Discard each channel's first message, which is the port number.
            tunnel.recv()
        tunnel.settimeout(None)
    except (WebSocketException, OSError) as error:
        cause = str(error).partition(" -+-+- ")[0]  # websocket-client appends the response after this separator.
        raise ClusterError(f"cannot port-forward to {pod}: {cause}; that needs the role RELEASE-user") from error
    client_end, relay_end = socket.socketpair()
    Thread(target=_relay, args=(tunnel, relay_end), daemon=True).start()
    return client_end


def _websocket(cluster: Cluster, path: str) -> WebSocket:
    """Open a WebSocket to the API server, with the proxy and the TLS settings of its other requests."""
    configuration, url = cluster.configuration, urlsplit(cluster.configuration.host)
    address = str(url.hostname), url.port or (443 if url.scheme == "https" else 80)
    connection = (cluster.proxy.tunnel if cluster.proxy else socket.create_connection)(address, TIMEOUT[1])
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if url.scheme == "https":
        connection = cluster.tls.wrap_socket(connection, server_hostname=configuration.tls_server_name or url.hostname)
    headers = {"sec-websocket-protocol": "v4.channel.k8s.io"}
    if token := configuration.get_api_key_with_prefix("authorization"):
        headers["authorization"] = token
    tunnel = WebSocket()
    tunnel.connect(f"ws{configuration.host.rstrip('/').removeprefix('http')}{path}", socket=connection, header=headers)
    return tunnel


def _relay(tunnel: Any, local: socket.socket) -> None:
    """Copy bytes in both directions between the tunnel and the local socket, until either closes.

    The Kubernetes client's relay is not used because it buffers without limit, so a large download never ends.
    """
    with local, closing(tunnel), suppress(WebSocketException, OSError):
        while True:
            is_buffered = isinstance(tunnel.sock, ssl.SSLSocket) and tunnel.sock.pending()
            ready = [tunnel] if is_buffered else select([tunnel, local], [], [])[0]
            if local in ready:
                if not (sent := local.recv(CHUNK_BYTES)):
                    return
                tunnel.send_binary(DATA + sent)
            if tunnel in ready:
                opcode, received = tunnel.recv_data(control_frame=True)
                if opcode == ABNF.OPCODE_BINARY and received.startswith(DATA):
                    local.sendall(received[1:])
                elif opcode not in (ABNF.OPCODE_PING, ABNF.OPCODE_PONG):
                    return


def _ready_pod(cluster: Cluster, name: str, port: int) -> tuple[str, int]:
    """Return the name of a ready pod behind a Service, and the pod's port that the Service's `port` maps to."""
    service = (cluster.read("service", name) or {}).get("spec", {})
    target = next((entry["targetPort"] for entry in service.get("ports", []) if entry["port"] == port), 0)
    selector = ",".join(f"{key}={value}" for key, value in service.get("selector", {}).items())
    for pod in cluster.find("pod", label_selector=selector) if target and selector else []:
        conditions = {condition["type"]: condition["status"] for condition in pod["status"].get("conditions", [])}
        if conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]:
            ports = [entry for container in pod["spec"]["containers"] for entry in container.get("ports", [])]
            ports_by_name = {entry.get("name"): entry["containerPort"] for entry in ports}
            return pod["metadata"]["name"], ports_by_name.get(target, target)
    raise ClusterError(f"the Service {name} in namespace {cluster.namespace} has no ready pod on port {port}")
