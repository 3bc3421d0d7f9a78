"""A background thread that follows all of a search's child Jobs with one Kubernetes watch."""

import time
from queue import SimpleQueue
from threading import Thread
from typing import NamedTuple

from nasflow.cluster.api import Cluster, Object
from nasflow.errors import NasflowError

RETRY_SECONDS = 2


class Changed(NamedTuple):
    """A watch event: one Job was added, modified or deleted."""

    job: Object
    deleted: bool = False


class Listed(NamedTuple):
    """A full listing of the Jobs. A Job that was created before `at` and is not listed has been deleted."""

    jobs: list[Object]
    at: float  # This is the monotonic time just before the listing was requested.


Update = Changed | Listed | NasflowError


def watch_jobs(cluster: Cluster, selector: str) -> SimpleQueue[Update]:
    """Start a thread that watches the matching Jobs, and return the queue that gets its updates and errors."""
    updates: SimpleQueue[Update] = SimpleQueue()

    def follow() -> None:
        while True:
            try:
                listed_at, listing = time.monotonic(), cluster.listing("job", label_selector=selector)
                updates.put(Listed([_trimmed_job(job) for job in listing["items"] or []], listed_at))
                # When the watch ends or its resourceVersion expires, the next listing covers any missed events.
                for event in cluster.watch_jobs(selector, listing["metadata"]["resourceVersion"]):
                    if event["type"] == "ERROR":
                        break
                    updates.put(Changed(_trimmed_job(event["object"]), event["type"] == "DELETED"))
            except NasflowError as error:
                updates.put(error)
            time.sleep(RETRY_SECONDS)

    Thread(target=follow, daemon=True).start()
    return updates


def _trimmed_job(job: Object) -> Object:
    """Return the Job without its pod template, labels and managed fields, which make up most of its size."""
    metadata = {key: value for key, value in job["metadata"].items() if key not in ("managedFields", "labels")}
    return {"metadata": metadata, "spec": {"suspend": job["spec"].get("suspend")}, "status": job.get("status", {})}
