"""The torch module of a blueprint."""

from functools import reduce
from math import prod

import torch
from torch import Tensor, nn
from torch.nn import functional

from nasflow.spaces.convolutional.blueprint import IMAGE, Blueprint, Layer, Merge

IDENTITY_NOISE = 0.25  # the factor on the random weights that are added to an identity initialisation
CONTRAST_WINDOW = 5
CONTRAST_EPSILON = 1e-4


class ConvNet(nn.Module):
    """The torch module that runs a blueprint's layers."""

    def __init__(self, blueprint: Blueprint, bn_epsilon: float = 1e-5) -> None:
        super().__init__()
        self.wiring = [(layer.inputs, layer.merge) for layer in blueprint.layers[1:]]
        self.layers = nn.ModuleList(_module(layer, bn_epsilon) for layer in blueprint.layers[1:])

    def forward(self, images: Tensor) -> Tensor:
        maps = [images]
        for layer, (inputs, how) in zip(self.layers, self.wiring, strict=True):
            maps.append(layer(merge([maps[index] for index in inputs], how)))
        return maps[-1]


class ContrastNorm(nn.Module):
    """Local contrast normalisation.

    The layer subtracts the local mean, then divides by the local standard deviation. Where that deviation is below its
    average over the image, the layer divides by the average instead.
    """

    def forward(self, maps: Tensor) -> Tensor:
        centred = maps - self._local_mean(maps)
        deviation = (self._local_mean(centred.square()) + CONTRAST_EPSILON).sqrt()
        return centred / torch.maximum(deviation, deviation.mean((2, 3), keepdim=True))

    def _local_mean(self, maps: Tensor) -> Tensor:
        across_channels = maps.mean(1, keepdim=True)
        return functional.avg_pool2d(across_channels, CONTRAST_WINDOW, 1, CONTRAST_WINDOW // 2, count_include_pad=False)


def merge(maps: list[Tensor], how: Merge) -> Tensor:
    """Sum the feature maps, or zero-pad them to one size and concatenate their channels."""
    if how == "sum" or len(maps) == 1:
        return reduce(torch.add, maps)
    # `int` makes each size a constant of a traced network, so the ONNX file that is timed has no shape arithmetic.
    height, width = (max(int(tensor.shape[axis]) for tensor in maps) for axis in (2, 3))
    return torch.cat([_zero_padded(tensor, height, width) for tensor in maps], dim=1)


def _zero_padded(maps: Tensor, height: int, width: int) -> Tensor:
    rows, columns = height - int(maps.shape[2]), width - int(maps.shape[3])
    if not rows and not columns:
        return maps
    return functional.pad(maps, (columns // 2, columns - columns // 2, rows // 2, rows - rows // 2))


def _module(layer: Layer, bn_epsilon: float) -> nn.Module:
    outputs = layer.out_shape.channels
    if layer.op == "conv":
        padding = (layer.kernel[0] // 2, layer.kernel[1] // 2) if layer.padded else 0
        conv = nn.Conv2d(
            layer.in_shape.channels, outputs, layer.kernel, layer.stride, padding, bias=not layer.batch_norm
        )
        if IMAGE not in layer.inputs and layer.in_shape.channels <= outputs:
            _start_near_identity(conv)
        norm = nn.BatchNorm2d(outputs, bn_epsilon) if layer.batch_norm else nn.Identity()
        return nn.Sequential(conv, norm, nn.ReLU(inplace=True))
    if layer.op == "contrast":
        return ContrastNorm()
    if layer.op == "pool":
        size = layer.kernel[0]
        return nn.MaxPool2d(size, layer.stride, padding=(size - 1) // 2, ceil_mode=size % 2 == 0)
    if layer.op == "average":
        return nn.AdaptiveAvgPool2d(1)
    linear = nn.Sequential(nn.Flatten(), nn.Linear(prod(layer.in_shape), outputs))
    if layer.op == "dense":
        linear.extend([nn.ReLU(inplace=True), nn.Dropout(layer.dropout)])
    return linear


@torch.no_grad()
def _start_near_identity(conv: nn.Conv2d) -> None:
    """Initialise a convolution close to the identity.

    Otherwise a deep network barely learns in a short trial, and the search favours shallow networks.
    """
    identity_filters = conv.weight[: conv.in_channels]
    # Some noise is kept, because parallel nodes with the same inputs would otherwise stay identical.
    identity_filters.mul_(IDENTITY_NOISE).add_(nn.init.dirac_(torch.empty_like(identity_filters)))
