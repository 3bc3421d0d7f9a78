"""REINFORCE with a moving baseline, over batches of children sampled from the policy."""

import sys
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from statistics import fmean
from typing import Any

import torch
from pydantic import BaseModel
from torch import Tensor
from torch.optim.adam import adam

from nasflow.common.seeding import random_stream
from nasflow.spaces.decisions import Decision, Space
from nasflow.strategies.base import Arrays, Proposal, State, Strategy
from nasflow.strategies.rl.policy import Policy
from nasflow.strategies.rl.settings import RlSettings

ADAM: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    "weight_decay": 0,
    "amsgrad": False,
    "maximize": False,
}
# A score is ranked among this many recent scores, so that ranks stay informative as the policy improves.
RANK_WINDOW = 50
# The policy divides a range into at most this many parts and chooses one. The value within that part is random.
RANGE_PARTS = 8


class ReinforceState(BaseModel):
    """The part of the strategy's state that is stored as JSON."""

    # This holds the scores of the unfinished batches, keyed by a batch's first child and then by position in the batch.
    scores: dict[int, dict[int, float | None]] = {}
    recent: list[float] = []  # The `rank` reward compares a score with these scores.
    baseline: float | None = None
    accumulated: int = 0  # This many gradients have been summed since the last update.


class Reinforce(Strategy):
    """A strategy that samples batches of children from an LSTM policy and trains the policy with REINFORCE.

    Several batches may await results at once, like the controller replicas of Zoph and Le (2017). The policy may be
    updated meanwhile, so a batch's gradient is taken at the weights that sampled the batch.
    """

    def __init__(self, settings: RlSettings, space: Space, seed: int, window: int) -> None:
        """Build the strategy. New batches are sampled until the batches in flight hold `window` children."""
        self.settings = settings
        self.space = space
        self.seed = seed
        self.window = window
        self.policy = Policy(_coarse(space.decisions(sys.maxsize)), random_stream(seed, "weights"))
        # This copy is loaded with a batch's weights to compute the batch's gradient.
        self.sampler = deepcopy(self.policy)
        self.adam: dict[str, dict[str, Tensor]] = {}  # This holds Adam's state for each parameter name.
        self.memory = ReinforceState()
        # Each unfinished batch is keyed by its first child, and holds its `values`, its `entropies` and the weights
        # that sampled it.
        self.batches: dict[int, Arrays] = {}

    def ask(self, child: int) -> Proposal | None:
        first = self._batch_of(child)
        if first is None:
            if sum(len(batch["values"]) for batch in self.batches.values()) >= self.window:
                return None
            first = child
            self._sample_batch(first)
        batch = self.batches[first]
        rng, parts = random_stream(self.seed, "within", child), batch["values"][child - first].tolist()
        values = [
            int(rng.integers(part * each.options // RANGE_PARTS, (part + 1) * each.options // RANGE_PARTS))
            if _is_divided(each)
            else part
            for each, part in zip(self.space.decisions(first), parts, strict=True)
        ]
        genotype = self.space.decode(values)
        return Proposal(genotype, notes={"entropy": round(float(batch["entropies"][child - first]), 4)})

    def tell(self, child: int, score: float | None) -> None:
        first = self._batch_of(child)
        assert first is not None, f"child {child} is not in flight"
        scores = self.memory.scores[first]
        scores[child - first] = score
        if len(scores) == len(self.batches[first]["values"]):
            del self.memory.scores[first]
            ordered_scores = [scores[position] for position in sorted(scores)]
            self._learn(_coarse(self.space.decisions(first)), self.batches.pop(first), ordered_scores)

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
        """Return the first child of the unfinished batch that contains `child`, or None if there is no such batch."""
        first = next((first for first in range(child, child - self.settings.batch, -1) if first in self.batches), None)
        return first if first is not None and child < first + len(self.batches[first]["values"]) else None

    def _sample_batch(self, first: int) -> None:
        decisions = _coarse(self.space.decisions(first))
        size = self.settings.batch
        # A batch's children must share their decisions, so the batch is cut short where the space adds a decision.
        while len(self.space.decisions(first + size - 1)) > len(decisions):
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
                [],  # Only AMSGrad needs `max_exp_avg_sqs`.
                [moments["step"]],
            )
            adam(*tensors, lr=self.settings.lr, **ADAM)
            weights.grad = None

    def _rewards(self, scores: list[float | None]) -> list[float]:
        """Convert scores to rewards from 0 to 1. A failure earns 0, or less if a score is negative."""
        if self.settings.reward != "rank":
            least, power = min(0.0, *(score or 0.0 for score in scores)), 3 if self.settings.reward == "cubed" else 1
            return [(least if score is None else score) ** power for score in scores]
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


def _is_divided(decision: Decision) -> bool:
    return decision.is_ordered and decision.options > RANGE_PARTS


def _coarse(decisions: Sequence[Decision]) -> list[Decision]:
    return [replace(each, options=RANGE_PARTS) if _is_divided(each) else each for each in decisions]


def _arrays(group: str, tensors: Mapping[str, Tensor]) -> Arrays:
    return {f"{group}/{name}": tensor.numpy().copy() for name, tensor in tensors.items()}


def _tensors(group: str, arrays: Arrays) -> dict[str, Tensor]:
    prefix = f"{group}/"
    return {key.removeprefix(prefix): torch.tensor(array) for key, array in arrays.items() if key.startswith(prefix)}
