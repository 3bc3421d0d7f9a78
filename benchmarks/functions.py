"""nasflow's strategies beside Optuna's samplers on standard test functions, as mean regret and its standard error.

python -m benchmarks.functions [--trials N] [--seeds N] [--only FUNCTION...] [--searchers NAME...]

Trials run one at a time. Optuna is given the exact ranges; nasflow divides each into 1,001 points.
"""

import warnings
from argparse import ArgumentParser
from collections.abc import Callable
from math import cos, e, exp, pi, sin, sqrt
from typing import Any, NamedTuple

import numpy as np
import optuna

from nasflow.spaces.custom.space import CustomSpace
from nasflow.strategies import STRATEGIES

Choices = dict[str, Any]
SAMPLERS = {"tpe": optuna.samplers.TPESampler, "gp": optuna.samplers.GPSampler}
HARTMANN_WEIGHTS = np.array([1.0, 1.2, 3.0, 3.2])
HARTMANN_3 = (
    np.array([[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]]),
    1e-4 * np.array([[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]]),
)
HARTMANN_6 = (
    np.array(
        [[10, 3, 17, 3.5, 1.7, 8], [0.05, 10, 17, 0.1, 8, 14], [3, 3.5, 1.7, 10, 17, 8], [17, 8, 0.05, 10, 0.1, 14]]
    ),
    1e-4
    * np.array(
        [
            [1312, 1696, 5569, 124, 8283, 5886],
            [2329, 4135, 8307, 3736, 1004, 9991],
            [2348, 1451, 3522, 2883, 3047, 6650],
            [4047, 8828, 8732, 5743, 1091, 381],
        ]
    ),
)


class Problem(NamedTuple):
    decisions: dict[str, Any]
    loss: Callable[[Choices], float]
    least: float


def box(*bounds: tuple[float, float]) -> dict[str, Any]:
    return {f"x{at}": {"low": float(low), "high": float(high)} for at, (low, high) in enumerate(bounds)}


def of_vector(function: Callable[[Any], float]) -> Callable[[Choices], float]:
    return lambda choices: float(function(np.array(list(choices.values()), float)))


def branin(x: Any) -> float:
    return float(
        (x[1] - 5.1 / (4 * pi**2) * x[0] ** 2 + 5 / pi * x[0] - 6) ** 2 + 10 * (1 - 1 / (8 * pi)) * cos(x[0]) + 10
    )


def hartmann(x: Any) -> float:
    scales, centres = HARTMANN_3 if len(x) == 3 else HARTMANN_6
    return float(-HARTMANN_WEIGHTS @ np.exp(-(scales * (x - centres) ** 2).sum(1)))


def ackley(x: Any) -> float:
    return -20 * exp(-0.2 * sqrt(np.mean(x**2))) - exp(np.mean(np.cos(2 * pi * x))) + 20 + e


