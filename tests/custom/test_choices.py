"""The entries of `space.decisions`, their text form, and every strategy on them."""

from statistics import median

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import check_grad

from benchmarks.functions import HELD_OUT, with_nasflow
from nasflow.errors import InputError
from nasflow.spaces.choices.choice import Choice
from nasflow.spaces.choices.text import choices_text, parse_choices
from nasflow.spaces.custom.arguments import filled
from nasflow.spec.loading import parse_spec
from nasflow.strategies.surrogate import matern


def space_of(decisions, *assignments):
    text = f"{{name: a, metric: {{name: m, goal: min}}, space: {{command: [a], decisions: {decisions}}}}}"
    return parse_spec(text.encode(), assignments).space


def options(entry):
    return space_of(f"{{x: {entry}}}").user_decisions["x"].options


def test_a_value_has_the_type_that_it_was_written_with():
    found = options("[8, '8', 1e-4, 0.5, true, null, relu, 007, no, [64, 32], -3]")
    assert repr(found) == repr([8, "8", 1e-4, 0.5, True, None, "relu", "007", "no", [64, 32], -3])


def test_ranges_give_their_ends_and_readable_values():
    assert options("{low: 1, high: 4}") == [1, 2, 3, 4]
    assert options("{low: 16, high: 70, step: 16}") == [16, 32, 48, 64]
    assert options("{low: 0, high: 0.3, step: 0.1}") == [0.0, 0.1, 0.2, 0.3]
    assert options("{low: 0, high: 1.0}")[::333] == [0.0, 0.333, 0.666, 0.999]
    assert options("{low: 1e-4, high: 1, log: true}")[::250] == [0.0001, 0.001, 0.01, 0.1, 1.0]
    assert options("{low: 1, high: 10000, log: true}")[::250] == [1, 10, 100, 1000, 10000]
    assert options("{low: 0, high: 1000000}")[::500] == [0, 500_000, 1_000_000]


@given(st.floats(1e-12, 1e12), st.floats(1.001, 1e3), st.booleans())
def test_a_real_range_rises_within_its_bounds(low, ratio, log):
    values = Choice(low=low, high=low * ratio, log=log).options
    assert low <= values[0] and values[-1] <= low * ratio and values == sorted(values) and len(set(values)) > 900


SCALARS = st.none() | st.booleans() | st.integers(-(10**17), 10**17) | st.floats(-1e300, 1e300) | st.text(max_size=6)


@given(st.dictionaries(st.sampled_from(["a", "b.c", "_d-1"]), SCALARS | st.lists(SCALARS, max_size=3)))
def test_the_text_form_keeps_every_value_and_its_type(choices):
    assert repr(parse_choices(choices_text(choices))) == repr(choices)


def test_a_condition_may_name_a_later_decision_and_may_be_nested():
    space = space_of("{c: {values: [5], when: {b: [2, 3]}}, b: {low: 1, high: 3, when: {a: p}}, a: [p, q]}")
    assert [space.decode(values) for values in ([0, 0, 0], [0, 2, 0], [1, 2, 0])] == ["a=p,b=1", "a=p,b=3,c=5", "a=q"]
    assert space.format_genotype(" c=5.0, b = 2,a=p") == "a=p,b=2,c=5"
    for text, cause in {
        "a=p": "needs a value for b",
        "a=r": "one of p, q",
        "a=p,b=9": "from 1 to 3",
        "d=1": "'d'",
    }.items():
        with pytest.raises(InputError, match=cause):
            space.format_genotype(text)


def test_set_reaches_a_decision_whose_name_has_dots():
    space = space_of(
        "{training.lr: {low: 0.1, high: 0.2}}", "space.decisions.training.lr.high=0.5", "space.decisions.a.b=[1]"
    )
    assert (space.user_decisions["training.lr"].high, space.user_decisions["a.b"].values) == (0.5, [1])


