"""A recurrent layer as a tutorial would write it: one Linear for each product of each leaf, in a Python loop."""

import torch
from torch import Tensor, nn

from nasflow.spaces.cell.elementwise import ON_TENSORS
from nasflow.spaces.cell.equations import PREVIOUS_CELL
from nasflow.spaces.cell.recurrent import RecurrentLayer


class PlainLayer(nn.Module):
    def __init__(self, layer: RecurrentLayer) -> None:
        """Build the plain layer with a copy of `layer`'s weights."""
        super().__init__()
        self.cell = layer.cell
        self.from_input, self.from_hidden = (
            _split(each, self.cell.leaves) for each in (layer.from_input, layer.from_hidden)
        )

    def forward(self, inputs: Tensor, state: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        hidden, memory = state
        outputs = []
        for own in inputs:
            values, read = {PREVIOUS_CELL: memory}, hidden if mask is None else hidden * mask
            for leaf, (from_input, from_hidden) in enumerate(zip(self.from_input, self.from_hidden, strict=True)):
                values[f"W{leaf}"], values[f"U{leaf}"] = from_input(own), from_hidden(read)
            for name, op, operands in self.cell.equations:
                values[name] = ON_TENSORS[op](*[values[each] for each in operands])
            hidden, memory = values[self.cell.hidden], values[self.cell.memory]
            outputs.append(hidden)
        return torch.stack(outputs), torch.stack([hidden, memory]).detach()


def _split(stacked: nn.Linear, count: int) -> nn.ModuleList:
    shape = (stacked.in_features, stacked.out_features // count, stacked.bias is not None)
    parts = nn.ModuleList(nn.Linear(*shape, stacked.weight.device, stacked.weight.dtype) for _ in range(count))
    for number, part in enumerate(parts):
        part.load_state_dict({name: tensor.chunk(count)[number] for name, tensor in stacked.state_dict().items()})
    return parts
