"""Starting a search on a cluster, as a controller Job or as a pipeline run."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from nasflow.engines.kubeflow.client import Kfp
from nasflow.engines.kubeflow.run_pods import RunPods
from nasflow.engines.kubernetes import diagnosis
from nasflow.errors import InputError, NasflowError
from nasflow.records.outputs import Submitted
from nasflow.search.journal.journal import Journal, current_epoch
from nasflow.search.journal.ledger import CANCELLED, Owner
from nasflow.searches.parameters import pipeline_and_parameters
from nasflow.searches.submission import Submission, read_submission, write_submission
from nasflow.searches.target import POLL_SECONDS, START_GRACE_SECONDS, Target, await_job, prepare
from nasflow.spec.model import Spec

START_SECONDS = 60  # `submit` waits this long for a controller Job to start.
RUN_START_SECONDS = 120  # A pipeline run gets longer, because KFP runs two pods before the first task.
FIRST_POD_SECONDS = 10  # `submit` stops watching a run that has no pod after this long.


class KfpRun(NamedTuple):
    """The settings with which to create a pipeline run."""

    kfp: Kfp
    namespace: str | None
    experiment: str
    account: str | None


def submit_search(spec: Spec, target: Target, run: KfpRun | None) -> Submitted:
    """Start or resume a search, as a pipeline run if `run` is given and otherwise as Jobs.

    If the search has already finished, nothing starts, and both `page` and `job` are None. With `tracking`, a run or a
    Job starts even then, to send what the trackers lack, because they may be reachable only from the cluster.
    """
    submission = _submit_run(spec, target, run) if run else _submit_job(spec, target)
    page = run.kfp.page(submission.run) if run and submission and submission.run else None
    job = target.jobs.controller_name(submission.claim) if submission and not run else None
    return Submitted(search=target.store.location, page=page, job=job)


def _submit_job(spec: Spec, target: Target) -> Submission | None:
    """Prepare the search and create its controller Job. Return None if there is nothing to do."""
    jobs = target.jobs
    _refuse_if_running(target, None)
    jobs.dry_run(target.worker_changes, target.controller_changes)
    _, journal = prepare(spec, target)
    if journal.ledger.ending and not spec.tracking.names:
        return None
    submission = _submission(target, journal)
    name = jobs.controller_name(submission.claim)
    with _cancelled_on_error(target):
        write_submission(target.store, submission)
        for earlier in jobs.find("controller"):
            jobs.cluster.delete_job(earlier["metadata"]["name"])
        jobs.cluster.create_job(target.controller_job(submission.claim))
        try:
            await_job(target, name, diagnosis.is_running, START_SECONDS)
        except InputError:
            jobs.cluster.delete_job(name)
            raise
    return submission


def _submit_run(spec: Spec, target: Target, run: KfpRun) -> Submission | None:
    kfp, namespace = run.kfp, run.namespace
    if kfp.is_multi_user() and not namespace:
        if not target.release:
            raise InputError(f"{kfp.host} serves several users; give --namespace")
        namespace = target.release.cluster.namespace
    experiment = kfp.experiment(run.experiment, namespace)
    _refuse_if_running(target, kfp)
    manifest, journal = prepare(spec, target)
    if journal.ledger.ending and not spec.tracking.names:
        return None
    with _cancelled_on_error(target):
        pipeline, parameters = pipeline_and_parameters(manifest, journal.ledger, journal.head.epoch, target)
        id = kfp.start(pipeline, parameters, spec.name, experiment, run.account)
    submission = _submission(target, journal).model_copy(update={"host": kfp.host, "run": id})
    write_submission(target.store, submission)
    if journal.ledger.ending:  # The run will not claim the search, so there is no start to watch for.
        return submission
    fault = None
    with suppress(NasflowError):  # The run exists, so an outage while watching it must not fail the submission.
        fault = _fault_at_start(target, kfp, id, submission.claim)
    if fault:
        Journal(target.store).claim(Owner(engine=CANCELLED))
        kfp.terminate(id)
        raise InputError(f"the run {kfp.page(id)} cannot start: {fault}")
    return submission


def _fault_at_start(target: Target, kfp: Kfp, run: str, claim: str) -> str | None:
    """Watch a run until its first task claims the search, and return any fault that keeps the run from starting.

    KFP itself would wait forever for an image that cannot be pulled.
    """
    if not target.release:
        return None
    pods, started = RunPods(target.release.cluster, run), time.monotonic()
    last_healthy = started
    target.say("waiting for the run's first task")
    while current_epoch(target.store) == claim and (waited := time.monotonic() - started) < RUN_START_SECONDS:
        if waited > FIRST_POD_SECONDS and not pods.exist():  # The run is queued or in another namespace.
            break
        if (ending := kfp.final_state(run)) and current_epoch(target.store) == claim:
            return "; ".join(pods.errors()) or f"it ended as {ending}"
        if not (faults := [obstacle.reason for obstacle in pods.obstacles() if obstacle.is_fault]):
            last_healthy = time.monotonic()
        elif time.monotonic() - last_healthy > START_GRACE_SECONDS:
            return faults[0]
        time.sleep(POLL_SECONDS)
    return None


def _submission(target: Target, journal: Journal) -> Submission:
    release = target.release
    place = {"namespace": release.cluster.namespace, "release": release.name} if release else {}
    return Submission(claim=journal.head.epoch, address=target.address, **place)


def _refuse_if_running(target: Target, kfp: Kfp | None) -> None:
    earlier = read_submission(target.store)
    has_job = target.release and any(not diagnosis.outcome(job) for job in target.jobs.find("controller"))
    # After its search has ended, a run may still be passing through empty rounds, and a Job sending to its trackers.
    if not (has_job or (earlier and earlier.run)) or (head := Journal(target.store).head).ledger.ending:
        return
    has_run = False
    if earlier and earlier.run:
        has_run = not kfp.final_state(earlier.run) if kfp and earlier.host == kfp.host else head.run == earlier.claim
    if has_job or has_run:
        raise InputError(f"{target.store.location} is already running; follow it with `status --wait`, or `cancel` it")


@contextmanager
def _cancelled_on_error(target: Target) -> Iterator[None]:
    """Mark the search as cancelled if the block fails, so that `status` does not keep waiting for a controller."""
    try:
        yield
    except NasflowError:
        with suppress(NasflowError):
            if not (journal := Journal(target.store)).ledger.ending:
                journal.claim(Owner(engine=CANCELLED))
        raise
