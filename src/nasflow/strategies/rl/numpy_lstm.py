"""A NumPy implementation of the policy's LSTM, used for sampling.

The policy has this second implementation because a single step-by-step torch implementation makes the controller much
slower at the paper's scale. docs/benchmarks.md has the figures.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import nn

Array = NDArray[Any]


class NumpyLstm:
    """A stack of torch LSTM cells copied into NumPy, with a state for each of `rows` sequences."""

    def __init__(self, cells: Iterable[nn.Module], rows: int) -> None:
        layers = ([weights.detach().numpy() for weights in cell.parameters()] for cell in cells)
        self.layers = [
            (input_weights.T.copy(), recurrent.T.copy(), input_bias + recurrent_bias)
            for input_weights, recurrent, input_bias, recurrent_bias in layers
        ]
        self.states = [(np.zeros((rows, len(recurrent)), recurrent.dtype),) * 2 for _, recurrent, _ in self.layers]

    def advance(self, inputs: Array) -> Array:
        """Run one time step through every layer, and return the top layer's output."""
        for layer, (input_weights, recurrent, bias) in enumerate(self.layers):
            hidden, cell = self.states[layer]
            gates = (inputs @ input_weights + hidden @ recurrent + bias).reshape(len(hidden), 4, -1)
            sigmoids = 0.5 + 0.5 * np.tanh(0.5 * gates)  # This form of the sigmoid cannot overflow.
            # Torch orders the gates as input, forget, candidate, output.
            cell = sigmoids[:, 1] * cell + sigmoids[:, 0] * np.tanh(gates[:, 2])
            inputs = sigmoids[:, 3] * np.tanh(cell)
            self.states[layer] = inputs, cell
        return inputs
