"""The two-layer language model around a recurrent cell."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from nasflow.spaces.cell.equations import LAYERS, LanguageBlueprint
from nasflow.spaces.cell.recurrent import RecurrentLayer
from nasflow.tasks.text.modelling import LanguageNetwork
from nasflow.tasks.text.settings import TextTraining

INIT_GAIN = 1.5  # by default, weights start uniform within plus or minus INIT_GAIN / sqrt(units)


class LanguageModel(LanguageNetwork):
    """A language model made of an embedding, two layers of a recurrent cell, and a linear decoder."""

    def __init__(self, blueprint: LanguageBlueprint, settings: TextTraining) -> None:
        super().__init__()
        self.settings, self.units = settings, blueprint.units
        self.embedding = nn.Parameter(torch.empty(blueprint.vocabulary, self.units))
        self.layers = nn.ModuleList(RecurrentLayer(blueprint.cell, self.units, self.units) for _ in range(LAYERS))
        self.decoder = None if blueprint.tied else nn.Parameter(torch.empty_like(self.embedding))
        self.bias = nn.Parameter(torch.empty(blueprint.vocabulary))
        bound = settings.init_range or INIT_GAIN / self.units**0.5
        for weights in self.parameters():
            nn.init.uniform_(weights, -bound, bound)

    def zero_state(self, streams: int) -> Tensor:
        """Return a state of zeros, with the dimensions (layer, h or c, stream, unit)."""
        return self.embedding.new_zeros(LAYERS, 2, streams, self.units)

    def forward(self, tokens: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return the next-token logits for tokens of (step, stream), and the next state, which has no gradient."""
        settings, hidden_shape = self.settings, state.shape[2:]
        values = functional.embedding(tokens, self.embedding)
        if (word_mask := self._mask((len(self.embedding), 1), settings.embedding_dropout)) is not None:
            values = values * word_mask[tokens]
        states = []
        for layer, layer_state in zip(self.layers, state, strict=True):
            values, layer_state = layer(
                self._layer_dropout(values), layer_state, self._mask(hidden_shape, settings.recurrent_dropout)
            )
            states.append(layer_state)
        decoder = self.embedding if self.decoder is None else self.decoder
        return functional.linear(self._layer_dropout(values), decoder, self.bias), torch.stack(states)

    def _layer_dropout(self, values: Tensor) -> Tensor:
        mask = self._mask(values.shape[1:], self.settings.layer_dropout)
        return values if mask is None else values * mask

    def _mask(self, shape: tuple[int, ...], rate: float) -> Tensor | None:
        """Return a variational dropout mask, which is reused at every time step, or None if dropout is off."""
        return functional.dropout(self.embedding.new_ones(shape), rate) if self.training and rate else None
