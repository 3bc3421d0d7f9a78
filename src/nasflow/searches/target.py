"""Finding where a submitted search will run, and preparing its data there."""

import json
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from nasflow.cluster.api import Object
from nasflow.cluster.release import Release, find_release
from nasflow.data.settings import NO_DATA
from nasflow.data.sources.opening import volume_mount
from nasflow.engines.kubernetes import diagnosis
from nasflow.engines.kubernetes.manifests import SearchJobs
from nasflow.engines.kubernetes.templates import (
    DEFAULT_GPU_RESOURCE,
    changes_from_flags,
    in_container,
    merged,
    pod_template,
    read_pod_template,
)
from nasflow.errors import InputError, NasflowError
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.ledger import SUBMITTED, Owner
from nasflow.search.manifest import Manifest, read_manifest
from nasflow.search.setup import sent_inputs
from nasflow.search.setup.start import search_store, start_search
from nasflow.spec.model import Spec
from nasflow.spec.tracking import without_secrets
from nasflow.store import release_of
from nasflow.store.base import Store
from nasflow.store.s3_settings import resolved
from nasflow.tracking.pods import store_tracking

POLL_SECONDS = 1
# A problem that keeps a pod from starting is tolerated for this long, so that the kubelet can retry an image pull.
START_GRACE_SECONDS = 20


@dataclass(frozen=True)
class Target:
    """The destination of a submission: the store, the Helm release and the changes to its pod templates."""

    store: Store  # This is the search's own store, at STORE/NAME.
    release: Release | None
    worker_changes: Object  # These changes are merged into the release's pod template for workers.
    controller_changes: Object

    def say(self, line: str) -> None:
        """Print a progress line to standard error."""
        print(line, file=sys.stderr, flush=True)

    @property
    def address(self) -> str:
        """The search's store address, as pods see it. A k8s:// address resolves to an S3 address."""
        _, address = release_of(self.store.location) or (None, self.store.location)
        return address

    @property
    def jobs(self) -> SearchJobs:
        """The search's Jobs. Raises `InputError` if there is no release."""
        if not self.release:
            raise InputError("this needs the nasflow chart; install it, and give --release or --kubeconfig")
        return SearchJobs(self.release, self.address)

    @property
    def worker_pod(self) -> Object:
        """The workers' pod template: the release's, if there is one, with the user's changes merged in."""
        if self.release:
            return pod_template(self.release.settings.worker, self.worker_changes)
        return dict(merged(in_container(), self.worker_changes))

    @property
    def has_gpus(self) -> bool:
        """Whether the workers ask for GPUs. With neither a chart nor `--gpus`, the pipeline's default of 1 applies."""
        release = self.release
        limits = self.worker_pod["spec"]["containers"][0].get("resources", {}).get("limits", {})
        resource = release.settings.gpu_resource if release else DEFAULT_GPU_RESOURCE
        return str(limits.get(resource, 0 if release else 1)) != "0"

    @property
    def worker_changes_text(self) -> str:
        return json.dumps(self.worker_changes, ensure_ascii=False)

    def controller_job(self, claim: str) -> Object:
        return self.jobs.controller(claim, self.worker_changes_text, self.controller_changes)

    def preparation_job(self, spec: Spec) -> Object | None:
        """Return the Job that prepares the data, or None if this machine can read the data itself."""
        source, has_keys = spec.data.source, resolved(os.environ).get("AWS_ACCESS_KEY_ID")
        if not volume_mount(source) and (has_keys or not source.startswith("s3://")):
            return None
        text = json.dumps(spec.model_dump(mode="json", exclude_unset=True), ensure_ascii=False)
        return self.jobs.preparation(text, source, uuid4().hex, self.controller_changes, self.has_gpus)


