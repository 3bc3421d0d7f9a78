"""Counting the parameters and multiply-adds of any torch module."""

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode


@torch.enable_grad()  # without gradients, the counter fails on a module that is given a view of a parameter
def measured(network: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[dict[str, int], Tensor]:
    """Count a module's parameters, convolutions and multiply-adds by running it, and return them with its output.

    As in a blueprint, only convolutions and matrix products count towards the multiply-adds.
    """
    with FlopCounterMode(display=False) as counter:
        output = network.eval()(*inputs)
    convolutions = [layer for layer in network.modules() if isinstance(layer, nn.Conv2d)]
    return {
        "params": sum(weights.numel() for weights in network.parameters()),
        "convolutions": len(convolutions),
        "conv_weights": sum(layer.weight.numel() for layer in convolutions),
        "multiply_adds": counter.get_total_flops() // 2,
    }, output
