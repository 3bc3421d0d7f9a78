"""Opening the store of an installed chart with only a kubeconfig."""

import os

from nasflow.cluster.forward import forward_services
from nasflow.cluster.release import Release
from nasflow.store.s3 import S3Store
from nasflow.store.s3_settings import KEYS, resolved


def open_release_store(location: str, release: Release, address: str, is_known: bool) -> S3Store:
    """Open a release's S3 store with the settings in its Secret, by port-forward when outside the cluster."""
    settings = release.s3_settings()
    if "AWS_ACCESS_KEY_ID" not in settings:  # Workload identity works only in pods.
        settings |= {name: value for name, value in resolved(os.environ).items() if name in KEYS}
    store = S3Store(address, settings, None if release.cluster.in_cluster else forward_services, is_known)
    store.location = location.rstrip("/")
    return store