def rosenbrock(x: Any) -> float:
    return float((100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum())


def levy(x: Any) -> float:
    w = 1 + (x - 1) / 4
    middle = ((w[:-1] - 1) ** 2 * (1 + 10 * np.sin(pi * w[:-1] + 1) ** 2)).sum()
    return float(sin(pi * w[0]) ** 2 + middle + (w[-1] - 1) ** 2 * (1 + sin(2 * pi * w[-1]) ** 2))


def camel(x: Any) -> float:
    return float((4 - 2.1 * x[0] ** 2 + x[0] ** 4 / 3) * x[0] ** 2 + x[0] * x[1] + (4 * x[1] ** 2 - 4) * x[1] ** 2)


def styblinski_tang(x: Any) -> float:
    return float((x**4 - 16 * x**2 + 5 * x).sum() / 2)


def tree(choices: Choices) -> float:
    """The small tree-structured function of Jenatton, Archambeau, González and Seeger (2017)."""
    leaf = 2 * choices["x1"] + choices.get("x2", choices.get("x3"))
    return float(choices[f"x{4 + leaf}"] ** 2 + 0.1 * (leaf + 1) + choices.get("r8", choices.get("r9")))


TREE = {"x1": [0, 1], "x2": {"values": [0, 1], "when": {"x1": 0}}, "x3": {"values": [0, 1], "when": {"x1": 1}}}
TREE |= {f"x{4 + leaf}": {"low": -1.0, "high": 1.0, "when": {f"x{2 + leaf // 2}": leaf % 2}} for leaf in range(4)}
TREE |= {f"r{8 + side}": {"low": 0.0, "high": 1.0, "when": {"x1": side}} for side in range(2)}
# The optimum is away from the middle of each range, and the lists are shuffled so that neither side sees their order.
MIXED_ACKLEY = box((-20, 30), (-20, 30)) | {
    "n0": {"low": -20, "high": 30},
    "c0": [10, -20, 0, 20, -10],
    "c1": [-5, 15, 5, -15, 0],
}
MIXED_LEVY = box((-10, 10), (-10, 10)) | {"n0": {"low": -10, "high": 10}, "c0": [4, -8, 1, 8, -3]}
# nasflow's settings were chosen on these.
TUNED_ON = {
    "camel-2": Problem(box((-3, 3), (-2, 2)), of_vector(camel), -1.031628),
    "hartmann-3": Problem(box(*[(0, 1)] * 3), of_vector(hartmann), -3.86278),
    "styblinski-4": Problem(box(*[(-5, 5)] * 4), of_vector(styblinski_tang), -39.166166 * 4),
    "mixed-levy-4": Problem(MIXED_LEVY, of_vector(levy), 0),
}
HELD_OUT = {
    "branin-2": Problem(box((-5, 10), (0, 15)), of_vector(branin), 0.397887),
    "rosenbrock-4": Problem(box(*[(-5, 10)] * 4), of_vector(rosenbrock), 0),
    "hartmann-6": Problem(box(*[(0, 1)] * 6), of_vector(hartmann), -3.32237),
    "mixed-ackley-5": Problem(MIXED_ACKLEY, of_vector(ackley), 0),
    "tree-9": Problem(TREE, tree, 0.1),
}


def with_nasflow(kind: str, problem: Problem, trials: int, seed: int) -> float:
    space = CustomSpace.model_validate({"decisions": problem.decisions, "command": ["unused"]})
    strategy, losses = STRATEGIES[kind]().build(space, seed, 1), []
    for child in range(trials):
        losses.append(problem.loss(space.choices_of(strategy.ask(child).genotype)))
        strategy.tell(child, -losses[-1])
    return min(losses) - problem.least


def with_optuna(sampler: str, problem: Problem, trials: int, seed: int) -> float:
    space = CustomSpace.model_validate({"decisions": problem.decisions, "command": ["unused"]})

    def objective(trial: optuna.Trial) -> float:
        choices: Choices = {}
        for name, choice in space.user_decisions.items():
            if all(choices.get(other) in values for other, values in choice.when.items()):
                suggest: Any = trial.suggest_int if choice.is_integer else trial.suggest_float
                choices[name] = (
                    trial.suggest_categorical(name, choice.values)
                    if choice.values
                    else suggest(name, choice.low, choice.high)
                )
        return problem.loss(choices)

    study = optuna.create_study(sampler=SAMPLERS[sampler](seed=seed))
    study.optimize(objective, n_trials=trials)
    return study.best_value - problem.least


def main() -> None:
    parser = ArgumentParser()
    parser.add_argument("--trials", type=int, default=50)
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--only", nargs="+", default=[*HELD_OUT, *TUNED_ON])
    parser.add_argument("--searchers", nargs="+", default=["surrogate", "tpe", "gp", "evolution", "ga", "rl", "random"])
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    for name in options.only:
        for searcher in options.searchers:
            search = with_optuna if searcher in SAMPLERS else with_nasflow
            regrets = [
                search(searcher, (HELD_OUT | TUNED_ON)[name], options.trials, seed) for seed in range(options.seeds)
            ]
            error = np.std(regrets, ddof=1) / sqrt(len(regrets))
            print(
                f"{name}, {searcher}: {np.mean(regrets):.3g} ± {error:.2g}, median {np.median(regrets):.3g}", flush=True
            )


if __name__ == "__main__":
    main()
