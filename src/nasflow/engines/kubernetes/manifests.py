"""The Jobs of one search: their names, labels and manifests."""

import hashlib
import re
from uuid import uuid4

from nasflow.cluster.api import Object
from nasflow.cluster.release import Release
from nasflow.data.sources.opening import volume_mount
from nasflow.engines.kubernetes.templates import in_container, merged, pod_template
from nasflow.errors import InputError, RefusedError
from nasflow.search.journal.tickets import Bundle, Ticket

SEARCH_LABEL = "nasflow/search"
COMPONENT_LABEL = "app.kubernetes.io/component"
INSTANCE_LABEL = "app.kubernetes.io/instance"
TICKET_ANNOTATION = "nasflow/ticket"
CONTROLLER_RESTARTS = 300  # The controller's Job fails after about this many failed pods.
LOST_NODE_TAINTS = ("node.kubernetes.io/unreachable", "node.kubernetes.io/not-ready")
LOST_NODE_SECONDS = 15  # The controller's pod is evicted this long after its node gets one of these taints.
# This metadata turns off service-mesh sidecars, which would keep a Job's pod running after its work is done.
NO_SIDECARS = {
    "labels": {"sidecar.istio.io/inject": "false"},
    "annotations": {"sidecar.istio.io/inject": "false", "linkerd.io/inject": "disabled"},
}


