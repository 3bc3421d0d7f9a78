"""One layer of a recurrent cell, run over a whole sequence. `equations.py` explains the notation.

Apart from its matrix products a cell is elementwise, so each step's Jacobians are diagonal and can be computed for all
steps at once. For any cell, the backward loop then needs only one matrix product and a few elementwise multiplications
per step, and each weight gradient is a single matrix product over the whole sequence.
"""

from typing import Any

import torch
from torch import Tensor, nn

from nasflow.spaces.cell.compiled import CompiledRecurrence, Kernels
from nasflow.spaces.cell.elementwise import slopes, solve
from nasflow.spaces.cell.equations import PREVIOUS_CELL, Cell


class RecurrentLayer(nn.Module):
    """A layer that runs a cell over a sequence, with a custom backward pass."""

    def __init__(self, cell: Cell, inputs: int, units: int) -> None:
        super().__init__()
        self.cell = cell
        self.from_input = nn.Linear(inputs, cell.leaves * units, bias=cell.bias)
        self.from_hidden = nn.Linear(units, cell.leaves * units, bias=False)
        self.kernels: Kernels | None = None  # If these are set, training uses them.

    def forward(self, inputs: Tensor, state: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Run the cell over inputs of (step, stream, input), and return each step's hidden state and the last state.

        A state stacks the hidden state h and the memory state c. `mask` is the dropout mask for the previous h.
        """
        device = inputs.device.type
        # Only the matrix products use mixed precision, since rounding errors in the state would build up from step to
        # step. They never use float16, whose range many cells exceed.
        is_mixed = torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device) == torch.bfloat16
        with torch.autocast(device, torch.bfloat16, enabled=is_mixed):
            projected = self.from_input(inputs)
        weights = self.from_hidden.weight.to(projected.dtype)
        with torch.autocast(device, enabled=False):
            if self.kernels and self.training:
                outputs, last = CompiledRecurrence.apply(self.kernels, projected, weights, state, mask)
            else:
                outputs, last = _Recurrence.apply(self.cell, projected.to(state.dtype), weights, state, mask)
        return outputs, last


class _Recurrence(torch.autograd.Function):
    """The loop over time steps, with its backward pass.

    `projected` holds every leaf's projection of the input (Wk) at every step, and `recurrent` holds every leaf's
    projection of the previous hidden state (Uk). Matrix products take the type of `weights`.
    """

    @staticmethod
    def forward(
        context: Any, cell: Cell, projected: Tensor, weights: Tensor, state: Tensor, mask: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        recurrent = torch.empty_like(projected)
        hiddens, memories = [state[0]], [state[1]]
        transposed = weights.T.contiguous()
        from_input, from_hidden = (_by_leaf(products, cell).unbind(1) for products in (projected, recurrent))
        for step, product in enumerate(recurrent):
            product.copy_((hiddens[-1] if mask is None else hiddens[-1] * mask).to(weights.dtype) @ transposed)
            hidden, memory = solve(cell, from_input[step], from_hidden[step], memories[-1], [cell.hidden, cell.memory])
            hiddens.append(hidden)
            memories.append(memory)
        history, last = torch.stack(hiddens), torch.stack([hiddens[-1], memories[-1]])
        context.cell = cell
        context.save_for_backward(projected, recurrent, history, torch.stack(memories[:-1]), weights, mask)
        context.mark_non_differentiable(last)
        return history[1:], last

    @staticmethod
    def backward(context: Any, grad_outputs: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        # `grad_x` is the gradient of the loss with respect to x. `dh` and `dc` hold the derivatives of h and c within
        # one step, by input name. In the names below, `du` refers to the leaves' Uk, and `dprev` to the previous c.
        cell: Cell = context.cell
        projected, recurrent, history, memories, weights, mask = context.saved_tensors
        dh, dc = slopes(cell, _by_leaf(projected, cell), _by_leaf(recurrent, cell), memories)
        leaves, zeros = range(cell.leaves), torch.zeros_like(memories)
        # `grad_recurrent` starts as dh/du, and the loop below turns it into the loss's gradient in place.
        grad_recurrent, dc_du = (
            torch.stack([derivatives.get(f"U{leaf}", zeros) for leaf in leaves], 2) for derivatives in (dh, dc)
        )
        dh_dprev, dc_dprev = (derivatives.get(PREVIOUS_CELL, zeros) for derivatives in (dh, dc))
        grad_hiddens, grad_memories = (
            grad_outputs.clone(memory_format=torch.contiguous_format),
            torch.zeros_like(memories),
        )
        for step in reversed(range(len(memories))):
            grad_hidden, grad_memory = grad_hiddens[step], grad_memories[step]
            gradient = grad_recurrent[step].mul_(grad_hidden[:, None]).addcmul_(dc_du[step], grad_memory[:, None])
            if step:
                grad_previous = (gradient.flatten(1).to(weights.dtype) @ weights).to(gradient.dtype)
                grad_hiddens[step - 1] += grad_previous if mask is None else grad_previous.mul_(mask)
                torch.addcmul(dh_dprev[step] * grad_hidden, dc_dprev[step], grad_memory, out=grad_memories[step - 1])
        grad_projected = grad_recurrent.clone()
        for leaf, gradient in enumerate(grad_projected.unbind(2)):
            # A leaf that adds Wk and Uk has one derivative for both, so the gradient cloned above is already right.
            if dh[name := f"W{leaf}"] is not dh[f"U{leaf}"]:
                torch.mul(dh[name], grad_hiddens, out=gradient).addcmul_(dc.get(name, zeros), grad_memories)
        previous_hiddens = (history[:-1] if mask is None else history[:-1] * mask).to(weights.dtype)
        grad_weights = grad_recurrent.view(-1, len(weights)).to(weights.dtype).T @ previous_hiddens.flatten(0, 1)
        return None, grad_projected.flatten(2), grad_weights, None, None


def _by_leaf(products: Tensor, cell: Cell) -> Tensor:
    """View matrix products of (step, stream, leaves * units) as (leaf, step, stream, unit)."""
    return torch.unflatten(products, 2, (cell.leaves, -1)).movedim(2, 0)
