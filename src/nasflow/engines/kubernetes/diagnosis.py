"""Diagnosing why a Job is waiting or why it failed."""

import re
import signal
from collections.abc import Sequence
from typing import NamedTuple

from nasflow.cluster.api import Cluster, Object
from nasflow.engines.kubernetes.templates import CONTAINER
from nasflow.records.trial import log_tail
from nasflow.search.recovery.retries import AttemptOutcome

PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
STARTING_REASONS = ("ContainerCreating", "PodInitializing")
SIGTERM_EXIT_CODE = 128 + signal.SIGTERM
# These exit codes mean a usage error, a command that is not executable, a missing command, and a runtime start error.
CANNOT_START_CODES = (2, 126, 127, 128)
PODS_EXAMINED = 100  # At most this many pending pods are fetched for a diagnosis.
MAX_MESSAGE_LENGTH = 500


class Obstacle(NamedTuple):
    """A reason why a Job or its pod is not running yet."""

    reason: str
    is_fault: bool  # A fault needs someone to fix it. Other obstacles, such as a full cluster, may clear by themselves.


class Failure(NamedTuple):
    """The reason why a Job left no result, and whether the cluster's set-up is to blame."""

    loss: AttemptOutcome
    is_fault: bool = False  # A fault lies in the set-up, so any other pod would fail too.


def outcome(job: Object) -> str | None:
    """Return `succeeded` or `failed` as soon as the Job's outcome is certain, and None until then."""
    status = job.get("status", {})
    conditions = {condition["type"] for condition in status.get("conditions", []) if condition["status"] == "True"}
    if status.get("succeeded"):
        return "succeeded"
    return "failed" if conditions & {"Failed", "FailureTarget"} else None


def is_running(job: Object) -> bool:
    return bool(job.get("status", {}).get("ready"))


def obstacles(cluster: Cluster, selector: str, jobs: Sequence[Object]) -> list[Obstacle]:
    """Return the reasons why these Jobs are not running, using at most three API requests."""
    idle = [job for job in jobs if not is_running(job) and not outcome(job)]
    if not idle:
        return []
    job_obstacles = []
    if any(job["spec"].get("suspend") for job in idle):
        job_obstacles.append(Obstacle("queued: the Job is suspended until its queue admits it", is_fault=False))
    if podless := [job for job in idle if not job["spec"].get("suspend") and not job.get("status", {}).get("active")]:
        job_obstacles += [refusal(message) for message in _latest_warning(cluster, podless[0])]
    return job_obstacles + pod_obstacles(cluster, selector)


def pod_obstacles(cluster: Cluster, selector: str) -> list[Obstacle]:
    """Return the distinct reasons why the matching pods are still pending."""
    pods = cluster.find("pod", label_selector=selector, field_selector="status.phase=Pending", limit=PODS_EXAMINED)
    pending = list(filter(None, map(_pod_obstacle, pods)))
    if starting := [pod for pod in pods if pod["spec"].get("nodeName") and not _pod_obstacle(pod)]:
        warnings = _latest_warning(cluster, starting[0])
        pending += [Obstacle(f"starting: {_short(text)}", is_fault=False) for text in warnings]
    return sorted(set(pending))


def refusal(message: str) -> Obstacle:
    """Classify the API server's refusal to create a Job or its pod. A full quota is not a fault."""
    message = _short(message.split("is forbidden: ")[-1])
    if message.startswith("exceeded quota") or "resourcequota" in message or "status unknown for quota" in message:
        return Obstacle(f"quota: {message}", is_fault=False)
    return Obstacle(f"Kubernetes refuses it: {message}", is_fault=True)


