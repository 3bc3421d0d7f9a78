"""Writing networks as ONNX files quickly. Latency does not depend on the weights, so untrained networks are timed."""

import io
import warnings

import torch
from torch import Tensor, nn

from nasflow.data.shapes import Dimensions
from nasflow.spec.model import Spec
from nasflow.tasks.images.task import ImageTask


@torch.no_grad()
def network_onnx(spec: Spec, dimensions: Dimensions, genotype: str) -> bytes:
    """Return the ONNX file that an export of the genotype would have, but with random weights."""
    assert dimensions.image
    channels = dimensions.image.channels
    # The statistics of the data change no operator, so placeholders do.
    task = ImageTask(
        shape=dimensions.image,
        classes=[""] * dimensions.outputs,
        mean=[128.0] * channels,
        std=[64.0] * channels,
        flip=False,
        counts={},
        fingerprint="",
    )
    training = task.training(spec.final_training(spec.child_training).model_dump())
    with torch.random.fork_rng([]):
        network = task.baseline_network(genotype) or spec.space.module(genotype, dimensions, training)
        return as_onnx(*task.served(network, training))


def reference_onnx() -> bytes:
    """Return a small, fixed network that takes about a millisecond, with which every other network takes turns."""
    layers = [(3, 32, 3, 2), (32, 64, 3, 2), (64, 128, 3, 2), (128, 256, 3, 1), (256, 256, 1, 1)]
    with torch.random.fork_rng([]):
        network = nn.Sequential(*(nn.Sequential(nn.Conv2d(*layer), nn.ReLU()) for layer in layers))
    return as_onnx(network, torch.zeros(1, 3, 80, 80))


def as_onnx(network: nn.Module, image: Tensor) -> bytes:
    """Export a network with torch's TorchScript exporter, which gives the operators of `export` ten times sooner."""
    with io.BytesIO() as file, warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.eval(),
            (image,),
            file,  # type: ignore[arg-type]
            input_names=["image"],
            dynamic_axes={"image": {0: "batch"}},
            opset_version=20,
            dynamo=False,
        )
        return file.getvalue()
