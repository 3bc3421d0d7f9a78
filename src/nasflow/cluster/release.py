"""Finding an installed chart through the ConfigMap that it creates for the command line and the controller."""

import re
from base64 import b64decode
from contextlib import suppress
from functools import cache

from pydantic import BaseModel, ValidationError

from nasflow.cluster.api import Cluster, Object
from nasflow.errors import InputError, RefusedError

SELECTOR = "app.kubernetes.io/name=nasflow,app.kubernetes.io/component=settings"
INSTALL_ADVICE = "install the chart, or give --namespace and --release"


class Role(BaseModel):
    """The pod template for one kind of pod: the worker or the controller."""

    pod: Object  # This is the chart's pod template.
    changes: Object  # These are the user's changes, which are merged into `pod`.


class Seconds(BaseModel):
    """The chart's time limits for Jobs, in seconds."""

    training: int  # A worker or preparation pod may run for this long.
    queued: int  # A worker Job gets this much extra time to wait for a node.
    starting: int  # The search stops if cluster faults keep its workers from starting for this long.
    orphaned: int  # A worker exits once its controller has written no heartbeat for this long.
    kept: int  # Kubernetes deletes an ended Job after this long.


class ReleaseSettings(BaseModel):
    """The contents of settings.json in a release's ConfigMap."""

    store: str
    secret: str
    gpu_resource: str
    worker: Role
    controller: Role
    seconds: Seconds


class Release:
    """An installed Helm release of the nasflow chart."""

    def __init__(self, cluster: Cluster, name: str) -> None:
        self.cluster = cluster
        self.name = name
        self.location = f"k8s://{cluster.namespace}/{name}"
        if not (config_map := cluster.read("config_map", f"{name}-settings")):
            raise InputError(f"namespace {cluster.namespace} has no nasflow release named {name!r}; {INSTALL_ADVICE}")
        try:
            self.settings = ReleaseSettings.model_validate_json(config_map.get("data", {}).get("settings.json", ""))
        except ValidationError:
            raise InputError(
                f"the ConfigMap {name}-settings does not match this version of nasflow; upgrade the chart"
            ) from None

    def s3_settings(self) -> dict[str, str]:
        """Read the store's settings and credentials from the release's Secret."""
        if not (secret := self.cluster.read("secret", self.settings.secret)):
            raise InputError(f"namespace {self.cluster.namespace} has no Secret {self.settings.secret}; create it")
        return {key: b64decode(value).decode(errors="replace") for key, value in secret.get("data", {}).items()}


@cache
def open_release(namespace: str | None, name: str) -> Release:
    return Release(Cluster(namespace), name)


def find_release(namespace: str | None, name: str | None) -> Release:
    """Find the only release that matches the namespace and the name, either of which may be None.

    Without a namespace, look in the kubeconfig's namespace first and then in all namespaces.
    """
    if namespace and name:
        return open_release(namespace, name)
    cluster = Cluster(namespace)
    selector = SELECTOR + (f",app.kubernetes.io/instance={name}" if name else "")
    config_maps = cluster.find("config_map", label_selector=selector)
    if not config_maps and not namespace:
        with suppress(RefusedError):
            config_maps = cluster.find_everywhere("config_map", label_selector=selector)
    places = [
        (item["metadata"]["namespace"], item["metadata"]["name"].removesuffix("-settings")) for item in config_maps
    ]
    if not places:
        raise InputError(f"found no nasflow release in namespace {cluster.namespace}; {INSTALL_ADVICE}")
    if len(places) > 1:
        listed = ", ".join("/".join(place) for place in places)
        raise InputError(f"there are several nasflow releases ({listed}); choose with --namespace and --release")
    return open_release(*places[0])


def release_at(location: str) -> tuple[Release, str]:
    """Return the release that k8s://NAMESPACE/RELEASE/PATH names, and the S3 address that its pods use for PATH."""
    if not re.match(r"k8s://[^/]+/[^/]", location):
        raise InputError(f"cannot use {location!r}: write k8s://NAMESPACE/RELEASE")
    namespace, name, *path = location.removeprefix("k8s://").rstrip("/").split("/")
    release = open_release(namespace, name)
    return release, "/".join([release.settings.store.rstrip("/"), *path])