@pytest.mark.parametrize(
    ("decisions", "cause"),
    [
        ("{}", "at least 1"),
        ("{x: []}", "at least 1"),
        ("{x: [1, 1]}", "1 is listed twice"),
        ("{x: [{a: 1}]}", "a value is a number"),
        ("{x: [[[1]]]}", "a value is a number"),
        ("{x: {low: 2, high: 1}}", "above high"),
        ("{x: {low: 0, high: 1, log: true}}", "above 0"),
        ("{x: {low: a, high: 1}}", "expected a number"),
        ("{x: {low: 1, high: 1e999}}", "expected a number"),
        ("{x: {low: 1}}", "`low` and `high`"),
        ("{x: {low: 1, high: 2, step: 0}}", "step must be above 0"),
        ("{x: {min: 1, max: 2}}", "unknown key 'min'"),
        ("{a b: [1]}", "cannot name a decision"),
        ("{x: {values: [1], when: {y: 1}}}", "unknown decision 'y'"),
        ("{x: {values: [1], when: {y: 3}}, y: [1, 2]}", "y is never 3"),
        ("{x: {values: [1], when: {y: 1}}, y: {values: [1], when: {x: 1}}}", "in a circle"),
        ("{training.lrr: [1]}", "did you mean 'lr'"),
        ("{training.lr: {low: 0.0, high: 1.0}}", "lr cannot be 0.0"),
        ("{training.epochs: {low: 1.0, high: 9.0}}", "epochs cannot be 1.008"),
    ],
)
def test_a_wrong_decision_is_refused_with_its_cause(decisions, cause):
    with pytest.raises(InputError, match=cause):
        space_of(decisions)


def test_values_are_whole_arguments_and_a_missing_one_takes_its_option_away():
    decisions = space_of("{a: [x], b: [1], flag: [--amp, null], c: [1]}").user_decisions
    command = ["run", "{a}", "--b", "{b}", "--quiet", "{flag}", "model.b={b}", "--c={c}", '{"json": 1}', "f'{other}'"]
    values = {"a": "two words; $(x) {c}", "b": None, "flag": None, "c": -1e-5}
    assert filled(command, decisions, values) == ["run", values["a"], "--quiet", "--c=-0.00001", *command[-2:]]
    mixed = ["--name", "run_{b}", "[{c},{c}]", "x {c} ${c}"]
    assert filled(mixed, decisions, values) == ["[-0.00001,-0.00001]", "x -0.00001 ${c}"]


@pytest.mark.parametrize("kind", ["surrogate", "evolution", "ga", "rl"])
def test_each_strategy_that_learns_beats_random_search_on_ranges(kind):
    trials = 30 if kind == "surrogate" else 150
    own, random = (
        median(with_nasflow(each, HELD_OUT["hartmann-6"], trials, seed) for seed in range(5))
        for each in (kind, "random")
    )
    assert own < 0.8 * random


def test_the_fit_of_the_range_kernel_follows_the_true_gradient(monkeypatch):
    decisions = space_of("{a: [p, q, r], b: {low: 0, high: 1.0}, c: {low: 1, high: 9, when: {a: p}}}").decisions(0)
    rows = np.random.default_rng(0).integers([each.options for each in decisions], size=(30, 3), dtype=np.int16)
    minimize, errors = matern.minimize, []

    def checked(cost, start, **keywords):
        at = np.linspace(-1, 1, len(start))
        errors.append(check_grad(lambda x: cost(x)[0], lambda x: cost(x)[1], at) / np.linalg.norm(cost(at)[1]))
        return minimize(cost, start, **keywords)

    monkeypatch.setattr(matern, "minimize", checked)
    kernel = matern.MaternKernel(decisions)
    fitted = kernel.fit(rows, np.sin(rows[:, 1] / 200))
    assert errors[0] < 1e-3
    unused, used = (
        kernel.covariance(fitted, np.array([[a, 0, 0]]), np.array([[a, 0, 0], [a, 0, 8]]))[0] for a in (1, 0)
    )
    assert unused[0] == pytest.approx(unused[1]) and used[0] > used[1]
