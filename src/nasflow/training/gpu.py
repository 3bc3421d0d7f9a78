"""Checking that torch can compute on a GPU. `python -m nasflow.training.gpu` prints the GPUs' names, or the fault."""

import sys
import warnings

import torch

from nasflow.errors import NasflowError

CHOOSE_ANOTHER = "Free that GPU, or list only the others in CUDA_VISIBLE_DEVICES"
INSTALL_ANOTHER = (
    "Install a build of torch that suits the GPU and its driver (TORCH_cuda for an image): CUDA 13 needs driver 580 "
    "and a GPU newer than a V100, and CUDA 12.6 suits older ones. To train on the CPU instead, set "
    "CUDA_VISIBLE_DEVICES to nothing"
)


def checked_gpu(number: int) -> str:
    """Run one small kernel on a GPU and return the GPU's name, or raise an error with the cause and the cure."""
    try:
        with warnings.catch_warnings(action="ignore"):  # The error repeats what torch warns of.
            torch.ones(2, device=torch.device("cuda", number)).sum().item()
            return torch.cuda.get_device_name(number)
    except (RuntimeError, AssertionError) as error:  # A build without CUDA raises the second.
        cause = str(error).strip().partition("\n")[0][:200]
        cure = CHOOSE_ANOTHER if "out of memory" in cause or "busy" in cause else INSTALL_ANOTHER
        raise NasflowError(f"torch {torch.__version__} cannot use GPU {number}: {cause}. {cure}") from error


if __name__ == "__main__":
    try:
        print(", ".join(checked_gpu(number) for number in range(max(1, torch.cuda.device_count()))))
    except NasflowError as fault:
        print(fault)
        sys.exit(1)
