"""An installed chart, through the ConfigMap that it leaves for the command line and the controller."""

import re
from base64 import b64decode
from contextlib import suppress
from functools import cache

from pydantic import BaseModel, ValidationError

from nasflow.cluster.api import Cluster, Object
from nasflow.errors import InputError, RefusedError

SELECTOR = "app.kubernetes.io/name=nasflow,app.kubernetes.io/component=settings"
INSTALL = "install the chart, or give --namespace and --release"


class Role(BaseModel):
    pod: Object  # the chart's own pod template
    changes: Object  # the user's, to be merged into it


class Seconds(BaseModel):
    training: int
    queued: int
    starting: int
    orphaned: int
    kept: int


class ReleaseSettings(BaseModel):
    store: str
    secret: str
    gpu_resource: str
    worker: Role
    controller: Role
    seconds: Seconds


class Release:
    def __init__(self, cluster: Cluster, name: str) -> None:
        self.cluster = cluster
        self.name = name
        self.location = f"k8s://{cluster.namespace}/{name}"
        if not (found := cluster.read("config_map", f"{name}-settings")):
            raise InputError(f"namespace {cluster.namespace} has no nasflow release named {name!r}; {INSTALL}")
        try:
            self.settings = ReleaseSettings.model_validate_json(found.get("data", {}).get("settings.json", ""))
        except ValidationError:
            raise InputError(f"the ConfigMap {name}-settings is not this nasflow's; upgrade the chart") from None

    def s3_settings(self) -> dict[str, str]:
        if not (secret := self.cluster.read("secret", self.settings.secret)):
            raise InputError(f"namespace {self.cluster.namespace} has no Secret {self.settings.secret}; create it")
        return {key: b64decode(value).decode(errors="replace") for key, value in secret.get("data", {}).items()}


@cache
def open_release(namespace: str | None, name: str) -> Release:
    return Release(Cluster(namespace), name)


def find_release(namespace: str | None, name: str | None) -> Release:
    """Without a namespace: the kubeconfig's, and then any."""
    if namespace and name:
        return open_release(namespace, name)
    cluster = Cluster(namespace)
    selector = SELECTOR + (f",app.kubernetes.io/instance={name}" if name else "")
    found = cluster.find("config_map", label_selector=selector)
    if not found and not namespace:
        with suppress(RefusedError):
            found = cluster.find_everywhere("config_map", label_selector=selector)
    places = [(each["metadata"]["namespace"], each["metadata"]["name"].removesuffix("-settings")) for each in found]
    if not places:
        raise InputError(f"found no nasflow release in namespace {cluster.namespace}; {INSTALL}")
    if len(places) > 1:
        listed = ", ".join("/".join(place) for place in places)
        raise InputError(f"there are several nasflow releases ({listed}); choose with --namespace and --release")
    return open_release(*places[0])


def release_at(location: str) -> tuple[Release, str]:
    """The release that k8s://NAMESPACE/RELEASE/PATH names, and the S3 address that its pods know the path by."""
    if not re.match(r"k8s://[^/]+/[^/]", location):
        raise InputError(f"cannot use {location!r}: write k8s://NAMESPACE/RELEASE")
    namespace, name, *path = location.removeprefix("k8s://").rstrip("/").split("/")
    release = open_release(namespace, name)
    return release, "/".join([release.settings.store.rstrip("/"), *path])
