"""The LSTM that makes a child's decisions one after another."""

from collections.abc import Callable, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nasflow.spaces.base import Decision

UNITS = 35
LAYERS = 2
INITIAL_RANGE = 0.08

# Given decisions' positions and log-probabilities (children, decisions, options), the values (children, decisions).
Chooser = Callable[[list[int], Tensor], Tensor]


class Paths(NamedTuple):
    values: Tensor  # (children, decisions)
    log_probability: Tensor  # (children,)
    entropy: Tensor  # (children,), summed over the decisions


class Policy(nn.Module):
    def __init__(self, decisions: Sequence[Decision], rng: np.random.Generator) -> None:
        """`decisions` are all that the policy will ever make."""
        super().__init__()
        choices = [decision for decision in decisions if decision.source is None]
        *offsets, tokens = accumulate((decision.options for decision in choices), initial=0)
        self.offsets = {decision.name: offset for decision, offset in zip(choices, offsets, strict=True)}
        self.has_skips = len(choices) < len(decisions)
        self.cells = nn.ModuleList(nn.LSTMCell(UNITS, UNITS) for _ in range(LAYERS))
        self.start = nn.Parameter(torch.empty(UNITS))
        self.embedding = nn.Parameter(torch.empty(tokens, UNITS))
        self.softmax = nn.Linear(UNITS, tokens)
        if self.has_skips:
            self.previous = nn.Linear(UNITS, UNITS, bias=False)
            self.current = nn.Linear(UNITS, UNITS, bias=False)
            self.attention = nn.Linear(UNITS, 1, bias=False)
        with torch.no_grad():
            for weights in self.parameters():
                weights.copy_(torch.from_numpy(rng.uniform(-INITIAL_RANGE, INITIAL_RANGE, weights.shape)))

    @torch.no_grad()
    def sample(self, decisions: Sequence[Decision], children: int, rng: np.random.Generator) -> Paths:
        def choose(positions: list[int], log_probabilities: Tensor) -> Tensor:
            # The largest of log-probability plus Gumbel noise is a sample of the softmax.
            return (log_probabilities + torch.from_numpy(rng.gumbel(size=log_probabilities.shape))).argmax(-1)

        return self._walk(decisions, children, choose)

    def follow(self, decisions: Sequence[Decision], values: Sequence[Sequence[int]]) -> Paths:
        """The given paths, with gradients."""
        taken = torch.tensor(values)
        return self._walk(decisions, len(values), lambda positions, _: taken[:, positions])

    def _walk(self, decisions: Sequence[Decision], children: int, choose: Chooser) -> Paths:
        """Sampling and scoring share this walk, so the path scored is the path sampled."""
        values = torch.zeros(children, len(decisions), dtype=torch.long)
        chosen: list[Tensor] = []
        entropies: list[Tensor] = []
        states: list[tuple[Tensor, Tensor] | None] = [None] * LAYERS
        anchors: dict[int, Tensor] = {}

        def advance(inputs: Tensor) -> Tensor:
            for index, cell in enumerate(self.cells):
                states[index] = state = cell(inputs, states[index])
                inputs = state[0]
            return inputs

        def decide(positions: list[int], logits: Tensor) -> Tensor:
            log_probabilities = logits.log_softmax(-1)
            values[:, positions] = taken = choose(positions, log_probabilities)
            chosen.append(log_probabilities.gather(-1, taken[..., None])[..., 0])
            entropies.append(-(log_probabilities.exp() * log_probabilities).sum(-1))
            return taken

        inputs = start = self.start.expand(children, UNITS)
        for group, members in groupby(enumerate(decisions), key=lambda pair: pair[1].group):
            skips = {}
            for position, decision in members:
                if decision.source is not None:
                    skips[position] = anchors[decision.source]
                    continue
                first = self.offsets[decision.name]
                logits = self.softmax(advance(inputs))[:, None, first : first + decision.options]
                inputs = self.embedding[first + decide([position], logits)[:, 0]]
            if not self.has_skips:
                continue
            anchors[group] = advance(inputs)
            inputs = start
            if skips:
                sources = torch.stack(list(skips.values()), dim=1)
                logits = self.attention(torch.tanh(self.previous(sources) + self.current(anchors[group])[:, None]))
                # A softmax over (0, logit) is the paper's sigmoid.
                feeds = decide(list(skips), functional.pad(logits, (1, 0)))[..., None]
                inputs = start + (feeds * sources).sum(1) / feeds.sum(1).clamp(min=1)
        return Paths(values, torch.cat(chosen, 1).sum(1), torch.cat(entropies, 1).sum(1))
