"""The CPU's faster convolutions give torch's own outputs and gradients."""

from copy import deepcopy

import pytest
import torch
from torch import nn

from nasflow.spaces.pretrained.cpu_convolutions import use_cpu_convolutions


@pytest.mark.parametrize(
    ("options", "size", "node"),
    [
        ({"kernel_size": 1}, (5, 3), "Permute"),
        ({"kernel_size": 1, "stride": 2}, (5, 3), "Convolution"),
        ({"kernel_size": 5, "padding": 2, "groups": 6, "bias": False}, (3, 4), "SmallDepthwise"),
        ({"kernel_size": 5, "padding": 2, "groups": 6, "bias": False, "stride": 2}, (7, 6), "SmallDepthwise"),
        ({"kernel_size": (3, 5), "padding": (2, 4), "groups": 6, "dilation": 2}, (4, 5), "Add"),
        ({"kernel_size": 3, "padding": 1, "groups": 6, "bias": False}, (1, 2), "SmallDepthwise"),
        ({"kernel_size": 5, "padding": 2, "groups": 6}, (8, 8), "Convolution"),
        ({"kernel_size": 5, "padding": 2, "groups": 3}, (3, 3), "Convolution"),
        ({"kernel_size": 5, "padding": "same", "groups": 6}, (3, 3), "Convolution"),
    ],
)
def test_outputs_and_gradients_are_those_of_torch(options, size, node, monkeypatch):
    monkeypatch.setattr("nasflow.spaces.pretrained.cpu_convolutions.HAS_FAST_POINTWISE", False)
    torch.manual_seed(0)
    plain = nn.Conv2d(6, 6, **options).to(memory_format=torch.channels_last)
    use_cpu_convolutions(fast := deepcopy(plain))
    inputs = torch.randn(4, 6, *size).contiguous(memory_format=torch.channels_last).requires_grad_()
    outputs = [layer(inputs) for layer in (plain, fast)]
    gradients = [
        torch.autograd.grad(output.sin().sum(), [inputs, *layer.parameters()])
        for output, layer in zip(outputs, (plain, fast), strict=True)
    ]
    assert outputs[1].grad_fn.name().startswith(node)
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*gradients)