class SearchJobs:
    """Names, builds and finds the Kubernetes Jobs of one search."""

    def __init__(self, release: Release, address: str) -> None:
        """Derive the search's label from `address`, the search's store address as pods see it."""
        self.release = release
        self.cluster = release.cluster
        self.seconds = release.settings.seconds
        self.address = address
        words = re.findall("[a-z0-9]+", address.rpartition("/")[2].lower())
        self.label = f"{'-'.join(words)[:20].rstrip('-') or 'search'}-{_digest(address)}"

    def selector(self, component: str | None = None) -> str:
        """Return the label selector for the search's Jobs and pods, optionally of one component only."""
        return f"{SEARCH_LABEL}={self.label}" + (f",{COMPONENT_LABEL}={component}" if component else "")

    def find(self, component: str | None = None) -> list[Object]:
        return self.cluster.find("job", label_selector=self.selector(component))

    def child_name(self, ticket: Ticket) -> str:
        return f"{self.label}-{ticket.id}-{_digest(ticket.attempt)}"

    def controller_name(self, claim: str) -> str:
        return f"{self.label}-controller-{_digest(claim)}"

    def child(self, bundle: Bundle, changes: Object) -> Object:
        """Return the manifest of the Job that trains a bundle of trials."""
        pod = pod_template(self.release.settings.worker, changes)
        pod = merged({"spec": {"activeDeadlineSeconds": self.seconds.training}}, pod)
        if not isinstance(pod["spec"]["activeDeadlineSeconds"], int):
            raise InputError("bad pod template: spec.activeDeadlineSeconds must be a whole number, without quotes")
        command = ["train", f"--orphaned-after={self.seconds.orphaned}", "--", self.address, str(bundle)]
        job = self._job(self.child_name(bundle[0]), "worker", pod, command)
        job["metadata"]["annotations"] = {TICKET_ANNOTATION: str(bundle)}
        # The pod's deadline counts from the pod's start. The Job's deadline also covers a pod that never gets a node.
        job["spec"]["activeDeadlineSeconds"] = self.seconds.queued + pod["spec"]["activeDeadlineSeconds"]
        return job

    def controller(self, claim: str, worker_changes: str, changes: Object) -> Object:
        """Return the manifest of the controller's Job. `changes` apply to the controller's pod."""
        command = ["drive", "--", self.address, claim, self.release.name, worker_changes]
        pod = pod_template(self.release.settings.controller, changes)
        # Evict the controller from a lost node early, so that GPUs do not idle for the default 5 minutes.
        # Replacing a controller that is still alive is safe.
        tolerations = [
            {"key": taint, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": LOST_NODE_SECONDS}
            for taint in LOST_NODE_TAINTS
        ]
        pod = merged(pod, {"spec": {"tolerations": tolerations}})
        return _restarting(self._job(self.controller_name(claim), "controller", pod, command))

    def agent(self, changes: Object) -> Object:
        """Return the manifest of the timing agent's Job. Its pod is the controller's, with `changes`."""
        pod = pod_template(self.release.settings.controller, changes)
        command = ["agent", "--", self.address, self.release.name]
        return _restarting(self._job(f"{self.label}-agent-{uuid4().hex[:8]}", "agent", pod, command))

    def preparation(self, spec: str, source: str, unique: str, changes: Object, has_gpus: bool = True) -> Object:
        """Return the manifest of the Job that prepares the data in the cluster."""
        if mount := volume_mount(source):
            volume = {"name": "nasflow-data", "persistentVolumeClaim": {"claimName": mount.claim, "readOnly": True}}
            mounts = [{"name": "nasflow-data", "mountPath": str(mount.root), "readOnly": True}]
            changes = merged(merged(changes, {"spec": {"volumes": [volume]}}), in_container(volumeMounts=mounts))
        pod = pod_template(self.release.settings.controller, changes)
        command = ["start", *([] if has_gpus else ["--gpus", "0"]), "--", spec, self.address]
        job = self._job(f"{self.label}-prepare-{_digest(unique)}", "prepare", pod, command)
        job["spec"]["activeDeadlineSeconds"] = self.seconds.training
        return job

    def dry_run(self, worker_changes: Object, controller_changes: Object) -> None:
        """Create the Jobs as a server-side dry run, so that a mistake in a pod template shows at once."""
        for job in (self.controller("", "", controller_changes), self.child(Bundle([Ticket(0, "0")]), worker_changes)):
            try:
                self.cluster.create_job(job, dry_run="All")
            except RefusedError as error:
                if "exceeded quota" not in str(error):
                    raise

    def _job(self, name: str, component: str, pod: Object, command: list[str]) -> Object:
        """Return the manifest of a Job whose pod runs `nasflow container` with the arguments in `command`."""
        labels = {"app.kubernetes.io/name": "nasflow", SEARCH_LABEL: self.label, COMPONENT_LABEL: component}
        # Kubernetes would read $(NAME) in an argument as a variable, and $$ as $.
        arguments = [argument.replace("$", "$$") for argument in command]
        pod = merged(pod, in_container(command=None, args=None))
        pod = merged(pod, in_container(command=["nasflow", "container"], args=arguments))
        pod = merged({"metadata": NO_SIDECARS}, merged(pod, {"metadata": {"labels": labels}}))
        pod["spec"] = pod["spec"] | {"restartPolicy": "Never"}
        # A queue such as Kueue looks for its label on the Job. The instance label is left off, or Argo CD would
        # prune the Job.
        job_labels = {key: value for key, value in pod["metadata"]["labels"].items() if key != INSTANCE_LABEL}
        return {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": name, "labels": job_labels},
            "spec": {"backoffLimit": 0, "ttlSecondsAfterFinished": self.seconds.kept, "template": pod},
        }


def _restarting(job: Object) -> Object:
    """Make a Job replace its pod quickly, and many times."""
    # The Job has no podFailurePolicy, which would delay replacing a pod on a dead node until the node is removed.
    job["spec"]["backoffLimit"] = CONTROLLER_RESTARTS
    # Kubernetes doubles the delay before each replacement pod, up to minutes, but resets the delay for each index
    # of an indexed Job. Many indexes therefore keep restarts quick. No further index runs after a success, because
    # the pod deletes its own Job.
    indexes = {"completionMode": "Indexed", "completions": CONTROLLER_RESTARTS // 2, "backoffLimitPerIndex": 1}
    job["spec"] |= {"parallelism": 1, **indexes}
    return job


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]
