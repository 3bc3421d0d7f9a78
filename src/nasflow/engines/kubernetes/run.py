"""The program of a controller pod."""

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

ENGINE = "kubernetes"


def claim_for_pod(store: Store, claim: str) -> Journal:
    """A new epoch each time that the pod starts, since its forerunner may live on behind a broken network."""
    journal = Journal(store)
    return journal if journal.ledger.ending else journal.claim(Owner(engine=ENGINE, run=claim))


def run_jobs(manifest: Manifest, journal: Journal, jobs: SearchJobs, changes: Object, observer: Observer) -> None:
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
        controller.give_up(f"no child can run: {error}. Mend that and submit again; no trial is lost")


def clear_away(jobs: SearchJobs, journal: Journal, claim: str) -> None:
    """Once the search has ended or changed hands. The controller's own Job goes last: the store has the outcome."""
    owner = journal.head.owner
    if owner and owner.run == claim and not journal.ledger.ending:
        return  # a later pod of this same run has it
    if journal.ledger.ending or (owner and owner.engine in (CANCELLED, "local")):
        for job in jobs.find("worker"):
            jobs.cluster.delete_job(job["metadata"]["name"])
    jobs.cluster.delete_job(jobs.controller_name(claim))


def _asynchronous_by_default(manifest: Manifest) -> Manifest:
    """Rounds leave GPUs idle, so here they have to be asked for."""
    if "mode" in manifest.given.get("budget", {}):
        return manifest
    budget = manifest.spec.budget.model_copy(update={"mode": "async"})
    return manifest.model_copy(update={"spec": manifest.spec.model_copy(update={"budget": budget})})
