"""Running a search's timing agent as a Job on its cluster."""

from collections.abc import Mapping
from pathlib import Path

from nasflow.cluster.release import open_release
from nasflow.engines.kubernetes.manifests import SearchJobs
from nasflow.engines.kubernetes.templates import merged, read_pod_template
from nasflow.errors import InputError
from nasflow.search.manifest import read_manifest
from nasflow.searches.submission import read_submission
from nasflow.store import open_store, release_of


def start_agent_job(location: str, node_selector: Mapping[str, str], pod_template: Path | None) -> str:
    """Create the agent's Job, in place of any earlier one, and return its name."""
    store = open_store(location)
    if not read_manifest(store).spec.latency.agent:
        raise InputError(f"{store.location} uses no agent; submit a search with --set latency.agent=true")
    if place := release_of(location):
        jobs = SearchJobs(*place)
    elif (submission := read_submission(store)) and submission.release:
        jobs = SearchJobs(open_release(submission.namespace, submission.release), submission.address)
    else:
        raise InputError(f"{store.location} was not submitted through nasflow's chart, so it cannot have an agent Job")
    changes = merged(
        read_pod_template(pod_template) if pod_template else {},
        {"spec": {"nodeSelector": dict(node_selector)}},
        keep_nulls=True,
    )
    earlier, job = jobs.find("agent"), jobs.agent(changes)
    jobs.cluster.create_job(job)
    for each in earlier:
        jobs.cluster.delete_job(each["metadata"]["name"])
    return str(job["metadata"]["name"])
