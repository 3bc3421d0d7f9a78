"""A cell's equations on arrays, and their derivatives."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nasflow.spaces.cell.equations import PREVIOUS_CELL, Cell

ON_TENSORS: dict[str, Callable[..., Any]] = {
    "add": torch.add,
    "mul": torch.mul,
    "max": torch.maximum,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "relu": torch.relu,
    "sin": torch.sin,
}
# On the CPU NumPy takes a third of the time: its calls cost less, and so does its tanh.
ON_ARRAYS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "tanh": np.tanh,
    "sigmoid": lambda a: 1 / (np.exp(-a) + 1),
    "relu": lambda a: np.maximum(a, 0),
    "sin": np.sin,
}
# Each rule takes the gradient at an operation's output, the output and the inputs, and returns each input's gradient.
SLOPES: dict[str, Callable[..., list[Tensor]]] = {
    "add": lambda slope, out, a, b: [slope, slope],
    "mul": lambda slope, out, a, b: [slope * b, slope * a],
    # The larger input gets the whole gradient, and a tie splits it evenly.
    "max": lambda slope, out, a, b: [first := (a - b).sign_().add_(1).mul_(slope).div_(2), slope - first],
    "tanh": lambda slope, out, a: [torch.ops.aten.tanh_backward(slope, out)],
    "sigmoid": lambda slope, out, a: [torch.ops.aten.sigmoid_backward(slope, out)],
    "relu": lambda slope, out, a: [torch.ops.aten.threshold_backward(slope, out, 0)],
    "sin": lambda slope, out, a: [a.cos().mul_(slope)],
}


def solve(cell: Cell, from_input: Tensor, from_hidden: Tensor, memory: Tensor, wanted: list[str]) -> list[Tensor]:
    """Evaluate the cell's equations, and return the values named in `wanted`.

    `memory` is the previous c. `from_input` and `from_hidden` are the leaves' two matrix products, with the leaf as
    their first dimension.
    """
    on_cpu = memory.is_cpu
    inputs, hiddens, previous = (
        tensor.detach().numpy() if on_cpu else tensor for tensor in (from_input, from_hidden, memory)
    )
    values, operations = {PREVIOUS_CELL: previous}, ON_ARRAYS if on_cpu else ON_TENSORS
    for leaf in range(cell.leaves):
        values[f"W{leaf}"], values[f"U{leaf}"] = inputs[leaf], hiddens[leaf]
    with np.errstate(all="ignore"):  # an explosion shows in the loss
        for name, op, operands in cell.equations:
            values[name] = operations[op](*[values[operand] for operand in operands])
    return [torch.as_tensor(values[name]) for name in wanted]


def slopes(cell: Cell, from_input: Tensor, from_hidden: Tensor, memory: Tensor) -> list[dict[str, Tensor]]:
    """Return the elementwise derivatives of h and of c, as a dictionary for each.

    The keys name the inputs that the output depends on, among the leaves' products and the previous c.
    """
    names = list({name for equation in cell.equations for name in (equation.name, *equation.inputs)})
    values = dict(zip(names, solve(cell, from_input, from_hidden, memory, names), strict=True))
    by_output = [{output: torch.ones_like(memory)} for output in (cell.hidden, cell.memory)]
    for name, op, operands in reversed(cell.equations):
        for derivatives in by_output:
            if name in derivatives:
                parts = SLOPES[op](derivatives.pop(name), values[name], *[values[operand] for operand in operands])
                for operand, part in zip(operands, parts, strict=True):
                    derivatives[operand] = derivatives[operand] + part if operand in derivatives else part
    return by_output
