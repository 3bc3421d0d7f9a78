"""The check that `helm test` runs on an installed release."""

import os

from nasflow.cluster.release import Release
from nasflow.engines.kubernetes.manifests import SearchJobs
from nasflow.errors import NasflowError
from nasflow.store import open_store

TEST_KEY = ".check/probe"


def check_release(release: Release) -> None:
    """Fail unless the release's store can be written and read, and Kubernetes accepts its Jobs."""
    store, content = open_store(release.settings.store), os.urandom(16)
    store.put(TEST_KEY, content)
    round_trips = store.get(TEST_KEY) == content and TEST_KEY in store.keys(TEST_KEY.partition("/")[0])
    store.delete(TEST_KEY)
    if not round_trips:
        raise NasflowError(f"{store.location} does not give back what was just written to it")
    jobs = SearchJobs(release, f"{store.location}/check")
    jobs.find()
    jobs.dry_run({}, {})
