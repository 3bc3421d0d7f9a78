"""Evaluating a recurrent cell's equations and their derivatives. `equations.py` explains the notation."""

from collections.abc import Callable, Iterable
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
# On the CPU the equations run in NumPy, in a third of torch's time: it has less call overhead and a faster tanh.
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
BACKWARD_RULES: dict[str, Callable[..., list[Tensor]]] = {
    "add": lambda grad, out, a, b: [grad, grad],
    "mul": lambda grad, out, a, b: [grad * b, grad * a],
    # The larger input gets the whole gradient, and a tie splits it evenly.
    "max": lambda grad, out, a, b: [first := (a - b).sign_().add_(1).mul_(grad).div_(2), grad - first],
    "tanh": lambda grad, out, a: [torch.ops.aten.tanh_backward(grad, out)],
    "sigmoid": lambda grad, out, a: [torch.ops.aten.sigmoid_backward(grad, out)],
    "relu": lambda grad, out, a: [torch.ops.aten.threshold_backward(grad, out, 0)],
    "sin": lambda grad, out, a: [a.cos().mul_(grad)],
}


def evaluate(
    cell: Cell, from_input: Any, from_hidden: Any, memory: Any, operations: dict[str, Callable[..., Any]]
) -> dict[str, Any]:
    """Evaluate the cell's equations, and return every value by its name.

    `from_input[k]` is leaf k's projection of the layer's input (Wk), and `from_hidden[k]` is its projection of the
    previous hidden state (Uk). `memory` is the previous memory state.
    """
    values = {PREVIOUS_CELL: memory}
    for leaf in range(cell.leaves):
        values[f"W{leaf}"], values[f"U{leaf}"] = from_input[leaf], from_hidden[leaf]
    for name, op, operands in cell.equations:
        values[name] = operations[op](*[values[operand] for operand in operands])
    return values


def pull_back(cell: Cell, values: dict[str, Tensor], given: list[tuple[str, Tensor]]) -> dict[str, Tensor]:
    """Carry gradients from the named values back to the cell's inputs, and return them by the inputs' names.

    Each name is a Wk, a Uk or PREVIOUS_CELL. An input that none of the given values depends on has no key.
    """
    gradients: dict[str, Tensor] = {}

    def add(parts: Iterable[tuple[str, Tensor]]) -> None:
        for name, part in parts:
            gradients[name] = gradients[name] + part if name in gradients else part

    add(given)
    for name, op, operands in reversed(cell.equations):
        if name in gradients:
            parts = BACKWARD_RULES[op](gradients.pop(name), values[name], *[values[operand] for operand in operands])
            add(zip(operands, parts, strict=True))
    return gradients


def solve(cell: Cell, from_input: Tensor, from_hidden: Tensor, memory: Tensor, wanted: list[str]) -> list[Tensor]:
    """Evaluate the cell's equations with the faster library for the device, and return the values named in `wanted`."""
    on_cpu = memory.is_cpu
    inputs, hiddens, previous = (
        tensor.detach().numpy() if on_cpu else tensor for tensor in (from_input, from_hidden, memory)
    )
    with np.errstate(all="ignore"):  # an overflow is detected later, as a diverged loss
        values = evaluate(cell, inputs, hiddens, previous, ON_ARRAYS if on_cpu else ON_TENSORS)
    return [torch.as_tensor(values[name]) for name in wanted]


def slopes(cell: Cell, from_input: Tensor, from_hidden: Tensor, memory: Tensor) -> list[dict[str, Tensor]]:
    """Return the elementwise derivatives of the hidden state h, and those of the memory state c, by input name."""
    names = list({name for equation in cell.equations for name in (equation.name, *equation.inputs)})
    values = dict(zip(names, solve(cell, from_input, from_hidden, memory, names), strict=True))
    return [pull_back(cell, values, [(output, torch.ones_like(memory))]) for output in (cell.hidden, cell.memory)]
