"""One layer of a recurrent cell, run over a whole sequence.

Apart from its matrix products a cell is elementwise, so each step's Jacobians are diagonal and can be found for all
steps at once. The backward loop is then a product and a few multiplications a step, whatever the cell, and each weight
gradient is one product for the sequence.
"""

from typing import Any

import torch
from torch import Tensor, nn

from nasflow.spaces.cell.elementwise import slopes, solve
from nasflow.spaces.cell.equations import PREVIOUS_CELL, Cell


class RecurrentLayer(nn.Module):
    """A layer that runs a cell over a sequence, with a custom backward pass."""

    def __init__(self, cell: Cell, inputs: int, units: int) -> None:
        super().__init__()
        self.cell = cell
        self.from_input = nn.Linear(inputs, cell.leaves * units, bias=cell.bias)
        self.from_hidden = nn.Linear(units, cell.leaves * units, bias=False)

    def forward(self, inputs: Tensor, state: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Run the cell over inputs of (step, stream, input), and return h at every step and the last (h, c).

        `mask` is the dropout mask for the previous h.
        """
        # Mixed precision is off, because rounding errors would build up from step to step.
        with torch.autocast(inputs.device.type, enabled=False):
            outputs: tuple[Tensor, Tensor] = _Recurrence.apply(
                self.cell, self.from_input(inputs), self.from_hidden.weight, state, mask
            )
        return outputs


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, cell: Cell, projected: Tensor, weights: Tensor, state: Tensor, mask: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        recurrent = torch.empty_like(projected)
        hiddens, memories = [state[0]], [state[1]]
        transposed = weights.T.contiguous()
        from_input, from_hidden = (_by_leaf(products, cell).unbind(1) for products in (projected, recurrent))
        for step, product in enumerate(recurrent):
            torch.mm(hiddens[-1] if mask is None else hiddens[-1] * mask, transposed, out=product)
            hidden, memory = solve(cell, from_input[step], from_hidden[step], memories[-1], [cell.hidden, cell.memory])
            hiddens.append(hidden)
            memories.append(memory)
        history, last = torch.stack(hiddens), torch.stack([hiddens[-1], memories[-1]])
        context.cell = cell
        context.save_for_backward(projected, recurrent, history, torch.stack(memories[:-1]), weights, mask)
        context.mark_non_differentiable(last)
        return history[1:], last

    @staticmethod
    def backward(context: Any, to_outputs: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        # `of_x` holds the derivatives of x within one step, and `to_x` is the gradient of the loss with respect to x.
        cell: Cell = context.cell
        projected, recurrent, history, memories, weights, mask = context.saved_tensors
        of_hidden, of_memory = slopes(cell, _by_leaf(projected, cell), _by_leaf(recurrent, cell), memories)
        leaves, zeros = range(cell.leaves), torch.zeros_like(memories)
        # `to_recurrent` starts as the derivatives of h, and the loop below turns it into the gradient in place.
        to_recurrent, memory_slopes = (
            torch.stack([derivatives.get(f"U{leaf}", zeros) for leaf in leaves], 2)
            for derivatives in (of_hidden, of_memory)
        )
        hidden_carry, memory_carry = (derivatives.get(PREVIOUS_CELL, zeros) for derivatives in (of_hidden, of_memory))
        to_hiddens, to_memories = to_outputs.clone(memory_format=torch.contiguous_format), torch.zeros_like(memories)
        for step in reversed(range(len(memories))):
            to_hidden, to_memory = to_hiddens[step], to_memories[step]
            gradient = to_recurrent[step].mul_(to_hidden[:, None]).addcmul_(memory_slopes[step], to_memory[:, None])
            if step:
                to_previous = gradient.flatten(1) @ weights
                to_hiddens[step - 1] += to_previous if mask is None else to_previous.mul_(mask)
                torch.addcmul(hidden_carry[step] * to_hidden, memory_carry[step], to_memory, out=to_memories[step - 1])
        to_projected = to_recurrent.clone()
        for leaf, gradient in enumerate(to_projected.unbind(2)):
            if of_hidden[name := f"W{leaf}"] is not of_hidden[f"U{leaf}"]:  # the same tensor if the leaf adds
                torch.mul(of_hidden[name], to_hiddens, out=gradient).addcmul_(of_memory.get(name, zeros), to_memories)
        previous_hiddens = history[:-1] if mask is None else history[:-1] * mask
        to_weights = to_recurrent.view(-1, len(weights)).T @ previous_hiddens.flatten(0, 1)
        return None, to_projected.flatten(2), to_weights, None, None


def _by_leaf(products: Tensor, cell: Cell) -> Tensor:
    """View the products as (leaf, step, stream, unit)."""
    return torch.unflatten(products, 2, (cell.leaves, -1)).movedim(2, 0)
