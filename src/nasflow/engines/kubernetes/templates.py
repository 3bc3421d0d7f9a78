"""Reading the user's pod template and merging it into the chart's pod templates."""

import json
from pathlib import Path
from typing import Any

import yaml

from nasflow.cluster.api import Object
from nasflow.cluster.release import Release, Role
from nasflow.common.settings import unknown
from nasflow.errors import InputError
from nasflow.spec.loading import parse_yaml

CONTAINER = "nasflow"
DEFAULT_GPU_RESOURCE = "nvidia.com/gpu"
MAX_TEMPLATE_BYTES = 50_000  # The template must fit in one command-line argument.


def merged(base: Any, changes: Any, keep_nulls: bool = False) -> Any:
    """Return `base` with `changes` merged in.

    Maps merge by key. List items merge by `mountPath` or else `name`, and new items are appended. A null removes its
    key, unless `keep_nulls` keeps the null for a later merge.
    """
    if isinstance(changes, dict):
        base = base if isinstance(base, dict) else {}
        keys = (key for key in base | changes if keep_nulls or key not in changes or changes[key] is not None)
        return {key: merged(base.get(key), changes[key], keep_nulls) if key in changes else base[key] for key in keys}
    if isinstance(base, list) and isinstance(changes, list):
        items = list(base)
        for change in changes:
            matches = [index for index, item in enumerate(items) if _identity(item) == _identity(change)]
            if matches:
                items[matches[0]] = merged(items[matches[0]], change, keep_nulls)
            else:
                items.append(change)
        return items
    return changes


def _identity(item: Any) -> Any:
    """Return the value by which `merged` matches a list item with another."""
    return item.get("mountPath", item.get("name", item)) if isinstance(item, dict) else item


def in_container(**fields: Any) -> Object:
    """Return pod template changes that set these fields on the nasflow container."""
    return {"spec": {"containers": [{"name": CONTAINER, **fields}]}}


def pod_template(role: Role, changes: Object) -> Object:
    """Merge the user's changes into the chart's pod, and drop any device resource whose amount is 0."""
    pod = merged(merged(role.pod, role.changes), changes)
    resources = pod["spec"]["containers"][0].get("resources")
    # Kueue does not admit a pod that names a resource which its queue lacks, even with an amount of 0.
    unused = {
        kind: {name: None for name, amount in amounts.items() if "/" in name and str(amount) == "0"}
        for kind, amounts in (resources.items() if isinstance(resources, dict) else ())
        if isinstance(amounts, dict)
    }
    return dict(merged(pod, in_container(resources=unused)) if unused else pod)


def changes_from_flags(template: Object, image: str | None, gpus: int | None, release: Release | None) -> Object:
    """Return the user's pod template with `--image` and `--gpus` merged in."""
    resource = release.settings.gpu_resource if release else DEFAULT_GPU_RESOURCE
    fields: Object = {"image": image} if image else {}
    if gpus is not None:
        fields["resources"] = {"limits": {resource: str(gpus)}}
    return dict(merged(template, in_container(**fields), keep_nulls=True)) if fields else template


def read_pod_template(path: Path) -> Object:
    try:
        with path.open("rb") as file:
            return parse_pod_template(file.read(MAX_TEMPLATE_BYTES + 1))
    except OSError as error:
        raise InputError(f"cannot read the pod template {path}: {error.strerror}") from None


def parse_pod_template(text: bytes) -> Object:
    """Parse and validate a pod template written in YAML or JSON."""
    too_long = InputError(f"the pod template is longer than the limit of {MAX_TEMPLATE_BYTES:,} bytes")
    if len(text) > MAX_TEMPLATE_BYTES:
        raise too_long
    template = parse_yaml(text, "the pod template", yaml.SafeLoader) or {}
    if not isinstance(template, dict):
        raise InputError("the pod template must be a YAML mapping, such as {spec: {priorityClassName: low}}")
    # Accept a whole Pod manifest, and ignore a top-level key with nothing under it.
    template = {key: value for key, value in template.items() if key not in ("apiVersion", "kind") and value}
    for key, value in template.items():
        if key not in ("metadata", "spec"):
            raise InputError(f"bad pod template: {unknown('key', key, ['metadata', 'spec'])}")
        if not isinstance(value, dict):
            raise InputError(f"bad pod template: {key} must be a mapping")
    containers = template.get("spec", {}).get("containers", [])
    if not isinstance(containers, list) or any(
        not isinstance(container, dict) or container.get("name") != CONTAINER for container in containers
    ):
        raise InputError(
            f"bad pod template: spec.containers may list only `name: {CONTAINER}`, or the Job would not end"
        )
    size = 0
    try:
        # The size is measured chunk by chunk, because YAML aliases can expand to a huge document.
        for chunk in json.JSONEncoder().iterencode(template):
            if (size := size + len(chunk)) > MAX_TEMPLATE_BYTES:
                raise too_long
    except (TypeError, ValueError, RecursionError):
        raise InputError("bad pod template: it holds something that JSON cannot; quote any dates") from None
    return template
