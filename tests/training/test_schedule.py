from itertools import groupby

import pytest

from nasflow.search.setup.planning import plan_search
from nasflow.spec.loading import load_spec
from nasflow.training.loop import epoch_rates, rate_factor
from tests.helpers import make_spec


def rates(settings):
    return [epoch_rates(settings, epoch, 2)[0] for epoch in range(settings.epochs)]


@pytest.mark.parametrize(
    ("steps", "factors"), [(1, [1]), (2, [1, 0.5]), (7, [0.5, 1, 5 / 6, 4 / 6, 0.5, 2 / 6, 1 / 6])]
)
def test_the_rate_warms_up_and_falls(steps, factors):
    assert [rate_factor(step, steps) for step in range(steps)] == pytest.approx(factors)


@pytest.mark.parametrize(
    ("preset", "first", "phases"), [("genetic-mnist", 1e-3, [20, 4, 1]), ("genetic-cifar10", 1e-2, [120, 60, 40, 20])]
)
def test_genetic_cnns_rate_falls_tenfold_each_phase(preset, first, phases):
    found = [(rate, len(list(epochs))) for rate, epochs in groupby(rates(load_spec(preset).child_training))]
    assert found == [(pytest.approx(first / 10**number), epochs) for number, epochs in enumerate(phases)]


def test_the_rate_can_go_on_falling_or_stay():
    falling = make_spec(training={"epochs": 7, "lr": 8, "decay_epoch": 2, "decay_every": 2, "decay": 0.5})
    assert rates(falling.child_training) == [8, 8, 4, 4, 2, 2, 1]
    assert rates(make_spec(training={"epochs": 3, "lr": 8, "decay_epoch": []}).child_training) == [8, 8, 8]


@pytest.mark.parametrize(("final", "expected"), [({}, (8, 16)), ({"epochs": 10}, (4, 8)), ({"decay_epoch": 3}, (3,))])
def test_the_final_training_stretches_the_schedule(final, expected):
    spec = make_spec(training={"epochs": 5, "decay_epoch": [2, 4]}, final=final)
    assert spec.final_training(spec.child_training).decay_epoch == expected


def test_decay_every_needs_no_decay_epoch():
    assert rates(make_spec(training={"epochs": 5, "lr": 8, "decay_every": 2, "decay": 0.5}).child_training) == [
        8,
        8,
        4,
        4,
        2,
    ]


@pytest.mark.parametrize(
    ("keys", "warns"),
    [
        ({"training": {"decay": 0.5}}, True),
        ({"grid": {"decay": [0.5]}}, True),
        ({"training": {"decay": 0.5}, "final": {"decay_epoch": 2}}, False),
        ({}, False),
    ],
)
def test_a_decay_that_nothing_would_apply_gets_a_warning(caplog, keys, warns):
    plan_search(make_spec(**keys), None)
    assert ("`decay` has no effect" in caplog.text) == warns
