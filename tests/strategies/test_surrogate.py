import subprocess
import sys

import numpy as np
import pytest
from scipy.optimize import check_grad

from benchmarks.proposal_time import RESULTS, seconds_from_state
from nasflow.bench.table import Table
from nasflow.search.journal.strategy_state import pack_strategies
from nasflow.spaces.decisions import Decision
from nasflow.strategies.surrogate import gaussian_process
from nasflow.strategies.surrogate.bayesian import ranked
from nasflow.strategies.surrogate.gaussian_process import Kernel, Posterior
from nasflow.strategies.surrogate.settings import SurrogateSettings

OPTIONS = [1, 2, 2, 5, 5, 9]
ROWS = np.random.default_rng(0).integers(OPTIONS, size=(40, 6), dtype=np.int16)


def test_the_fit_follows_the_true_gradient(monkeypatch):
    minimize, errors = gaussian_process.minimize, []

    def checked(cost, start, **options):
        at = np.linspace(-1, 1, len(start))
        error = check_grad(lambda x: cost(x)[0], lambda x: cost(x)[1], at, epsilon=1e-3)
        errors.append(error / np.linalg.norm(cost(at)[1]))
        return minimize(cost, start, **options)

    monkeypatch.setattr(gaussian_process, "minimize", checked)
    Kernel(OPTIONS).fit(ROWS, ranked(ROWS.sum(1)))
    assert errors[0] < 0.01


def test_the_fit_finds_the_decision_that_matters():
    assert Kernel(OPTIONS).fit(ROWS, ranked(ROWS[:, 3] % 2))[-6:].argmax() == 3


def test_a_child_in_flight_takes_away_uncertainty_and_leaves_the_mean():
    kernel, targets = Kernel(OPTIONS), ranked(ROWS[:10].sum(1))
    standard = kernel.fit(ROWS[:10], targets)
    before, after = (Posterior(kernel, standard, ROWS[:count], targets).predict(ROWS[10:11]) for count in (10, 11))
    assert after[0] == pytest.approx(before[0])
    assert after[1] < 0.8 * before[1]


def test_with_ten_thousand_results_and_400_decisions_it_is_quick_and_writes_little():
    space, rng = (
        Table(columns=[Decision(str(group), 2 + group % 29, group) for group in range(400)], entries={}),
        np.random.default_rng(0),
    )
    earlier = SurrogateSettings().build(space, 0, 1)
    history = earlier.history
    history.values = rng.integers([d.options for d in space.columns], size=(RESULTS, 400), dtype=np.int16).ravel()
    history.ends, history.digests = 400 * np.arange(1, RESULTS + 1), np.arange(RESULTS)
    history.scores = np.append(rng.random(RESULTS - 200), [np.nan] * 200)
    strategy, seconds = seconds_from_state(earlier, space, RESULTS)
    packed = pack_strategies([strategy])
    assert strategy.fitted_at == RESULTS - 200
    assert seconds < 1
    assert len(packed.state) < 50_000
    assert len(packed.parts) < 30


def test_it_needs_no_torch_and_the_command_line_no_scipy():
    script = """
import sys, nasflow.cli
assert "scipy" not in sys.modules
import nasflow.strategies.surrogate.bayesian
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