def find_target(
    spec: Spec,
    *,
    needs_chart: bool,
    store: str | None,
    image: str | None,
    gpus: int | None,
    pod_template: Path | None,
    service_account: str | None,
    namespace: str | None,
    release: str | None,
) -> Target:
    """Find the installed chart and the search's store. A pipeline with a store and an image needs no chart."""
    if (own_gpus := spec.space.gpus_for_each_trial) is not None:
        if gpus not in (None, own_gpus):
            raise InputError(f"--gpus is {gpus}, but space.gpus is {own_gpus}; give only one of them")
        gpus = own_gpus
    template = read_pod_template(pod_template) if pod_template else {}
    chart, _ = release_of(store or "") or (None, None)  # A k8s:// address names its release.
    if store is not None and not chart and not store.startswith("s3://"):
        raise InputError(f"pods cannot reach --store {store!r}; give s3://bucket/prefix, or leave it to the chart")
    if not chart and (needs_chart or release or not (store and image)):
        try:
            chart = find_release(namespace, release)
        except InputError as error:
            raise InputError(
                str(error) if needs_chart else f"{error}. With no chart, give --store and --image"
            ) from None
    return Target(
        store=search_store(store or (chart.location if chart else ""), spec.name),
        release=chart,
        worker_changes=changes_from_flags(template, image, gpus, chart),
        controller_changes={"spec": {"serviceAccountName": service_account}} if service_account else {},
    )


def prepare(spec: Spec, target: Target) -> tuple[Manifest, Journal]:
    """Prepare the data and start the search in the store.

    The data is prepared on this machine and uploaded, unless only the cluster can read it. In that case a Job prepares
    it.
    """
    manifest, journal = _prepare_here_or_in_a_job(spec, target)
    store_tracking(target.store, manifest, spec.tracking)
    if (uri := spec.tracking.mlflow) and without_secrets(uri) != uri:
        advice = "put MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD in the store's Secret"
        target.say(f"warning: pods get tracking.mlflow as {without_secrets(uri)}, with no password; {advice}")
    for warning in manifest.task.warnings:
        target.say(f"warning: {warning}")
    return manifest, journal


def _prepare_here_or_in_a_job(spec: Spec, target: Target) -> tuple[Manifest, Journal]:
    source = spec.data.source
    if not (job := target.preparation_job(spec)):
        target.say(f"preparing {'your command' if source == NO_DATA else source} for {target.store.location}")
        return start_search(target.store, spec, None, Owner(engine=SUBMITTED), target.has_gpus)
    target.say(f"preparing {source} in the cluster")
    jobs, name = target.jobs, job["metadata"]["name"]
    sent_inputs.send_inputs(spec, target.store, target.has_gpus)
    try:
        jobs.cluster.create_job(job)
        if await_job(target, name, lambda job: False, None) == "failed":
            failure = diagnosis.failure(jobs.cluster, name)
            raise (InputError if failure.is_fault else NasflowError)(f"cannot prepare the data: {failure.loss.reason}")
    finally:
        target.store.delete(sent_inputs.KEY)
        jobs.cluster.delete_job(name)
    return read_manifest(target.store), Journal(target.store)


def await_job(target: Target, name: str, until: Callable[[Object], bool], seconds: float | None) -> str | None:
    """Wait until the Job ends, `until` accepts it or `seconds` pass, and return its outcome or None.

    A deleted Job counts as failed. Raise `InputError` if the Job cannot start for a reason that someone must fix, such
    as an image that cannot be pulled.
    """
    cluster, started, reported_kinds = target.jobs.cluster, time.monotonic(), set()
    last_healthy = started
    while job := cluster.read("job", name):
        waited = time.monotonic() - started
        if diagnosis.outcome(job) or until(job) or (seconds is not None and waited > seconds):
            return diagnosis.outcome(job)
        obstacles = list(diagnosis.obstacles(cluster, f"job-name={name}", [job]))
        if not any(obstacle.is_fault for obstacle in obstacles):
            last_healthy = time.monotonic()
        for obstacle in obstacles:
            if obstacle.is_fault and time.monotonic() - last_healthy > START_GRACE_SECONDS:
                raise InputError(f"the Job {name} cannot start: {obstacle.reason}")
            if (kind := obstacle.reason.partition(":")[0]) not in reported_kinds:
                reported_kinds.add(kind)
                target.say(f"waiting: {obstacle.reason}")
        time.sleep(POLL_SECONDS)
    return "failed"
