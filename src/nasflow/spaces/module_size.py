"""The size of any torch module."""

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode


@torch.no_grad()
def module_size(network: nn.Module, inputs: tuple[Tensor, ...]) -> dict[str, int]:
    """Count a module's parameters, convolutions and multiply-adds by running it on the inputs.

    As in a blueprint, only convolutions and matrix products count towards the multiply-adds.
    """
    with FlopCounterMode(display=False) as counter:
        network.eval()(*inputs)
    convolutions = [each for each in network.modules() if isinstance(each, nn.Conv2d)]
    return {
        "params": sum(weights.numel() for weights in network.parameters()),
        "convolutions": len(convolutions),
        "conv_weights": sum(each.weight.numel() for each in convolutions),
        "multiply_adds": counter.get_total_flops() // 2,
    }
