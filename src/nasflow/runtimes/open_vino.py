"""OpenVINO, with NNCF for int8. This file needs no torch, so that it can run on a small device."""

import io
import logging
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from nasflow.errors import InputError, MissingExtraError
from nasflow.runtimes.base import CPU, Runtime


def missing_package(name: str) -> InputError:
    return MissingExtraError(f"OpenVINO needs the extra `openvino`, but {name} is missing: pip install openvino nncf")


def without_telemetry(name: str) -> Any:
    """Import openvino or nncf. Both send no telemetry if they cannot import its package."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    if not find_spec(name):
        raise missing_package(name)
    return import_module(name)


class OpenVinoSession:
    """A model of images, from an ONNX file or from model.xml and model.bin, compiled by OpenVINO."""

    def __init__(self, files: Sequence[bytes], threads: int, provider: str = CPU, inner: Sequence[str] = ()) -> None:
        openvino, device = without_telemetry("openvino"), "CPU" if provider == CPU else provider
        # OpenVINO would pick bfloat16 on a processor that has it, and the scores would then depend on the machine.
        options: dict[str, Any] = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
        options |= {"INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False} if device == "CPU" else {}
        try:
            model = (core := openvino.Core()).read_model(*files)
            self.input_shape, self.output_shape = (
                [side.get_length() for side in [*port.partial_shape][1:]] for port in (model.input(0), model.output(0))
            )
            model.reshape([1, *self.input_shape])  # A fixed shape is faster, and is what a device would be given.
            model.add_outputs([*inner])
            compiled = core.compile_model(model, device, options)
        except RuntimeError as error:
            raise InputError(
                f"OpenVINO cannot open the model on {device}: {' '.join(str(error).split())[-300:]}"
            ) from error
        self.request, kind = compiled.create_infer_request(), compiled.get_property("INFERENCE_PRECISION_HINT")
        self.description = (
            f"{device}, openvino {openvino.__version__.partition('-')[0]}, floats as {kind.get_type_name()}"
        )

    def __call__(self, images: NDArray[Any]) -> list[NDArray[Any]]:

        rows = [self.request.infer([image[None]]).to_tuple() for image in images]
        return [np.concatenate(each) for each in zip(*rows, strict=True)]


class OpenVino(Runtime):
    """OpenVINO. NNCF marks int8 in the ONNX file, which OpenVINO then compiles."""

    session = OpenVinoSession
    recipes: ClassVar = ["NNCF"]
    file_names: ClassVar = ["model.xml", "model.bin"]

    def require(self, quantises: bool = False) -> None:
        if quantises and not find_spec("nncf"):
            raise missing_package("nncf")
        devices = without_telemetry("openvino").Core().available_devices
        if self.provider not in (CPU, *devices):
            raise InputError(f"this machine's OpenVINO has no {self.provider}; it has {', '.join(devices)}")

    def quantised(self, model: bytes, images: Sequence[NDArray[Any]], recipe: str) -> bytes:
        import onnx

        from nasflow.runtimes.layers import sensitive_layers

        with redirect_stdout(io.StringIO()):  # NNCF prints its progress.
            (nncf := without_telemetry("nncf")).set_log_level(logging.ERROR)
            graph = (loaded := onnx.load_from_string(model)).graph
            quantised = nncf.quantize(
                loaded,
                nncf.Dataset([{graph.input[0].name: image[None]} for batch in images for image in batch]),
                preset=nncf.QuantizationPreset.MIXED,
                ignored_scope=nncf.IgnoredScope(names=sensitive_layers(graph), validate=False),
                advanced_parameters=nncf.AdvancedQuantizationParameters(
                    overflow_fix=nncf.OverflowFix.ENABLE,  # Sums overflow on x86 processors without VNNI.
                    disable_bias_correction=sum(map(len, images)) == 1,  # One image serves only for a timing.
                ),
            )
        return bytes(quantised.SerializeToString())

    def converted(self, model: bytes) -> list[bytes]:
        openvino = without_telemetry("openvino")
        with TemporaryDirectory() as folder:
            openvino.save_model(openvino.Core().read_model(model), Path(folder, "model.xml"), compress_to_fp16=False)
            return [Path(folder, name).read_bytes() for name in self.file_names]
