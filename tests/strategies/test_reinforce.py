from collections import Counter
from copy import deepcopy
from itertools import product

import numpy as np
import pytest
import torch
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from nasflow.spaces.genetic import GeneticSpace
from nasflow.spaces.macro.space import MacroSpace
from nasflow.strategies.rl import reinforce
from nasflow.strategies.rl.policy import Policy
from nasflow.strategies.rl.reinforce import policy_gradient
from nasflow.strategies.rl.settings import RlSettings

# Three choices of filters and three skips: 64 networks.
DECISIONS = MacroSpace(depth=3, filter_sizes=[3], filters=[4, 8]).decisions(0)
PATHS = list(product(*(range(decision.options) for decision in DECISIONS)))
REWARDS = np.random.default_rng(0).random(len(PATHS)) + [path[-1] + path[2] * path[6] for path in PATHS]


@pytest.fixture
def policy():
    """Far enough from uniform that a wrong path or sign would show."""
    policy = Policy(DECISIONS, np.random.default_rng(1)).double()
    vector_to_parameters(6 * parameters_to_vector(policy.parameters()).detach(), policy.parameters())
    return policy


def probabilities(policy):
    return policy.follow(DECISIONS, PATHS).log_probability.exp().detach().numpy()


def exact_gradient(policy, baseline=0.7):
    """The estimator's expectation, by enumeration."""
    advantages = len(PATHS) * probabilities(policy) * (REWARDS - baseline)
    return policy_gradient(policy, DECISIONS, PATHS, advantages.tolist(), 0)


@pytest.mark.slow
def test_it_samples_each_path_as_often_as_its_probability_says(policy):
    draws, expected = 40_000, probabilities(policy)
    counts = Counter(map(tuple, policy.sample(DECISIONS, draws, np.random.default_rng(2)).values.tolist()))
    observed = np.array([counts[path] for path in PATHS])
    assert expected.sum() == pytest.approx(1)
    assert expected.max() > 3 * expected.min()
    assert ((observed - draws * expected) ** 2 / (draws * expected)).sum() < 104  # chi-squared, 63 degrees, p = 0.001


@pytest.mark.parametrize("space", [GeneticSpace(), MacroSpace(depth=1), MacroSpace(depth=9, strides=[1, 2, 3])])
def test_the_path_scored_is_the_path_sampled(space):
    policy, decisions = Policy(space.decisions(10**6), np.random.default_rng(4)), space.decisions(0)
    vector_to_parameters(8 * parameters_to_vector(policy.parameters()).detach(), policy.parameters())
    sampled = policy.sample(decisions, 16, np.random.default_rng(5))
    followed = policy.follow(decisions, sampled.values.tolist())
    assert sampled.log_probability.std() > 0.1
    assert torch.allclose(followed.log_probability, sampled.log_probability, atol=1e-4)
    assert torch.allclose(followed.entropy, sampled.entropy, atol=1e-4)


def test_the_estimator_is_the_slope_of_the_expected_reward_for_every_weight(policy):
    generator = torch.Generator().manual_seed(0)
    for (name, weights), gradient in zip(policy.named_parameters(), exact_gradient(policy), strict=True):
        direction = torch.randn(weights.shape, dtype=torch.double, generator=generator)
        sides = []
        for sign in (1, -1):
            moved = deepcopy(policy)
            moved.get_parameter(name).data += sign * 1e-5 * direction
            sides.append(probabilities(moved) @ REWARDS)
        slope = (sides[0] - sides[1]) / 2e-5
        assert abs(slope) > 1e-6, f"{name} has no effect"
        assert (gradient * direction).sum().item() == pytest.approx(slope, rel=1e-4), name


@pytest.mark.slow
def test_the_sampled_gradient_approaches_the_exact_one(policy):
    sampled = policy.sample(DECISIONS, 10_000, np.random.default_rng(3)).values.tolist()
    advantages = [REWARDS[PATHS.index(tuple(path))] - 1.2 for path in sampled]
    estimate = parameters_to_vector(policy_gradient(policy, DECISIONS, sampled, advantages, 0))
    exact = parameters_to_vector(exact_gradient(policy))
    assert (estimate - exact).norm() < 0.1 * exact.norm()


def test_the_entropy_bonus_pulls_towards_uniform(policy):
    before = probabilities(policy)
    for weights, gradient in zip(
        policy.parameters(), policy_gradient(policy, DECISIONS, PATHS, [0] * 64, 1), strict=True
    ):
        weights.data += 0.01 * gradient
    after = probabilities(policy)
    assert -after @ np.log(after) > -before @ np.log(before)


