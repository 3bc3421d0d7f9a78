"""The CPU's faster convolutions give torch's own outputs and gradients."""

from copy import deepcopy

import pytest
import torch
from torch import nn

from nasflow.spaces.pretrained.cpu_convolutions import use_cpu_convolutions
from nasflow.training.precision import is_like_mobilenet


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


@pytest.mark.parametrize(
    ("options", "size", "computed_in"),
    [
        ({"kernel_size": 1}, 8, torch.bfloat16),
        ({"kernel_size": 3, "groups": 6}, 8, torch.bfloat16),
        ({"kernel_size": 3, "groups": 6, "stride": 2}, 8, torch.float32),
        ({"kernel_size": 5, "groups": 6}, 8, torch.float32),
        ({"kernel_size": 5, "groups": 6, "padding": 2}, 3, torch.float32),
        ({"kernel_size": 3, "groups": 3}, 8, torch.float32),
    ],
)
def test_only_convolutions_that_are_slow_in_bfloat16_leave_it(options, size, computed_in):
    torch.manual_seed(0)
    plain = nn.Conv2d(6, 6, **options)
    use_cpu_convolutions(fast := deepcopy(plain))
    inputs = torch.randn(4, 6, size, size).bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        outputs = fast(inputs)
    for each in (outputs, plain(inputs.float())):
        each.sum().backward()
    error = (fast.weight.grad - plain.weight.grad).abs().max() / plain.weight.grad.abs().max()
    assert outputs.dtype == torch.bfloat16, "the following layers stay in bfloat16"
    assert error < 1e-5 if computed_in == torch.float32 else 1e-5 < error < 0.02


def test_these_convolutions_let_a_mobilenet_train_in_bfloat16():
    network = nn.Sequential(nn.Conv2d(3, 3, 3, groups=3), nn.BatchNorm2d(3))
    assert is_like_mobilenet(network)
    use_cpu_convolutions(network)
    assert not is_like_mobilenet(network)
