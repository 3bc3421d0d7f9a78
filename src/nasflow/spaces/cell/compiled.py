"""A recurrent layer whose elementwise work is compiled into one kernel for each direction of a time step.

`equations.py` explains the notation. The backward kernel evaluates the cell again, which is faster than storing every
value of the forward pass and reading it back.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from nasflow.spaces.cell.elementwise import ON_TENSORS, evaluate, pull_back
from nasflow.spaces.cell.equations import PREVIOUS_CELL, Cell
from nasflow.training.precision import fastest_type

# A kernel is too small to repay waking other threads, and a worker should not start a compiling process for each core.
OPTIONS: Any = {"cpp.threads": 1, "compile_threads": 1}


def _quick_tanh(value: Tensor) -> Tensor:
    """Compute tanh from the sigmoid, which a CPU does several times faster, or near zero from its Taylor series."""
    square = value * value
    return torch.where(square < 0.01, value * (1 + square * (square * (2 / 15) - 1 / 3)), 2 * (2 * value).sigmoid() - 1)


def _repeated_product(weights: Tensor, rows: int) -> Callable[[Tensor], Tensor]:
    """Return a function that multiplies a matrix of this many rows by the transposed weights."""
    is_native = weights.is_cpu and weights.dtype in (torch.float, fastest_type(weights.device))
    if not (is_native and torch.backends.mkldnn.is_available()):
        return lambda left: left @ weights.T
    # An ordinary product spends half its time in rearranging the weights. These operators, which torch's compiler uses
    # for frozen weights, do that once.
    packed = torch.ops.mkldnn._reorder_linear_weight(weights.contiguous(), rows)
    return lambda left: torch.ops.mkldnn._linear_pointwise(left, packed, None, "none", [], "")


class Kernels(NamedTuple):
    """The compiled functions of a cell. Both take all leaves' Wk, all their Uk, and the previous memory state."""

    forward: Callable[..., tuple[Tensor, Tensor]]  # It returns h and c.
    # It also takes the gradients of h and c, and returns those of the three inputs.
    backward: Callable[..., tuple[Tensor, Tensor, Tensor]]

    @classmethod
    def of(cls, cell: Cell) -> "Kernels":
        """Return the kernels of a cell, which torch compiles when they are first called."""

        def values(projected: Tensor, recurrent: Tensor, memory: Tensor) -> dict[str, Tensor]:
            from_input, from_hidden = (each.to(memory.dtype).chunk(cell.leaves, 1) for each in (projected, recurrent))
            return evaluate(cell, from_input, from_hidden, memory, ON_TENSORS | {"tanh": _quick_tanh})

        def forward(projected: Tensor, recurrent: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
            found = values(projected, recurrent, memory)
            return found[cell.hidden], found[cell.memory]

        def backward(
            projected: Tensor, recurrent: Tensor, memory: Tensor, grad_hidden: Tensor, grad_memory: Tensor
        ) -> tuple[Tensor, Tensor, Tensor]:
            given = [(cell.hidden, grad_hidden), (cell.memory, grad_memory)]
            found = pull_back(cell, values(projected, recurrent, memory), given)
            grad_projected, grad_recurrent = (
                torch.cat([found[f"{matrix}{leaf}"].to(projected.dtype) for leaf in range(cell.leaves)], 1)
                for matrix in "WU"
            )
            return grad_projected, grad_recurrent, found[PREVIOUS_CELL]

        # Torch compiles one function only eight times, so tracing first gives each cell functions of its own.
        traced = (torch.fx.symbolic_trace(function) for function in (forward, backward))
        return cls(*(torch.compile(function, fullgraph=True, dynamic=False, options=OPTIONS) for function in traced))

    @torch.no_grad()
    def warm_up(self, memory: Tensor, leaves: int, product_type: torch.dtype) -> None:
        """Compile both kernels for a memory state of this shape. Raise torch's error if they cannot run here."""
        products = [memory.repeat(1, leaves).to(product_type) for _ in "WU"]
        _repeated_product(products[0], len(memory))(products[1])
        self.forward(*products, memory.clone())
        self.backward(*products, memory.clone(), memory.clone(), memory.clone())


class CompiledRecurrence(torch.autograd.Function):
    """The loop over time steps, with its backward pass. Matrix products take the type of `weights`."""

    @staticmethod
    def forward(
        context: Any, kernels: Kernels, projected: Tensor, weights: Tensor, state: Tensor, mask: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        hidden, memory = state.clone()
        times_weights, hiddens, read, context.inputs = _repeated_product(weights, len(hidden)), [], [], []
        for from_input in projected.detach():
            read.append((hidden if mask is None else hidden * mask).to(weights.dtype))
            context.inputs.append((from_input, times_weights(read[-1]), memory))
            hidden, memory = kernels.forward(*context.inputs[-1])
            hiddens.append(hidden)
        last = torch.stack([hidden, memory])
        context.kernels = kernels
        context.save_for_backward(torch.cat(read), weights, mask)
        context.mark_non_differentiable(last)
        return torch.stack(hiddens), last

    @staticmethod
    def backward(context: Any, grad_outputs: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        read, weights, mask = context.saved_tensors
        grad_hiddens = grad_outputs.clone(memory_format=torch.contiguous_format)
        grad_memory, grad_projected, grad_recurrent = torch.zeros_like(grad_hiddens[0]), [], []
        times_weights = _repeated_product(weights.T, len(grad_memory))
        for step in reversed(range(len(grad_hiddens))):
            of_input, of_hidden, grad_memory = context.kernels.backward(
                *context.inputs[step], grad_hiddens[step], grad_memory
            )
            grad_projected.append(of_input)
            grad_recurrent.append(of_hidden)
            if step:
                grad_previous = times_weights(of_hidden)
                grad_hiddens[step - 1] += grad_previous if mask is None else grad_previous * mask
        return None, torch.stack(grad_projected[::-1]), torch.cat(grad_recurrent[::-1]).T @ read, None, None
