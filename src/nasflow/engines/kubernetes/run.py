"""The work of a controller pod: claiming the search, running its Jobs and cleaning up."""

from collections.abc import Iterator
from contextlib import contextmanager

from nasflow.cluster.api import Object
from nasflow.engines.kubernetes.faults import ChildrenCannotRunError
from nasflow.engines.kubernetes.manifests import SearchJobs
from nasflow.engines.kubernetes.workers import JobWorkers
from nasflow.engines.loop import Observer, drive
from nasflow.search.controller import Controller
from nasflow.search.journal.heartbeat import BEAT_SECONDS, write_heartbeat
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.ledger import CANCELLED, Owner
from nasflow.search.manifest import Manifest
from nasflow.store.base import Store
from nasflow.tracking.launch import tracked
from nasflow.tracking.patience import THOROUGH
from nasflow.tracking.pods import pod_tracking

ENGINE = "kubernetes"


def claim_for_pod(store: Store, claim: str) -> Journal:
    """Claim the search under a new epoch, unless the search has ended.

    Every start of the pod takes a new epoch, because the previous pod may still run behind a network partition.
    """
    journal = Journal(store)
    return journal if journal.ledger.ending else journal.claim(Owner(engine=ENGINE, run=claim))


def run_jobs(manifest: Manifest, journal: Journal, jobs: SearchJobs, changes: Object, observer: Observer) -> None:
    """Run a claimed search to its end as Jobs, and give up if a cluster problem blocks every trial."""
    if journal.ledger.ending:
        return
    store, head = journal.store, journal.head
    heartbeat = write_heartbeat(store, head.run, [])

    def report(waiting: list[str]) -> None:
        nonlocal heartbeat
        journal.check_claim(head.epoch)
        for reason in sorted(set(waiting) - set(heartbeat.waiting)):
            observer.say(f"waiting: {reason}")
        if waiting != heartbeat.waiting or heartbeat.age > min(BEAT_SECONDS, jobs.seconds.orphaned / 4):
            heartbeat = write_heartbeat(store, head.run, waiting)

    controller = Controller(_asynchronous_by_default(manifest), journal)
    try:
        workers = JobWorkers(jobs, journal, changes, manifest.spec.budget.per_pod, report)
        drive(controller, workers, observer, workers.adopted)
    except ChildrenCannotRunError as error:
        controller.give_up(f"no child can run: {error}. Fix that and submit again; no trial is lost")


@contextmanager
def tracked_in_pod(manifest: Manifest, journal: Journal, jobs: SearchJobs) -> Iterator[None]:
    """Send the search to its trackers during the block and, unless a pipeline's last task will do so, after it."""
    tracking = pod_tracking(journal.store, manifest)
    is_job = tracking.names and jobs.find("controller")
    with tracked(journal.store, tracking, THOROUGH if is_job else None):
        yield
    if is_job:
        journal.refresh()  # The search may have been extended meanwhile, and its new Jobs are no leftovers.


def delete_leftover_jobs(jobs: SearchJobs, journal: Journal, claim: str) -> None:
    """Delete the Jobs that are left once the search has ended or another run has taken it over.

    The controller's Job is deleted last. Its log is not needed, because the store holds the outcome.
    """
    owner = journal.head.owner
    if owner and owner.run == claim and not journal.ledger.ending:
        return  # A newer controller pod of the same run owns the search, and still needs the Jobs.
    if journal.ledger.ending or (owner and owner.engine in (CANCELLED, "local")):
        for job in jobs.find("worker"):
            jobs.cluster.delete_job(job["metadata"]["name"])
    jobs.cluster.delete_job(jobs.controller_name(claim))


def _asynchronous_by_default(manifest: Manifest) -> Manifest:
    """Make the budget's mode `async` unless the user set a mode, because rounds leave GPUs idle."""
    if "mode" in manifest.given.get("budget", {}):
        return manifest
    budget = manifest.spec.budget.model_copy(update={"mode": "async"})
    return manifest.model_copy(update={"spec": manifest.spec.model_copy(update={"budget": budget})})
