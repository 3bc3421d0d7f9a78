"""The two-layer language model around a recurrent cell."""

import logging
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from nasflow.spaces.cell.compiled import Kernels
from nasflow.spaces.cell.equations import LAYERS, LanguageBlueprint
from nasflow.spaces.cell.recurrent import RecurrentLayer
from nasflow.tasks.text.modelling import LanguageNetwork
from nasflow.tasks.text.settings import TextTraining

INIT_GAIN = 1.5  # by default, weights start uniform within plus or minus INIT_GAIN / sqrt(units)
# Each level of a cell's tree weakens its input, and the embeddings are small. By default each layer's input weights are
# therefore scaled up, and the recurrent weights are scaled down so that fewer cells explode.
INPUT_GAINS, RECURRENT_GAIN = (8, 4), 0.5
# A cell is compiled if its training's tokens, times its units, times its leaves, come to at least this.
MIN_WORK_TO_COMPILE = 4e9

log = logging.getLogger(__name__)


class LanguageModel(LanguageNetwork):
    """A language model made of an embedding, two layers of a recurrent cell, and a linear decoder."""

    def __init__(self, blueprint: LanguageBlueprint, settings: TextTraining) -> None:
        super().__init__()
        self.settings, self.units, self.cell = settings, blueprint.units, blueprint.cell
        self.embedding = nn.Parameter(torch.empty(blueprint.vocabulary, self.units))
        self.layers: Any = nn.ModuleList(RecurrentLayer(self.cell, self.units, self.units) for _ in range(LAYERS))
        self.decoder = None if blueprint.tied else nn.Parameter(torch.empty_like(self.embedding))
        self.bias = nn.Parameter(torch.empty(blueprint.vocabulary))
        bound = settings.init_range or INIT_GAIN / self.units**0.5
        for weights in self.parameters():
            nn.init.uniform_(weights, -bound, bound)
        if not settings.init_range:
            self._balance_weights()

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

    def compile_for(self, tokens: int, streams: int, precision: torch.dtype | None) -> bool:
        if tokens * self.units * self.cell.leaves < MIN_WORK_TO_COMPILE:
            return False
        kernels, state = Kernels.of(self.cell), self.zero_state(streams)[0]
        try:
            kernels.warm_up(state[0], self.cell.leaves, precision if precision == torch.bfloat16 else state.dtype)
        except Exception as error:
            reason = f"{type(error).__name__}: {error}".splitlines()[0]
            log.warning("warning: training the cell uncompiled, which is slower, since compiling failed: %s", reason)
            return False
        for layer in self.layers:
            layer.kernels = kernels
        return True

    @torch.no_grad()
    def _balance_weights(self) -> None:
        """Scale the cells' weights, and make each row of them and of an untied decoder sum to zero.

        A sigmoid gives every unit the same offset. Without the centring, that offset would drown the signal.
        """
        matrices = [] if self.decoder is None else [self.decoder]
        for layer, gain in zip(self.layers, INPUT_GAINS, strict=True):
            matrices += [layer.from_input.weight.mul_(gain), layer.from_hidden.weight.mul_(RECURRENT_GAIN)]
        for matrix in matrices if self.units > 1 else []:
            matrix.sub_(matrix.mean(1, keepdim=True))

    def _layer_dropout(self, values: Tensor) -> Tensor:
        mask = self._mask(values.shape[1:], self.settings.layer_dropout)
        return values if mask is None else values * mask

    def _mask(self, shape: tuple[int, ...], rate: float) -> Tensor | None:
        """Return a variational dropout mask, which is reused at every time step, or None if dropout is off."""
        return functional.dropout(self.embedding.new_ones(shape), rate) if self.training and rate else None
