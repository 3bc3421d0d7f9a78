"""The settings that every container task shares."""

from typing import Any

from kfp import dsl, kubernetes

from nasflow.store.s3_settings import SECRET_VARIABLES
from nasflow.tracking.pods import MLFLOW_VARIABLES

HUB_VARIABLES = {name: name for name in ("HF_ENDPOINT", "HF_TOKEN")}
POD_PARAMETERS = ["image", "secret", "gpus", "gpu_resource", "cpu", "memory", "node_selector", "tolerations"]


def pod_parameters(arguments: dict[str, Any]) -> dict[str, Any]:
    """Those of a pipeline's arguments that it only hands down to the child's pod."""
    return {name: arguments[name] for name in POD_PARAMETERS}


def uncached(task: dsl.PipelineTask) -> dsl.PipelineTask:
    """KFP's cache looks only at inputs, but every task here depends on what is in the store."""
    return task.set_caching_options(False)


def configured(task: dsl.PipelineTask, image: str, secret: str, tracks: bool = False) -> dsl.PipelineTask:
    """Give a task its image, the store's Secret and resource requests, and turn its cache off.

    A task that `tracks` the search also gets MLflow's login from that Secret.
    """
    task.set_container_image(image)
    # A node that is short of memory first evicts the pods that use more than they requested.
    task.set_cpu_request("100m").set_memory_request("1Gi")
    # Optional, because AWS itself needs no endpoint and most servers no region.
    kubernetes.use_secret_as_env(task, secret, SECRET_VARIABLES | (MLFLOW_VARIABLES if tracks else {}), optional=True)
    return uncached(task)


def preparing(task: dsl.PipelineTask, image: str, secret: str) -> dsl.PipelineTask:
    """Configure the task that prepares a search, which also gets the Hugging Face Hub's settings from the Secret."""
    kubernetes.use_secret_as_env(configured(task, image, secret), secret, HUB_VARIABLES, optional=True)
    return task


def retried(task: dsl.PipelineTask, times: int = 2) -> dsl.PipelineTask:
    """Have KFP retry a task. Servers before 2.18 refuse a `policy`, so the server chooses which failures count."""
    # By default KFP stops retrying an hour after the first attempt began.
    return task.set_retry(times, backoff_duration="10s", backoff_factor=1, backoff_max_duration="2592000s")
