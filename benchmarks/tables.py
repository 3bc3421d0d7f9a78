"""nasflow's strategies beside Optuna's TPE, as mean regret and its standard error.

python -m benchmarks.tables FOLDER [--only COMPARISON...] [--seeds N]

FOLDER holds NAS-Bench-201 (Dong and Yang, 2020) and NAS-Bench-Macro (Su et al., 2021) as the CSV files named below.
"""

from argparse import ArgumentParser
from pathlib import Path
from typing import NamedTuple

from benchmarks.synthetic import synthetic_tables
from benchmarks.tpe import TpeSettings
from nasflow.bench.regret import measure
from nasflow.bench.table import Table, read_table
from nasflow.spec.budget import Budget
from nasflow.strategies.base import StrategySettings
from nasflow.strategies.evolution import EvolutionSettings
from nasflow.strategies.ga import GaSettings
from nasflow.strategies.random import RandomSettings
from nasflow.strategies.rl.settings import RlSettings
from nasflow.strategies.surrogate.settings import SurrogateSettings

# The file, the decisions, the score and the clock. Macro has no training times, so multiply-adds are its clock.
FILES = {
    "201 CIFAR-10": ("nats_tss_cifar10.csv", "edge_*", "val_acc", "train_seconds"),
    "201 CIFAR-100": ("nats_tss_cifar100.csv", "edge_*", "val_acc", "train_seconds"),
    "Macro": ("nas_bench_macro_cifar10.csv", "layer_*", "test_acc", "flops"),
}
SURROGATE, TPE, EVOLUTION, RANDOM = SurrogateSettings(), TpeSettings(), EvolutionSettings(), RandomSettings()
TPES = [TpeSettings(name=f"tpe, constant_liar={liar}", constant_liar=liar) for liar in (True, False)]


class Comparison(NamedTuple):
    strategies: list[StrategySettings]
    budget: Budget
    shown_at: list[int]
    noisy: bool = False
    synthetic: bool = False


SHORT = Budget(children=50, parallel=1)
COMPARISONS = {
    "short": Comparison([SURROGATE, TPE], SHORT, [12, 24, 50]),
    "long": Comparison(
        [EVOLUTION, RlSettings(), GaSettings(), RANDOM], Budget(children=200, parallel=1), [12, 24, 50, 200]
    ),
    "long-models": Comparison([SURROGATE, TPE], Budget(children=200, parallel=1), [200]),
    "rounds": Comparison([SURROGATE, *TPES], Budget(children=50, parallel=8), [50]),
    "async": Comparison([SURROGATE, *TPES], Budget(children=50, parallel=8, mode="async"), [50]),
    "noisy": Comparison([SURROGATE, TPE, RANDOM], SHORT, [50], noisy=True),
    "synthetic": Comparison([SURROGATE, TPE, EVOLUTION, RANDOM], SHORT, [50], noisy=True, synthetic=True),
}


def nas_tables(folder: Path, noisy: bool) -> dict[str, Table]:
    return {
        name: read_table(folder / file, [decisions], score, f"{score}_seed*" if noisy else None, seconds)
        for name, (file, decisions, score, seconds) in FILES.items()
    }


def compare(comparison: Comparison, tables: dict[str, Table], seeds: int) -> None:
    print(f"| children | strategy | {' | '.join(tables)} |")
    for strategy in comparison.strategies:
        results = [measure(table, strategy, comparison.budget, range(seeds)) for table in tables.values()]
        for count in comparison.shown_at:
            cells = (f"{each['curve_mean'][count - 1]:.3f} ± {each['curve_stderr'][count - 1]:.3f}" for each in results)
            print(f"| {count} | {strategy.label} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=list(COMPARISONS), default=list(COMPARISONS))
    parser.add_argument("--seeds", type=int, default=100)
    given = parser.parse_args()
    for name in given.only:
        comparison = COMPARISONS[name]
        print(f"\n{name}, {given.seeds} seeds")
        tables = synthetic_tables() if comparison.synthetic else nas_tables(given.folder, comparison.noisy)
        compare(comparison, tables, given.seeds)