def test_the_policy_is_the_papers():
    policy = Policy(DECISIONS, np.random.default_rng(0))
    assert [cell.hidden_size for cell in policy.cells] == [35, 35]
    assert 0.079 < parameters_to_vector(policy.parameters()).abs().max() <= 0.08


@pytest.fixture
def updates(monkeypatch):
    """The weights and the advantages of every gradient taken."""
    seen = []

    def spy(policy, decisions, values, advantages, entropy_bonus):
        seen.append((parameters_to_vector(policy.parameters()).clone(), advantages))
        return policy_gradient(policy, decisions, values, advantages, entropy_bonus)

    monkeypatch.setattr(reinforce, "policy_gradient", spy)
    return seen


@pytest.mark.parametrize(
    ("reward", "expected"),
    [
        ("score", [[-0.25, 0.25], [-0.75, -0.25], [0.5, 0.5]]),
        ("cubed", [[-0.4375, 0.4375], [-0.5625, -0.4375], [0.6875, 0.6875]]),
        ("rank", [[-0.25, 0.25], [-0.5, 1 / 3 - 0.5], [0.7 - 1 / 3, 0.7 - 1 / 3]]),
    ],
)
def test_advantages_are_rewards_less_a_moving_average_of_earlier_ones(updates, reward, expected):
    strategy = RlSettings(batch=2, reward=reward, baseline_decay=0.5).build(GeneticSpace(), 0, parallel=1)
    for child, score in enumerate([0.5, 1, None, 0.5, 1, 1]):
        strategy.ask(child)
        strategy.tell(child, score)
    assert np.allclose([advantages for _, advantages in updates], expected)


def test_a_gradient_belongs_to_the_weights_that_sampled_its_batch(updates):
    strategy = RlSettings(batch=2).build(GeneticSpace(), 0, parallel=4)
    initial = parameters_to_vector(strategy.policy.parameters()).clone()
    assert [bool(strategy.ask(child)) for child in range(5)] == [True] * 4 + [False]
    for child in range(4):
        strategy.tell(child, child / 4)
    assert [torch.equal(weights, initial) for weights, _ in updates] == [True, True]
    assert not torch.equal(parameters_to_vector(strategy.policy.parameters()), initial)


@pytest.mark.parametrize(("replicas", "batches"), [(None, 5), (2, 2)])
def test_replicas_bound_the_batches_in_flight(replicas, batches):
    strategy = RlSettings(batch=3, replicas=replicas).build(GeneticSpace(), 0, parallel=5, asynchronous=True)
    handed_out = 3 * batches
    assert [bool(strategy.ask(child)) for child in range(handed_out + 1)] == [True] * handed_out + [False]
    for child in (0, 5, 3):
        strategy.tell(child, 0.5)
    assert not strategy.ask(handed_out)
    strategy.tell(4, 0.5)
    assert strategy.ask(handed_out), "a replica does not wait for an earlier one"


def test_a_late_gradient_is_taken_at_old_weights_and_applied_to_the_new(updates):
    strategy = RlSettings(batch=1).build(GeneticSpace(), 0, parallel=2, asynchronous=True)
    sampled_at = []
    for child in range(6):
        sampled_at.append(parameters_to_vector(strategy.policy.parameters()).clone())
        strategy.ask(child)
        if child:
            strategy.tell(child, child / 10)
    before = parameters_to_vector(strategy.policy.parameters()).clone()
    strategy.tell(0, 0.9)
    assert all(map(torch.equal, [weights for weights, _ in updates], [*sampled_at[1:], sampled_at[0]]))
    moved = parameters_to_vector(strategy.policy.parameters()) - before
    assert 0 < moved.abs().max() < (before - sampled_at[0]).abs().max()


def test_accumulated_gradients_make_one_update_with_their_mean(monkeypatch):
    gradients = []

    def spy(*arguments):
        gradients.append(policy_gradient(*arguments))
        return gradients[-1]

    monkeypatch.setattr(reinforce, "policy_gradient", spy)
    settings = RlSettings(batch=1, accumulate=3)
    strategy = settings.build(GeneticSpace(), 0, parallel=3, asynchronous=True)
    initial = parameters_to_vector(strategy.policy.parameters()).clone()
    for child in range(3):
        assert torch.equal(parameters_to_vector(strategy.policy.parameters()), initial)
        state, strategy = strategy.state(), settings.build(GeneticSpace(), 0, parallel=3, asynchronous=True)
        strategy.load_state(state)
        strategy.ask(child)
        strategy.tell(child, child / 4)
    first_moments = parameters_to_vector(own["exp_avg"] for own in strategy.adam.values())
    assert torch.allclose(first_moments, -0.1 * sum(map(parameters_to_vector, gradients)) / 3, atol=1e-8)
    assert not torch.equal(parameters_to_vector(strategy.policy.parameters()), initial)
