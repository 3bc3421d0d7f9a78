"""The LSTM that makes a child's decisions one after another, as in Zoph and Le (2017).

A decision is either a choice among options or a yes-or-no skip connection. Each option of each choice is a token with
its own embedding. A layer's anchor is the LSTM's output after that layer's choices, and skip connections are decided by
attention between anchors.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nasflow.spaces.decisions import Decision
from nasflow.strategies.rl.numpy_lstm import Array, NumpyLstm

# The LSTM has LAYERS layers of UNITS hidden units. Its initial weights are uniform within +/- INITIAL_RANGE.
UNITS = 35
LAYERS = 2
INITIAL_RANGE = 0.08
NO_SUCH_OPTION = -1e9  # This logit masks padding options. -inf would make the entropy's gradient NaN.


class Group(NamedTuple):
    """The decisions of one stage or layer, as positions in the list of all decisions."""

    number: int
    choices: list[int]
    offsets: list[int]  # These are the token indexes of each choice's first option.
    skips: list[int]
    sources: list[int]  # These are the numbers of the earlier groups that the skips come from.


class Paths(NamedTuple):
    """A batch of children's values, with each child's log-probability and entropy under the policy."""

    values: Tensor  # The shape is (children, decisions).
    log_probability: Tensor  # The shape is (children,).
    entropy: Tensor  # The shape is (children,). Each entry is a sum over the child's decisions.


class Policy(nn.Module):
    """The LSTM policy, with a softmax for each choice and attention over earlier layers for skip connections."""

    def __init__(self, decisions: Sequence[Decision], rng: np.random.Generator) -> None:
        """Build the policy. `decisions` must include every decision that the policy will ever make."""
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

    def sample(self, decisions: Sequence[Decision], children: int, rng: np.random.Generator) -> Paths:
        """Sample the values of `children` architectures, without gradients.

        Sampling goes one decision at a time, so it uses NumPy: torch's overhead for each call would take nearly all the
        time.
        """
        weights = {name: tensor.numpy() for name, tensor in self.state_dict().items()}
        lstm, dtype = NumpyLstm(self.cells, children), weights["start"].dtype
        values = np.zeros((children, len(decisions)), np.int64)
        all_logits = np.full((*values.shape, max(decision.options for decision in decisions)), NO_SUCH_OPTION, dtype)
        anchors = np.zeros((children, decisions[-1].group + 1, UNITS), dtype)

        def decide(positions: list[int], logits: Array) -> Array:
            all_logits[:, positions, : logits.shape[-1]] = logits
            # The argmax of the logits plus Gumbel noise is a sample from the softmax.
            values[:, positions] = taken = (logits + rng.gumbel(size=logits.shape)).argmax(-1)
            return np.asarray(taken)

        inputs = start = weights["start"]
        for group in self._groups(decisions):
            for position, first in zip(group.choices, group.offsets, strict=True):
                rows = slice(first, first + decisions[position].options)
                logits = lstm.advance(inputs) @ weights["softmax.weight"][rows].T + weights["softmax.bias"][rows]
                inputs = weights["embedding"][first + decide([position], logits[:, None])[:, 0]]
            if not self.has_skips:
                continue
            anchors[:, group.number] = anchor = lstm.advance(inputs)
            inputs = start
            if group.skips:
                sources = anchors[:, group.sources]
                hidden = sources @ weights["previous.weight"].T + (anchor @ weights["current.weight"].T)[:, None]
                logits = np.tanh(hidden) @ weights["attention.weight"].T
                # A softmax over (0, logit) is the paper's sigmoid.
                feeds = decide(group.skips, np.concatenate([0 * logits, logits], -1))[..., None].astype(dtype)
                inputs = start + (feeds * sources).sum(1) / feeds.sum(1).clip(min=1)
        scores = _log_probability_and_entropy(torch.from_numpy(all_logits), torch.from_numpy(values))
        return Paths(torch.from_numpy(values), scores[0], scores[1])

    def follow(self, decisions: Sequence[Decision], values: Sequence[Sequence[int]]) -> Paths:
        """Return the log-probabilities and entropies of the given values, with gradients.

        The values are known in advance, so all the decisions are scored at once.
        """
        taken, groups = torch.tensor(values), self._groups(decisions)
        choices = [position for group in groups for position in group.choices]
        offsets = torch.tensor([offset for group in groups for offset in group.offsets])
        states, anchors = self._unroll(groups, taken, self.embedding[offsets + taken[:, choices]])

        options = torch.tensor([decisions[position].options for position in choices])
        slots = torch.arange(int(options.max()))
        rows = (offsets[:, None] + slots).clamp(max=len(self.embedding) - 1)
        logits = torch.einsum("cdu,dou->cdo", states, self.softmax.weight[rows]) + self.softmax.bias[rows]
        scores = _log_probability_and_entropy(
            logits.masked_fill(slots >= options[:, None], NO_SUCH_OPTION), taken[:, choices]
        )
        if skips := [position for group in groups for position in group.skips]:
            sources = [source for group in groups for source in group.sources]
            targets = [decisions[position].group for position in skips]
            logits = self.attention(torch.tanh(self.previous(anchors)[:, sources] + self.current(anchors)[:, targets]))
            scores = scores + _log_probability_and_entropy(functional.pad(logits, (1, 0)), taken[:, skips])
        return Paths(taken, scores[0], scores[1])

    def _unroll(self, groups: list[Group], taken: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Return the LSTM's outputs before each choice, and its outputs at each group's anchor."""
        children = len(taken)
        weights: list[Tensor] = [tensor for cell in self.cells for tensor in cell.parameters()]
        hidden = cell = tokens.new_zeros(LAYERS, children, UNITS)
        inputs = start = self.start.expand(children, 1, UNITS)
        outputs, anchors = [], tokens.new_zeros(children, 0, UNITS)
        # Without skips no input depends on an output, so all the decisions run as one sequence.
        lengths = [len(group.choices) for group in groups] if self.has_skips else [tokens.shape[1]]
        for group, group_tokens in zip(groups, tokens.split(lengths, 1), strict=False):
            sequence = torch.cat([inputs, group_tokens], 1)
            # The last arguments are has_biases, num_layers, dropout, train, bidirectional and batch_first.
            output, hidden, cell = torch.lstm(sequence, (hidden, cell), weights, True, LAYERS, 0.0, True, False, True)
            before_choices, anchor = output.split([group_tokens.shape[1], 1], 1)
            outputs.append(before_choices)
            inputs = start
            if group.skips:
                feeds = tokens.new_zeros(children, 1, anchors.shape[1])
                feeds[:, 0, group.sources] = taken[:, group.skips].to(feeds.dtype)
                inputs = torch.baddbmm(start, feeds / feeds.sum(2, keepdim=True).clamp(min=1), anchors)
            anchors = torch.cat([anchors, anchor], 1)
        return torch.cat(outputs, 1), anchors

    def _groups(self, decisions: Sequence[Decision]) -> list[Group]:
        groups: list[Group] = []
        for position, decision in enumerate(decisions):
            if not groups or groups[-1].number != decision.group:
                groups.append(Group(decision.group, [], [], [], []))
            if decision.source is None:
                groups[-1].choices.append(position)
                groups[-1].offsets.append(self.offsets[decision.name])
            else:
                groups[-1].skips.append(position)
                groups[-1].sources.append(decision.source)
        return groups


def _log_probability_and_entropy(logits: Tensor, taken: Tensor) -> Tensor:
    """Return a tensor of two rows: each child's log-probability, and each child's entropy."""
    log_probabilities = logits.log_softmax(-1)
    path_log_probability = log_probabilities.gather(-1, taken[..., None]).sum((1, 2))
    entropy = -(log_probabilities.exp() * log_probabilities).sum((1, 2))
    return torch.stack([path_log_probability, entropy])
