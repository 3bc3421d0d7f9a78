"""REINFORCE with a moving baseline, over batches of children sampled from the policy."""

import sys
from collections.abc import Mapping, Sequence
from copy import deepcopy
from statistics import fmean
from typing import Any

import torch
from pydantic import BaseModel
from torch import Tensor
from torch.optim.adam import adam

from nasflow.common.seeding import random_stream
from nasflow.spaces.decisions import Decision, Space
from nasflow.strategies.base import Arrays, Proposal, State, Strategy
from nasflow.strategies.rl.options import RlOptions
from nasflow.strategies.rl.policy import Policy

ADAM: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    "weight_decay": 0,
    "amsgrad": False,
    "maximize": False,
}
RANK_WINDOW = 50  # scores are ranked among this many recent scores, so ranks stay informative as the policy improves


class ReinforceState(BaseModel):
    """The part of the strategy's state that is stored as JSON."""

    scores: dict[int, dict[int, float | None]] = {}  # of the batches in flight: by first child, then by position
    recent: list[float] = []
    baseline: float | None = None
    accumulated: int = 0  # gradients that await their update


class Reinforce(Strategy):
    """A strategy that samples batches of children from an LSTM policy and trains the policy with REINFORCE.

    Each batch in flight is one of the paper's replicas. A batch's gradient is taken at the weights that sampled the
    batch.
    """

    def __init__(self, settings: RlOptions, space: Space, seed: int, window: int) -> None:
        """Build the strategy. New batches are sampled until the batches in flight hold `window` children."""
        self.settings = settings
        self.space = space
        self.seed = seed
        self.window = window
        self.policy = Policy(space.decisions(sys.maxsize), random_stream(seed, "weights"))
        self.sampler = deepcopy(self.policy)  # loaded with a batch's weights to compute its gradient
        self.adam: dict[str, dict[str, Tensor]] = {}  # by the weights' name
        self.memory = ReinforceState()
        self.batches: dict[int, Arrays] = {}  # by first child: `values`, `entropies` and the sampler's weights

    def ask(self, child: int) -> Proposal | None:
        first = self._batch_of(child)
        if first is None:
            if sum(len(batch["values"]) for batch in self.batches.values()) >= self.window:
                return None
            first = child
            self._sample_batch(first)
        batch = self.batches[first]
        genotype = self.space.decode(batch["values"][child - first].tolist())
        return Proposal(genotype, notes={"entropy": round(float(batch["entropies"][child - first]), 4)})

    def tell(self, child: int, score: float | None) -> None:
        first = self._batch_of(child)
        assert first is not None, f"child {child} is not in flight"
        scores = self.memory.scores[first]
        scores[child - first] = score
        if len(scores) == len(self.batches[first]["values"]):
            del self.memory.scores[first]
            ordered_scores = [scores[position] for position in sorted(scores)]
            self._learn(self.space.decisions(first), self.batches.pop(first), ordered_scores)

    def state(self) -> State:
        arrays = _arrays("policy", self.policy.state_dict())
        for name, weights in self.policy.named_parameters():
            arrays |= _arrays(f"adam.{name}", self.adam.get(name, {}))
            if weights.grad is not None:
                arrays |= _arrays("gradient", {name: weights.grad})
        parts = {f"batch{first}": batch for first, batch in self.batches.items()}
        return State(self.memory.model_dump(mode="json"), arrays, parts)

    def load_state(self, state: State) -> None:
        self.memory = ReinforceState.model_validate(state.values)
        self.batches = {first: state.parts[f"batch{first}"] for first in self.memory.scores}
        self.policy.load_state_dict(_tensors("policy", state.arrays))
        gradients = _tensors("gradient", state.arrays)
        for name, weights in self.policy.named_parameters():
            self.adam[name] = _tensors(f"adam.{name}", state.arrays)
            weights.grad = gradients.get(name)

    def _batch_of(self, child: int) -> int | None:
        first = next((first for first in range(child, child - self.settings.batch, -1) if first in self.batches), None)
        return first if first is not None and child < first + len(self.batches[first]["values"]) else None

    def _sample_batch(self, first: int) -> None:
        decisions = self.space.decisions(first)
        size = self.settings.batch
        while len(self.space.decisions(first + size - 1)) > len(decisions):  # a batch ends where the space grows
            size -= 1
        paths = self.policy.sample(decisions, size, random_stream(self.seed, first))
        sampled = {"values": paths.values.numpy(), "entropies": paths.entropy.numpy()}
        self.batches[first] = sampled | _arrays("sampler", self.policy.state_dict())
        self.memory.scores[first] = {}

    def _learn(self, decisions: Sequence[Decision], batch: Arrays, scores: list[float | None]) -> None:
        settings, memory = self.settings, self.memory
        rewards = self._rewards(scores)
        baseline = fmean(rewards) if memory.baseline is None else memory.baseline
        memory.baseline = settings.baseline_decay * baseline + (1 - settings.baseline_decay) * fmean(rewards)
        advantages = [reward - baseline for reward in rewards]
        self.sampler.load_state_dict(_tensors("sampler", batch))
        gradients = policy_gradient(self.sampler, decisions, batch["values"].tolist(), advantages, settings.entropy)
        for weights, gradient in zip(self.policy.parameters(), gradients, strict=True):
            share = -gradient / settings.accumulate
            weights.grad = share if weights.grad is None else weights.grad + share
        memory.accumulated = (memory.accumulated + 1) % settings.accumulate
        if not memory.accumulated:
            self._update()

    @torch.no_grad()
    def _update(self) -> None:
        """Apply the accumulated gradient with Adam.

        This calls Adam's functional form because the optimiser class imports torch's compiler, which would add seconds
        to the pod of each pipeline step.
        """
        for name, weights in self.policy.named_parameters():
            zeros = {"exp_avg": torch.zeros_like(weights), "exp_avg_sq": torch.zeros_like(weights)}
            moments = self.adam[name] = self.adam.get(name) or zeros | {"step": torch.zeros(())}
            assert weights.grad is not None
            tensors: Any = (
                [weights],
                [weights.grad],
                [moments["exp_avg"]],
                [moments["exp_avg_sq"]],
                [],  # the maxima that only AMSGrad uses
                [moments["step"]],
            )
            adam(*tensors, lr=self.settings.lr, **ADAM)
            weights.grad = None

    def _rewards(self, scores: list[float | None]) -> list[float]:
        """Convert scores to rewards from 0 to 1. A failure earns 0."""
        if self.settings.reward != "rank":
            return [(score or 0.0) ** (3 if self.settings.reward == "cubed" else 1) for score in scores]
        recent = self.memory.recent[-RANK_WINDOW:] + [score for score in scores if score is not None]
        self.memory.recent = recent
        return [
            0.0 if score is None else fmean((other < score) + (other == score) / 2 for other in recent)
            for score in scores
        ]


def policy_gradient(
    policy: Policy,
    decisions: Sequence[Decision],
    values: Sequence[Sequence[int]],
    advantages: Sequence[float],
    entropy_bonus: float,
) -> tuple[Tensor, ...]:
    """Return the direction of ascent for each of the policy's parameters.

    The objective is the mean over the children of the advantage times log P(child), plus the entropy bonus.
    """
    paths = policy.follow(decisions, values)
    objective = torch.tensor(advantages, dtype=paths.entropy.dtype) * paths.log_probability
    objective = objective + entropy_bonus * paths.entropy
    return torch.autograd.grad(objective.mean(), list(policy.parameters()), materialize_grads=True)


def _arrays(group: str, tensors: Mapping[str, Tensor]) -> Arrays:
    return {f"{group}/{name}": tensor.numpy().copy() for name, tensor in tensors.items()}


def _tensors(group: str, arrays: Arrays) -> dict[str, Tensor]:
    prefix = f"{group}/"
    return {key.removeprefix(prefix): torch.tensor(array) for key, array in arrays.items() if key.startswith(prefix)}
