"""Training a MobileNet's convolutions faster on a CPU, with the same results up to rounding.

oneDNN has no fast kernel for the weight gradient of a depthwise convolution on a small feature map, which then takes
a sixth of a step. Without AVX-512, its pointwise convolutions are also slower than plain matrix products. In bfloat16,
the gradients of a depthwise convolution with a stride or a large kernel take up to 50 times as long as in float32.
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

MAX_SMALL_MAP_PIXELS = 49  # The cost of `SmallDepthwise` grows with the square of this.
HAS_FAST_POINTWISE = torch.backends.cpu.get_cpu_capability() == "AVX512"


def use_cpu_convolutions(network: nn.Module) -> None:
    """Make a network's plain convolutions train as `CpuConv2d`. Its weights and their names stay as they are."""
    for layer in network.modules():
        if type(layer) is nn.Conv2d and layer.padding_mode == "zeros" and not isinstance(layer.padding, str):
            layer.__class__ = CpuConv2d


class CpuConv2d(nn.Conv2d):
    """A convolution that takes a faster way while it is trained. Scoring and tracing take the usual way."""

    suits_cpu_bfloat16 = True

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.training:
            return super().forward(inputs)
        if not torch.is_autocast_enabled("cpu"):
            return self._in_float32(inputs)
        if self.groups == 1 or self._is_fast_depthwise_in_bfloat16(*inputs.shape[2:]):
            return super().forward(inputs)
        with torch.autocast("cpu", enabled=False):
            return self._in_float32(inputs.float()).to(inputs.dtype)

    def _in_float32(self, inputs: Tensor) -> Tensor:
        is_pointwise = self.kernel_size == self.stride == (1, 1) and self.padding == (0, 0) and self.groups == 1
        if is_pointwise and not HAS_FAST_POINTWISE:
            pixels = inputs.permute(0, 2, 3, 1)
            return functional.linear(pixels, self.weight.flatten(1), self.bias).permute(0, 3, 1, 2)
        if self._is_slow_depthwise(*inputs.shape[2:]):
            outputs: Tensor = SmallDepthwise.apply(inputs, self.weight, self.stride, self.padding, self.dilation)
            return outputs if self.bias is None else outputs + self.bias[:, None, None]
        return super().forward(inputs)

    @property
    def _is_depthwise(self) -> bool:
        return self.groups == self.in_channels == self.out_channels

    def _is_fast_depthwise_in_bfloat16(self, height: int, width: int) -> bool:
        is_plain = self.stride == self.dilation == (1, 1)
        return self._is_depthwise and is_plain and max(self.kernel_size) <= min(3, height, width)

    def _is_slow_depthwise(self, height: int, width: int) -> bool:
        is_small = height * width <= MAX_SMALL_MAP_PIXELS
        return self._is_depthwise and is_small and max(self.kernel_size) > min(3, height, width)


class SmallDepthwise(torch.autograd.Function):
    """A depthwise convolution whose weight gradient comes from the products of all input and output pixels."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, *geometry: Any) -> Tensor:
        context.save_for_backward(inputs, weight)
        context.geometry = geometry
        stride, padding, dilation = geometry
        return functional.conv2d(inputs, weight, None, stride, padding, dilation, len(weight))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, weight), geometry = context.saved_tensors, context.geometry
        for_inputs, _, _ = torch.ops.aten.convolution_backward(
            gradient, inputs, weight, None, *geometry, False, [0, 0], len(weight), [True, False, False]
        )
        # For each channel, this sums each input pixel times each output pixel's gradient over the batch.
        products = inputs.flatten(2).permute(1, 2, 0).contiguous() @ gradient.flatten(2).transpose(0, 1).contiguous()
        for_weight = products.flatten(1) @ _taps(inputs.shape[2:], weight.shape[2:], geometry)
        return for_inputs, for_weight.view(weight.shape), None, None, None


@cache
def _taps(size: torch.Size, kernel: torch.Size, geometry: Any) -> Tensor:
    """Return a row for each pair of an input and an output pixel, with a 1 for the kernel's weight that joins them."""
    pixels, weights = (torch.eye(shape.numel()).view(-1, 1, *shape) for shape in (size, kernel))
    return functional.conv2d(pixels, weights, None, *geometry).permute(0, 2, 3, 1).flatten(0, 2)
