"""Choosing the floating-point type of a training's convolutions and matrix products."""

import torch
from torch import nn

from nasflow.training.settings import Training
from nasflow.training.trainable import Trainable


def mixed_precision(trainable: Trainable) -> torch.dtype | None:
    """Return the autocast type of a training, or None if it runs in float32."""
    is_faster = trainable.device.type == "cuda" or trainable.suits_cpu_bfloat16
    return fastest_type(trainable.device) if trainable.settings.mixed_precision and is_faster else None


def feature_precision(settings: Training, device: torch.device) -> torch.dtype | None:
    """Return the autocast type for running a pretrained network, whose features may overflow float16."""
    return torch.bfloat16 if settings.mixed_precision and fastest_type(device) == torch.bfloat16 else None


def is_like_mobilenet(model: nn.Module) -> bool:
    """Return whether a network has grouped convolutions and batch norm, which a CPU trains more slowly in bfloat16.

    A convolution that avoids the slow kernels has the attribute `suits_cpu_bfloat16`, and does not count.
    """
    convolutions = (layer for layer in model.modules() if isinstance(layer, nn.Conv2d))
    is_grouped = any(layer.groups > 1 and not hasattr(layer, "suits_cpu_bfloat16") for layer in convolutions)
    return is_grouped and any(isinstance(layer, nn.BatchNorm2d) for layer in model.modules())


def fastest_type(device: torch.device) -> torch.dtype | None:
    """Return bfloat16 for a device that has it in hardware, float16 for an older GPU, and None for an older CPU."""
    if device.type != "cuda":
        # Torch also offers bfloat16 on other CPUs, where it is emulated and slower than float32.
        return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None
    return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
