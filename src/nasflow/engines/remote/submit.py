"""Starting a search on a cluster: as a controller's Job, or as a pipeline's run."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from nasflow.engines.jobs import diagnosis
from nasflow.engines.jobs.templates import DEFAULT_GPU_RESOURCE, merged, pod_template
from nasflow.engines.pipeline import rounds_with_spares
from nasflow.engines.remote.kfp import Kfp, compiled_pipelines
from nasflow.engines.remote.submission import Submission, read_submission, write_submission
from nasflow.engines.remote.target import Target, await_job, prepare
from nasflow.errors import InputError, NasflowError
from nasflow.search.journal import Journal
from nasflow.search.ledger import CANCELLED, Owner
from nasflow.search.records import Manifest
from nasflow.spec import Spec

START_SECONDS = 60
# A workflow's record must fit 1 MiB. A child adds 3 pods to it and a round about 6.
MAX_WORKFLOW_PODS = 2100


class KfpRun(NamedTuple):
    kfp: Kfp
    namespace: str | None
    experiment: str
    account: str | None


def submit_job(spec: Spec, target: Target) -> Submission | None:
    """None if the search has already finished."""
    jobs = target.jobs
    _refuse_if_running(target, None)
    jobs.rehearse(target.worker_changes, target.controller_changes)
    _, journal = prepare(spec, target)
    if journal.ledger.ending:
        return None
    submission = _submission(target, journal)
    name = jobs.controller_name(submission.claim)
    with _cancelled_on_error(target):
        write_submission(target.store, submission)
        for earlier in jobs.find("controller"):
            jobs.cluster.delete_job(earlier["metadata"]["name"])
        changes = json.dumps(target.worker_changes, ensure_ascii=False)
        jobs.cluster.create_job(jobs.controller(submission.claim, changes, target.controller_changes))
        try:
            await_job(target, name, diagnosis.is_running, START_SECONDS)
        except InputError:
            jobs.cluster.delete_job(name)
            raise
    return submission


def submit_run(spec: Spec, target: Target, run: KfpRun) -> Submission | None:
    kfp, namespace = run.kfp, run.namespace
    if kfp.is_multi_user() and not namespace:
        if not target.release:
            raise InputError(f"{kfp.host} serves several users; give --namespace")
        namespace = target.release.cluster.namespace
    experiment = kfp.experiment(run.experiment, namespace)
    _refuse_if_running(target, kfp)
    manifest, journal = prepare(spec, target)
    if journal.ledger.ending:
        return None
    with _cancelled_on_error(target):
        if reason := _why_asynchronous(manifest, journal, target):
            needs = "" if target.release else "; it needs the chart, as the release `nasflow`, in the run's namespace"
            target.say(f"using the asynchronous pipeline, since {reason}{needs}")
            pipeline, parameters = "async", _asynchronous_parameters(target)
        else:
            pipeline, parameters = round_pipeline(manifest.spec), _round_parameters(target)
        # The address stands for the spec: the search is in the store already, and its data may be out of reach.
        parameters |= {"spec": f"{target.address}@{journal.head.epoch}", "store": target.address.rpartition("/")[0]}
        parameters |= {"secret": target.release.settings.secret} if target.release else {}
        id = kfp.start(pipeline, parameters, spec.name, experiment, run.account)
    submission = _submission(target, journal).model_copy(update={"host": kfp.host, "run": id})
    write_submission(target.store, submission)
    return submission


def round_pipeline(spec: Spec) -> str:
    """Only a name for the UI: given a stored search, any of them runs that search's own strategies."""
    kind, *others = {strategy.kind for strategy in spec.strategies}
    return kind if not others and kind in compiled_pipelines() else "all"


def _submission(target: Target, journal: Journal) -> Submission:
    release = target.release
    place = {"namespace": release.cluster.namespace, "release": release.name} if release else {}
    return Submission(claim=journal.head.epoch, address=target.address, **place)


def _refuse_if_running(target: Target, kfp: Kfp | None) -> None:
    earlier = read_submission(target.store)
    has_job = target.release and any(not diagnosis.outcome(job) for job in target.jobs.find("controller"))
    has_run = False
    if earlier and earlier.run and kfp and earlier.host == kfp.host:
        has_run = not kfp.ending(earlier.run)
    elif earlier and earlier.run:
        head = Journal(target.store).head
        has_run = head.run == earlier.claim and not head.ledger.ending
    if has_job or has_run:
        raise InputError(f"{target.store.location} is already running; follow it with `status --wait`, or `cancel` it")


@contextmanager
def _cancelled_on_error(target: Target) -> Iterator[None]:
    """Or `status` would go on waiting for a controller."""
    try:
        yield
    except NasflowError:
        with suppress(NasflowError):
            Journal(target.store).claim(Owner(engine=CANCELLED))
        raise


def _why_asynchronous(manifest: Manifest, journal: Journal, target: Target) -> str | None:
    trials = sum(manifest.planned.values()) - len(journal.ledger.results)
    rounds = rounds_with_spares(manifest, journal.ledger)
    if manifest.spec.budget.mode == "async":
        return "budget.mode is async"
    if 3 * trials + 6 * rounds > MAX_WORKFLOW_PODS:
        return f"{trials:,} trials in up to {rounds:,} rounds are too many for one workflow"
    own = target.worker_changes.get("spec", {}).get("containers", [])
    only_flags = target.worker_changes in ({}, {"spec": {"containers": own}}) and all(
        each.keys() <= {"name", "image", "resources"} for each in own
    )
    if not only_flags or (target.release and target.release.settings.worker.changes):
        return "only its children take a pod template"
    return None


def _round_parameters(target: Target) -> dict[str, Any]:
    release = target.release
    pod = (pod_template(release.settings.worker, target.worker_changes) if release else target.worker_changes)["spec"]
    container, gpu = pod["containers"][0], release.settings.gpu_resource if release else DEFAULT_GPU_RESOURCE
    resources = container.get("resources", {})
    amounts = merged(resources.get("requests", {}), resources.get("limits", {}))
    parameters = {
        "image": container["image"],
        "gpu_resource": gpu,
        "node_selector": pod.get("nodeSelector", {}),
        "tolerations": pod.get("tolerations", []),
    }
    names = {"gpus": gpu, "cpu": "cpu", "memory": "memory"}
    return parameters | {name: str(amounts[key]) for name, key in names.items() if key in amounts}


def _asynchronous_parameters(target: Target) -> dict[str, Any]:
    release = target.release
    pod = pod_template(release.settings.controller, target.controller_changes) if release else target.worker_changes
    # As text, because KFP turns the integers in a map into floats.
    changes = json.dumps(target.worker_changes, ensure_ascii=False)
    parameters = {"image": pod["spec"]["containers"][0]["image"], "pod_template": changes}
    return parameters | ({"release": release.name} if release else {})
