"""Checking model.onnx and model.py against the trained model."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from nasflow.common.devices import thread_count
from nasflow.errors import NasflowError
from nasflow.runtimes.onnx_runtime import onnx_session
from nasflow.search.trained.model import EXAMPLES

# An exported model's outputs may differ from the trained model's by this fraction of the largest output, or by this
# absolute amount if the largest output is below 1.
TOLERANCE = 1e-3


@torch.no_grad()
def check_outputs(model: nn.Module, onnx: Path, inputs: dict[str, Tensor], trained: nn.Module) -> None:
    """Raise an error unless model.py and model.onnx both reproduce the trained model's outputs, at two batch sizes."""
    session, expected = onnx_session(onnx.read_bytes(), thread_count()), _outputs(trained, inputs)
    for batch in (1, EXAMPLES):
        first = {name: each[:batch] for name, each in inputs.items()}
        found = {
            "model.py": _outputs(model, first),
            "model.onnx": session.run(None, {name: each.numpy() for name, each in first.items()}),
        }
        for file, values in found.items():
            for value, wanted in zip(values, expected, strict=True):
                require_equal(file, value, wanted, batch)


def require_equal(file: str, found: NDArray[Any], expected: NDArray[Any], rows: int | None = None) -> None:
    """Raise an error unless a file's outputs are the expected ones, or their first `rows`."""
    error = np.abs(found - expected[:rows]).max() if found.shape == expected[:rows].shape else np.inf
    if not error <= TOLERANCE * max(1, np.abs(expected).max()):
        raise NasflowError(f"{file} differs from the trained model by {error:.3g}, so nothing was exported")


def _outputs(model: nn.Module, inputs: dict[str, Tensor]) -> list[NDArray[Any]]:
    outputs = model(*inputs.values())
    return [each.numpy() for each in (outputs if isinstance(outputs, tuple) else (outputs,))]
