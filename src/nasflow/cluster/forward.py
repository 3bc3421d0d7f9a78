"""Reaching a Service from outside the cluster, by a port-forward for each connection. Nothing listens locally."""

import re
import socket
from typing import Any

import urllib3
from kubernetes import client, stream

from nasflow.cluster.api import Cluster, ClusterError

SERVICE_HOST = re.compile(r"(?P<name>[a-z0-9-]+)\.(?P<namespace>[a-z0-9-]+)\.svc(\..+)?")


def forward_services(http: urllib3.PoolManager) -> None:
    """From now on, `http` can connect to NAME.NAMESPACE.svc. Host headers and TLS names stay as they are."""
    http.pool_classes_by_scheme = {scheme: _forwarding(pool) for scheme, pool in http.pool_classes_by_scheme.items()}


def _forwarding(pool: Any) -> type:
    def new_connection(connection: Any) -> socket.socket:
        if not (service := SERVICE_HOST.fullmatch(connection.host)):
            return pool.ConnectionCls._new_conn(connection)  # type: ignore[no-any-return]
        try:
            return _connect(Cluster(service["namespace"]), service["name"], connection.port)
        except ClusterError as error:  # as urllib3's own, so that it is retried
            raise urllib3.exceptions.NewConnectionError(connection, str(error)) from error

    forwarded = type("Forwarded", (pool.ConnectionCls,), {"_new_conn": new_connection})
    return type("ForwardedPool", (pool,), {"ConnectionCls": forwarded})


def _connect(cluster: Cluster, service: str, port: int) -> socket.socket:
    pod, target = _ready_pod(cluster, service, port)
    try:
        tunnel = stream.portforward(
            cluster.core.connect_get_namespaced_pod_portforward, pod, cluster.namespace, ports=str(target)
        )
    except client.ApiException as error:
        cause = str(error.reason).partition(" -+-+- ")[0]
        raise ClusterError(
            f"cannot port-forward to the pod {pod} ({cause}); it takes get and create on pods/portforward"
        ) from error
    with tunnel.socket(target)._socket as wrapped:
        return wrapped.dup()  # type: ignore[no-any-return]


def _ready_pod(cluster: Cluster, name: str, port: int) -> tuple[str, int]:
    service = (cluster.read("service", name) or {}).get("spec", {})
    target = next((each["targetPort"] for each in service.get("ports", []) if each["port"] == port), 0)
    selector = ",".join(f"{key}={value}" for key, value in service.get("selector", {}).items())
    for pod in cluster.find("pod", label_selector=selector) if target and selector else []:
        conditions = {each["type"]: each["status"] for each in pod["status"].get("conditions", [])}
        if conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]:
            ports = [each for container in pod["spec"]["containers"] for each in container.get("ports", [])]
            named = {each.get("name"): each["containerPort"] for each in ports}
            return pod["metadata"]["name"], named.get(target, target)
    raise ClusterError(f"the Service {name} in namespace {cluster.namespace} has no ready pod on port {port}")
