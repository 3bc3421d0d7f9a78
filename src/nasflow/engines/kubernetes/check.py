"""The check behind `helm test`."""

import os

from nasflow.cluster.release import Release
from nasflow.engines.kubernetes.manifests import SearchJobs
from nasflow.errors import NasflowError
from nasflow.store import open_store

PROBE = ".check/probe"


def check_release(release: Release) -> None:
    """Fail unless the release's store can be written and read, and Kubernetes accepts its Jobs."""
    store, content = open_store(release.settings.store), os.urandom(16)
    store.put(PROBE, content)
    round_trips = store.get(PROBE) == content and PROBE in store.keys(PROBE.partition("/")[0])
    store.delete(PROBE)
    if not round_trips:
        raise NasflowError(f"{store.location} does not give back what was just written to it")
    jobs = SearchJobs(release, f"{store.location}/check")
    jobs.find()
    jobs.dry_run({}, {})
