"""On a planted optimum, over 20 seeds. Leads are in standard errors."""

import pytest

from benchmarks.planted import PAPER_RL, SPACES, measure
from nasflow.strategies.ga import GaSettings
from nasflow.strategies.random import RandomSettings
from nasflow.strategies.rl.settings import RlSettings


@pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)
@pytest.mark.parametrize(
    "settings", [pytest.param(RlSettings(), marks=pytest.mark.slow), GaSettings()], ids=["rl", "ga"]
)
def test_it_beats_random_only_when_rewards_go_to_the_children_that_earned_them(settings, space):
    random = measure(RandomSettings(), space)
    assert measure(settings, space).lead_over(random) > 4
    assert measure(settings, space, shuffled=True).lead_over(random) < 2


@pytest.mark.slow
def test_the_papers_rate_is_no_better_than_random_within_200_children():
    assert measure(PAPER_RL, SPACES["genetic"]).lead_over(measure(RandomSettings(), SPACES["genetic"])) < 2
