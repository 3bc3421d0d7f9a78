"""Choosing a search's pipeline, and the parameters of its run."""

from typing import Any

from nasflow.engines.kubeflow.client import compiled_pipelines
from nasflow.engines.kubeflow.rounds import rounds_with_spares, why_too_large
from nasflow.engines.kubernetes.templates import DEFAULT_GPU_RESOURCE, merged, pod_template
from nasflow.search.journal.ledger import Ledger
from nasflow.search.manifest import Plan
from nasflow.searches.target import Target
from nasflow.spec.model import Spec


def pipeline_and_parameters(plan: Plan, ledger: Ledger, claim: str, target: Target) -> tuple[str, dict[str, Any]]:
    """Choose the pipeline for a stored search, and return its name with the run's parameters."""
    if reason := _why_asynchronous(plan, ledger, target):
        needs = "" if target.release else "; it needs the chart, as the release `nasflow`, in the run's namespace"
        target.say(f"using the asynchronous pipeline, since {reason}{needs}")
        pipeline, parameters = "async", _asynchronous_parameters(target)
    else:
        pipeline, parameters = round_pipeline(plan.spec), _round_parameters(target)
    # Pass the address instead of the spec: the search is already stored, and pods may not reach the data's source.
    parameters |= {"spec": f"{target.address}@{claim}", "store": target.address.rpartition("/")[0]}
    return pipeline, parameters | ({"secret": target.release.settings.secret} if target.release else {})


def round_pipeline(spec: Spec) -> str:
    """Return the name of the round-by-round pipeline that matches the spec's strategies.

    The choice affects only the name that KFP's UI shows. Given a stored search, every such pipeline runs the strategies
    that the search lists.
    """
    kind, *others = {strategy.kind for strategy in spec.strategies}
    return kind if not others and kind in compiled_pipelines() else "all"


def _why_asynchronous(plan: Plan, ledger: Ledger, target: Target) -> str | None:
    """Return the reason why the search needs the asynchronous pipeline, or None if it can run round by round."""
    if plan.spec.budget.mode == "async":
        return "budget.mode is async"
    if reason := why_too_large(plan, ledger, rounds_with_spares(plan, ledger)):
        return reason
    containers = target.worker_changes.get("spec", {}).get("containers", [])
    only_image_and_resources = target.worker_changes in ({}, {"spec": {"containers": containers}}) and all(
        container.keys() <= {"name", "image", "resources"} for container in containers
    )
    if not only_image_and_resources or (target.release and target.release.settings.worker.changes):
        return "only that pipeline supports a pod template"
    return None


def _round_parameters(target: Target) -> dict[str, Any]:
    release, pod = target.release, target.worker_pod["spec"]
    container, gpu_resource = pod["containers"][0], release.settings.gpu_resource if release else DEFAULT_GPU_RESOURCE
    resources = container.get("resources", {})
    amounts = merged(resources.get("requests", {}), resources.get("limits", {}))
    parameters = {
        "image": container["image"],
        "gpu_resource": gpu_resource,
        "node_selector": pod.get("nodeSelector", {}),
        "tolerations": pod.get("tolerations", []),
    }
    names = {"gpus": gpu_resource, "cpu": "cpu", "memory": "memory"}
    parameters |= {name: str(amounts[key]) for name, key in names.items() if key in amounts}
    if parameters.get("gpus", "0" if release else None) == "0":
        parameters |= {"gpus": "0", "gpu_resource": ""}  # KFP omits a resource whose name is empty.
    return parameters


def _asynchronous_parameters(target: Target) -> dict[str, Any]:
    release = target.release
    pod = pod_template(release.settings.controller, target.controller_changes) if release else target.worker_changes
    # The pod template is passed as text, because KFP turns the integers in a map into floats.
    parameters = {"image": pod["spec"]["containers"][0]["image"], "pod_template": target.worker_changes_text}
    return parameters | ({"release": release.name} if release else {})
