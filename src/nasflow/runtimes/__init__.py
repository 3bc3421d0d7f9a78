"""Inference runtimes, which convert, quantise, run and time a model file."""

from nasflow.common.registry import Registry
from nasflow.errors import InputError
from nasflow.runtimes.base import Runtime
from nasflow.spec.budget import Latency

RUNTIMES = Registry(
    "nasflow.runtimes",
    onnxruntime="nasflow.runtimes.onnx_runtime:OnnxRuntime",
    openvino="nasflow.runtimes.open_vino:OpenVino",
)


def runtime_of(settings: Latency) -> Runtime:
    """Return the runtime that a spec's `latency` names, with its threads and its device."""
    try:
        kind: type[Runtime] = RUNTIMES[settings.runtime]
    except ValueError as error:
        raise InputError(f"bad spec: latency.runtime: {error}") from None
    return kind(settings.threads, settings.provider)