def failure(cluster: Cluster, job: str) -> Failure:
    """Explain why a Job failed, from the status of its latest failed pod."""
    pods = cluster.find("pod", label_selector=f"job-name={job}")
    pods = [pod for pod in pods if pod["status"].get("phase") == "Failed"]
    pod = max(pods, key=lambda pod: pod["metadata"]["creationTimestamp"], default=None)
    if not pod or "deletionTimestamp" in pod["metadata"] or _condition(pod, "DisruptionTarget", "True"):
        return Failure(AttemptOutcome(reason="its pod was deleted or evicted", attempts=None))
    status = pod["status"]
    if status.get("reason") == "DeadlineExceeded":
        return Failure(
            AttemptOutcome(
                reason=f"it passed its deadline of {pod['spec']['activeDeadlineSeconds']:,} s",
                attempts=1,
                log=_log(pod),
            )
        )
    failed = [container for container in _containers(pod) if container["state"].get("terminated", {}).get("exitCode")]
    if status.get("reason") or not failed:
        reason = f"its node refused or ended it: {_short(status.get('message', 'no reason'))}"
        return Failure(AttemptOutcome(reason=reason, attempts=None), is_fault=True)
    name, termination = failed[0]["name"], failed[0]["state"]["terminated"]
    if termination["reason"] == "OOMKilled":
        limit = pod["spec"]["containers"][0]["resources"].get("limits", {}).get("memory", "none")
        # The trial gets two attempts, because the node rather than the pod may have run out of memory.
        return Failure(
            AttemptOutcome(reason=f"it ran out of memory (OOMKilled; the limit is {limit})", attempts=2, log=_log(pod))
        )
    if termination["exitCode"] == SIGTERM_EXIT_CODE or termination["reason"] in ("ContainerStatusUnknown", "Unknown"):
        return Failure(AttemptOutcome(reason="its pod was stopped", attempts=None))
    lines = termination.get("message", "").strip().splitlines() or [termination["reason"]]
    if lines[-1].startswith("error: "):
        return Failure(AttemptOutcome(reason=_short(lines[-1].removeprefix("error: ")), attempts=None), is_fault=True)
    reason = f"its container exited with code {termination['exitCode']}: {' '.join(lines[-3:])[-MAX_MESSAGE_LENGTH:]}"
    never_trained = name != CONTAINER or termination["exitCode"] in CANNOT_START_CODES or "exec format error" in reason
    if never_trained:
        return Failure(AttemptOutcome(reason=reason, attempts=None), is_fault=True)
    return Failure(AttemptOutcome(reason=reason, log=_log(pod)))


def _pod_obstacle(pod: Object) -> Obstacle | None:
    if unscheduled := _condition(pod, "PodScheduled", "False"):
        message = re.split(r" no new claims| preemption:", unscheduled.get("message", ""))[0]
        return Obstacle(f"unschedulable: {_short(message)}", is_fault="not found" in message)
    for container in _containers(pod):
        waiting = container["state"].get("waiting", {})
        message = _short(waiting.get("message", ""))
        if waiting.get("reason") in PULL_FAILURES:
            return Obstacle(f"the image {container['image']} cannot be pulled: {message}", is_fault=True)
        if waiting.get("reason", STARTING_REASONS[0]) not in STARTING_REASONS:
            return Obstacle(f"the container cannot be created: {message}", is_fault=True)
    return None


def _latest_warning(cluster: Cluster, about: Object) -> list[str]:
    """Return a list with the object's latest warning message other than a scheduling failure, or an empty list."""
    events = cluster.find("event", field_selector=f"involvedObject.uid={about['metadata']['uid']},type=Warning")
    events = [event for event in events if event["reason"] != "FailedScheduling"]
    return [event["message"] for event in sorted(events, key=lambda event: event["lastTimestamp"] or "")[-1:]]


def _log(pod: Object) -> str | None:
    """Return the end of the pod's log, which Kubernetes keeps as a failed container's termination message."""
    return log_tail(container["state"].get("terminated", {}).get("message", "") for container in _containers(pod))


def _containers(pod: Object) -> list[Object]:
    return [*pod["status"].get("initContainerStatuses", []), *pod["status"].get("containerStatuses", [])]


def _condition(pod: Object, kind: str, status: str) -> Object | None:
    conditions = pod["status"].get("conditions", [])
    return next(
        (condition for condition in conditions if (condition["type"], condition["status"]) == (kind, status)), None
    )


def _short(message: str) -> str:
    return " ".join(message.split())[:MAX_MESSAGE_LENGTH]
