"""Writing networks as ONNX files, for timing and for export. Latency does not depend on the weights."""

import io
import logging
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from nasflow.data.shapes import Dimensions
from nasflow.records.trial import Precision
from nasflow.runtimes import runtime_of
from nasflow.spec.model import Spec
from nasflow.targets.one_class import OneClass
from nasflow.tasks.images.task import ImageTask


def as_onnx(
    network: nn.Module,
    inputs: tuple[Tensor, ...],
    names: tuple[Sequence[str], Sequence[str]] = (["image"], ["logits"]),
    is_users: bool = False,
) -> bytes:
    """Return an ONNX file that takes a batch of any size. `names` are those of its inputs and of its outputs.

    torch's TorchScript exporter is deprecated, but several times as fast as its successor, and a search exports dozens
    of networks. So the successor gets a user's own network, and any network that the old one cannot export.
    """
    inputs, axes = (
        tuple(torch.cat([each, each])[:2] for each in inputs),
        {name: {0: "batch"} for name in (*names[0], *names[1])},
    )
    named: dict[str, Any] = {"input_names": names[0], "output_names": names[1], "opset_version": 20, "verbose": False}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), io.BytesIO() as file:
        if not is_users:
            with suppress(RuntimeError, TypeError):
                torch.onnx.export(network.eval(), inputs, file, dynamic_axes=axes, dynamo=False, **named)  # type: ignore[arg-type]
                return file.getvalue()
        program = torch.onnx.export(network.eval(), inputs, dynamic_shapes=any_batch(inputs), dynamo=True, **named)
    assert program
    return bytes(program.model_proto.SerializeToString())


def any_batch(inputs: tuple[Tensor, ...]) -> list[dict[int, object]]:
    """Return the `dynamic_shapes` that tell torch's exporters that the inputs share a batch dimension of any size."""
    return [{0: torch.export.Dim("batch")}] * len(inputs)


@torch.no_grad()
def network_onnx(spec: Spec, dimensions: Dimensions, genotype: str, precision: Precision = "float") -> bytes:
    """Return the ONNX file that an export of the genotype would have, but with random weights."""
    assert dimensions.image
    channels = dimensions.image.channels
    # The statistics of the data change no operator, so placeholders do.
    task = ImageTask(
        shape=dimensions.image,
        target=OneClass(names=[""] * dimensions.outputs),
        mean=[128.0] * channels,
        std=[64.0] * channels,
        flip=False,
        counts={},
        fingerprint="",
    )
    training = task.training(spec.final_training(spec.child_training).model_dump())
    with torch.random.fork_rng([]):
        network = task.baseline_network(genotype) or spec.space.module(genotype, dimensions, training)
        for values in (each for each in network.parameters() if each.ndim == 1):
            values.add_(torch.rand_like(values) / 10)  # An exporter merges equal biases, which a trained network lacks.
        served, image = task.served(network, training)
        model = as_onnx(served, (image,), is_users=spec.space.has_user_code)
        if precision == "float":
            return model
        runtime = runtime_of(spec.latency)
        return runtime.quantised(model, [torch.rand_like(image).numpy()], runtime.recipes[0])


def reference_onnx() -> bytes:
    """Return a small, fixed network that takes about a millisecond, with which every other network takes turns."""
    layers = [(3, 32, 3, 2), (32, 64, 3, 2), (64, 128, 3, 2), (128, 256, 3, 1), (256, 256, 1, 1)]
    with torch.random.fork_rng([]):
        network = nn.Sequential(*(nn.Sequential(nn.Conv2d(*layer), nn.ReLU()) for layer in layers))
    return as_onnx(network, (torch.zeros(1, 3, 80, 80),))
