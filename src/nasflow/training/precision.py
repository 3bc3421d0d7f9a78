"""Choosing the floating-point type of a training's convolutions and matrix products."""

import torch

from nasflow.training.settings import Training
from nasflow.training.trainable import Trainable


def mixed_precision(trainable: Trainable) -> torch.dtype | None:
    """Return the autocast type of a training, or None if it runs in float32."""
    is_faster = trainable.device.type == "cuda" or trainable.suits_cpu_bfloat16
    return fastest_type(trainable.device) if trainable.settings.mixed_precision and is_faster else None


def bfloat16_if_fast(settings: Training, device: torch.device) -> torch.autocast:
    """Return a context that computes in bfloat16 if the settings and the device allow it, and else in float32."""
    is_fast = settings.mixed_precision and fastest_type(device) == torch.bfloat16
    return torch.autocast(device.type, torch.bfloat16 if is_fast else None, enabled=is_fast)


def fastest_type(device: torch.device) -> torch.dtype | None:
    """Return bfloat16 for a device that has it in hardware, float16 for an older GPU, and None for an older CPU."""
    if device.type != "cuda":
        # Torch also offers bfloat16 on other CPUs, where it is emulated and slower than float32.
        return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None
    return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
