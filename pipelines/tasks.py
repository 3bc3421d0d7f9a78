"""The settings that every container task shares."""

from typing import Any

from kfp import dsl, kubernetes

SECRET_KEYS = [
    "AWS_ENDPOINT_URL",
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "AWS_ENDPOINT_URL_STS",
    "NASFLOW_S3_CA",
    "NASFLOW_S3_IDENTITY",
    "NASFLOW_S3_PATIENCE",
]
POD_PARAMETERS = ["image", "secret", "gpus", "gpu_resource", "cpu", "memory", "node_selector", "tolerations"]


def pod_parameters(arguments: dict[str, Any]) -> dict[str, Any]:
    """Those of a pipeline's arguments that it only hands down to the child's pod."""
    return {name: arguments[name] for name in POD_PARAMETERS}


def uncached(task: dsl.PipelineTask) -> dsl.PipelineTask:
    """KFP's cache looks only at inputs, but every task here depends on what is in the store."""
    return task.set_caching_options(False)


def configured(task: dsl.PipelineTask, image: str, secret: str) -> dsl.PipelineTask:
    task.set_container_image(image)
    # Optional, because AWS itself needs no endpoint and most servers no region.
    kubernetes.use_secret_as_env(task, secret, {key: key for key in SECRET_KEYS}, optional=True)
    return uncached(task)


def retried(task: dsl.PipelineTask, times: int = 2) -> dsl.PipelineTask:
    """Not for `prepare` and `finish`, whose failures are answers: a bad spec, or work left."""
    # By default KFP stops retrying an hour after the first attempt began.
    return task.set_retry(
        times, backoff_duration="30s", backoff_factor=1, backoff_max_duration="2592000s", policy="Always"
    )
