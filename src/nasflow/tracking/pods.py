"""Tracking on a cluster, where the pods learn of the trackers from the manifest that the submission wrote."""

from pathlib import Path, PurePosixPath

from nasflow.records.migrations import FORMAT
from nasflow.records.storage import write_record
from nasflow.search.manifest import MANIFEST, Manifest
from nasflow.spec.tracking import Tracking
from nasflow.store.base import Store
from nasflow.store.s3_settings import OWN_PREFIX

# This maps MLflow's keys of the store's Secret to their variables in a pipeline's task. A Job's pod gets every key.
MLFLOW_VARIABLES = {
    f"MLFLOW_{name}": f"{OWN_PREFIX}MLFLOW_{name}"
    for name in ("TRACKING_USERNAME", "TRACKING_PASSWORD", "TRACKING_TOKEN", "EXPERIMENT_NAME", "S3_ENDPOINT_URL")
}


def pod_tracking(store: Store, manifest: Manifest) -> Tracking:
    """Return a search's trackers. A relative folder lies beside the search, since a pod's own files are lost."""
    tracking = manifest.spec.tracking
    if not (folder := tracking.tensorboard) or "://" in folder or Path(folder).is_absolute():
        return tracking
    parts = [part for part in PurePosixPath(folder).parts if part not in ("..", "~")]
    return tracking.model_copy(update={"tensorboard": "/".join([store.location.rpartition("/")[0] or ".", *parts])})


def store_tracking(store: Store, manifest: Manifest, tracking: Tracking) -> None:
    """Put the user's trackers in the manifest of a finished search, which starting it again leaves as it is."""
    if tracking.model_dump() != manifest.spec.tracking.model_dump():
        spec = manifest.spec.model_copy(update={"tracking": tracking})
        given = manifest.given | {"tracking": tracking.model_dump(exclude_unset=True)}
        write_record(store, MANIFEST, manifest.model_copy(update={"format": FORMAT, "spec": spec, "given": given}))
