"""ONNX Runtime. This file needs no torch, so that it can run on a small device."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any, ClassVar

import onnxruntime
from numpy.typing import NDArray

from nasflow.errors import InputError
from nasflow.runtimes.base import CPU, Runtime

LOG_ERRORS_ONLY = 3  # a severity level of onnxruntime


def require_provider(provider: str) -> None:
    if provider not in (available := onnxruntime.get_available_providers()):
        raise InputError(f"this machine's onnxruntime has no {provider}; it has {', '.join(available)}")


def onnx_session(model: bytes, threads: int, provider: str = CPU) -> Any:
    """Open an ONNX model for inference."""
    require_provider(provider)
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = LOG_ERRORS_ONLY, threads
    try:
        session = onnxruntime.InferenceSession(model, options, providers=[provider])
    except Exception as error:  # onnxruntime's exceptions have no common base class
        cause = " ".join(str(error).split())[:300]
        raise InputError(
            f"an ONNX file is damaged, or is too new for onnxruntime {onnxruntime.__version__}: {cause}"
        ) from error
    if provider not in session.get_providers():  # onnxruntime falls back to the CPU if a driver is missing
        raise InputError(f"onnxruntime cannot start {provider} on this machine; check its driver and libraries")
    session.disable_fallback()  # Otherwise a run that fails on the device is repeated on the CPU.
    return session


def with_outputs(model: bytes, names: Sequence[str]) -> bytes:
    """Make inner tensors further outputs, without the onnx package. Protobuf merges messages that are joined."""

    def field(number: int, content: bytes) -> bytes:
        return bytes([number << 3 | 2, len(content) & 127 | 128, len(content) >> 7]) + content

    graph, output, name = 7, 12, 1  # These are the numbers of the fields in onnx.proto.
    return model + b"".join(field(graph, field(output, field(name, each.encode()))) for each in names)


class OnnxSession:
    """An ONNX file of a model of images, opened in ONNX Runtime."""

    def __init__(self, files: Sequence[bytes], threads: int, provider: str = CPU, inner: Sequence[str] = ()) -> None:
        self.session = onnx_session(with_outputs(files[0], inner), threads, provider)
        image = self.session.get_inputs()[0]
        self.input_name, self.input_shape = image.name, image.shape[1:]
        self.output_shape = self.session.get_outputs()[0].shape[1:]
        self.description = f"{provider}, onnxruntime {onnxruntime.__version__}"

    def __call__(self, images: NDArray[Any]) -> list[NDArray[Any]]:
        return [*self.session.run(None, {self.input_name: images})]


class OnnxRuntime(Runtime):
    """ONNX Runtime, with its own quantiser."""

    session = OnnxSession
    recipes: ClassVar = ["every layer", "every layer, averaged ranges", "matrix products"]

    def require(self, quantises: bool = False) -> None:
        require_provider(self.provider)

    def quantised(self, model: bytes, images: Sequence[NDArray[Any]], recipe: str) -> bytes:
        """Quantise weights by channel, and activations as bytes."""
        import onnx
        from onnxruntime import quantization

        from nasflow.runtimes.layers import depthwise_layers, sensitive_layers

        graph = (loaded := onnx.load_from_string(model)).graph
        options: dict[str, Any] = {"nodes_to_exclude": sensitive_layers(graph)}
        if recipe == "every layer, averaged ranges":
            options["extra_options"] = {"CalibMovingAverage": True}
        if recipe == "matrix products":
            options["op_types_to_quantize"] = ["MatMul", "Conv"]
            options["nodes_to_exclude"] += depthwise_layers(graph)
        batches = ({graph.input[0].name: batch} for batch in images)
        with TemporaryDirectory() as folder, redirect_stdout(StringIO()), _root_logger_silenced():
            quantization.quantize_static(
                loaded,
                path := Path(folder, "int8.onnx"),
                SimpleNamespace(get_next=lambda: next(batches, None)),
                activation_type=quantization.QuantType.QUInt8,
                per_channel=True,
                reduce_range=True,  # With all 8 bits of the weights, sums overflow on x86 processors without VNNI.
                **options,
            )
            return path.read_bytes()


@contextmanager
def _root_logger_silenced() -> Iterator[None]:
    """Hide the advice that the quantiser logs, and keep it from installing a handler on the root logger."""
    root, handler = logging.getLogger(), logging.NullHandler()
    root.addHandler(handler)
    try:
        yield
    finally:
        root.removeHandler(handler)
