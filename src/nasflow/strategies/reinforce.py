"""REINFORCE with a moving baseline, over batches of children sampled from the policy."""

import sys
from collections.abc import Sequence
from copy import deepcopy
from statistics import fmean

import torch
from pydantic import BaseModel
from torch import Tensor

from nasflow.seeding import random_stream
from nasflow.spaces.base import Decision, Space
from nasflow.strategies.base import Proposal, State, Strategy
from nasflow.strategies.policy import Policy
from nasflow.strategies.rl import RlSettings

RANK_WINDOW = 50  # a rank is among this many latest scores, so that it stays informative as the policy improves


class Batch(BaseModel):
    values: list[list[int]]
    entropies: list[float]
    scores: dict[int, float | None] = {}  # by position


class Memory(BaseModel):
    batches: dict[int, Batch] = {}  # those that await results, by their first child
    recent: list[float] = []
    baseline: float | None = None


class Reinforce(Strategy):
    """Batches are sampled until `window` children are in flight. A gradient is taken at the weights that sampled it."""

    def __init__(self, settings: RlSettings, space: Space, seed: int, window: int) -> None:
        self.settings = settings
        self.space = space
        self.seed = seed
        self.window = window
        self.policy = Policy(space.decisions(sys.maxsize), random_stream(seed, "weights"))
        self.optimiser = torch.optim.Adam(self.policy.parameters(), settings.lr)
        self.memory = Memory()
        self.samplers: dict[int, Policy] = {}  # keyed like the batches

    def ask(self, child: int) -> Proposal | None:
        first = self._batch_of(child)
        if first is None:
            if sum(len(batch.values) for batch in self.memory.batches.values()) >= self.window:
                return None
            first = child
            self._sample_batch(first)
        batch = self.memory.batches[first]
        genotype = self.space.decode(batch.values[child - first])
        return Proposal(genotype, notes={"entropy": round(batch.entropies[child - first], 4)})

    def tell(self, child: int, score: float | None) -> None:
        first = self._batch_of(child)
        assert first is not None, f"child {child} is not in flight"
        batch = self.memory.batches[first]
        batch.scores[child - first] = score
        if len(batch.scores) == len(batch.values):
            self._learn(self.samplers.pop(first), self.space.decisions(first), self.memory.batches.pop(first))

    def state(self) -> State:
        tensors = {f"policy/{name}": tensor for name, tensor in self.policy.state_dict().items()}
        for first, sampler in self.samplers.items():
            tensors |= {f"sampler{first}/{name}": tensor for name, tensor in sampler.state_dict().items()}
        for name, weights in self.policy.named_parameters():
            tensors |= {f"adam.{name}/{key}": tensor for key, tensor in self.optimiser.state.get(weights, {}).items()}
        return State(self.memory.model_dump(mode="json"), {key: t.numpy().copy() for key, t in tensors.items()})

    def load_state(self, state: State) -> None:
        groups: dict[str, dict[str, Tensor]] = {}
        for key, array in state.arrays.items():
            group, name = key.split("/")
            groups.setdefault(group, {})[name] = torch.tensor(array)
        self.memory = Memory.model_validate(state.values)
        self.policy.load_state_dict(groups["policy"])
        self.samplers = {first: deepcopy(self.policy) for first in self.memory.batches}
        for first, sampler in self.samplers.items():
            sampler.load_state_dict(groups[f"sampler{first}"])
        for name, weights in self.policy.named_parameters():
            self.optimiser.state[weights] = groups.get(f"adam.{name}", {})

    def _batch_of(self, child: int) -> int | None:
        batches = self.memory.batches
        return next((first for first, batch in batches.items() if first <= child < first + len(batch.values)), None)

    def _sample_batch(self, first: int) -> None:
        decisions = self.space.decisions(first)
        # A batch ends early where the space grows.
        size = sum(len(self.space.decisions(first + offset)) == len(decisions) for offset in range(self.settings.batch))
        paths = self.policy.sample(decisions, size, random_stream(self.seed, first))
        self.memory.batches[first] = Batch(values=paths.values.tolist(), entropies=paths.entropy.tolist())
        self.samplers[first] = deepcopy(self.policy)

    def _learn(self, sampler: Policy, decisions: Sequence[Decision], batch: Batch) -> None:
        rewards = self._rewards([batch.scores[position] for position in range(len(batch.values))])
        baseline = fmean(rewards) if self.memory.baseline is None else self.memory.baseline
        advantages = [reward - baseline for reward in rewards]
        gradients = policy_gradient(sampler, decisions, batch.values, advantages, self.settings.entropy)
        for weights, gradient in zip(self.policy.parameters(), gradients, strict=True):
            weights.grad = -gradient
        self.optimiser.step()
        self.optimiser.zero_grad()
        decay = self.settings.baseline_decay
        self.memory.baseline = decay * baseline + (1 - decay) * fmean(rewards)

    def _rewards(self, scores: list[float | None]) -> list[float]:
        """From 0 to 1. A failure earns 0."""
        if self.settings.reward != "rank":
            return [(score or 0.0) ** (3 if self.settings.reward == "cubed" else 1) for score in scores]
        recent = self.memory.recent[-RANK_WINDOW:] + [score for score in scores if score is not None]
        self.memory.recent = recent
        return [0.0 if s is None else fmean((other < s) + (other == s) / 2 for other in recent) for s in scores]


def policy_gradient(
    policy: Policy,
    decisions: Sequence[Decision],
    values: Sequence[Sequence[int]],
    advantages: Sequence[float],
    entropy_bonus: float,
) -> tuple[Tensor, ...]:
    """The direction of ascent: the mean over the children of the advantage times the gradient of log P(child)."""
    paths = policy.follow(decisions, values)
    objective = torch.tensor(advantages, dtype=paths.entropy.dtype) * paths.log_probability
    objective = objective + entropy_bonus * paths.entropy
    return torch.autograd.grad(objective.mean(), list(policy.parameters()), materialize_grads=True)
