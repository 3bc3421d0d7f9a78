"""Front regret at 50 children: nasflow's strategies beside Optuna's TPE with two objectives.

python -m benchmarks.fronts FOLDER, where FOLDER has the NAS tables.
"""

import argparse
from math import sqrt
from pathlib import Path
from statistics import fmean, stdev

import optuna

from nasflow.bench.regret import front_regret, measure
from nasflow.bench.table import Table, read_table
from nasflow.spec.budget import Budget
from nasflow.strategies import STRATEGIES

CHILDREN = 50
# Each entry is a file, its decisions, its score and its cost.
TABLES = [
    ("nats_tss_cifar100_latency.csv", "edge_*", "val_acc", "raspi4_ms"),
    ("nats_tss_cifar100_latency.csv", "edge_*", "val_acc", "edgegpu_ms"),
    ("nas_bench_macro_cifar10.csv", "layer_*", "test_acc", "params"),
    ("nats_tss_cifar100_latency.csv", "edge_*", "val_acc", "pixel3_ms"),
    ("nats_tss_cifar10.csv", "edge_*", "val_acc", "params"),
]


def tpe_regret(table: Table, seed: int) -> float:
    """Run TPE, which learns each cost together with the score."""
    study = optuna.create_study(directions=["maximize", "minimize"], sampler=optuna.samplers.TPESampler(seed=seed))
    genotypes = []
    for _ in range(CHILDREN):
        trial = study.ask()
        genotypes.append(table.decode([trial.suggest_categorical(d.name, range(d.options)) for d in table.columns]))
        entry = table.entries[genotypes[-1]]
        study.tell(trial, [entry.score, entry.cost])
    return front_regret(table, genotypes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--strategies", nargs="+", default=["surrogate", "tpe", "random", "rl", "ga"])
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    for kind in options.strategies:
        for file, decisions, score, cost in TABLES:
            table, seeds = read_table(options.folder / file, [decisions], score, cost=cost), range(options.seeds)
            if kind == "tpe":
                regrets = [tpe_regret(table, seed) for seed in seeds]
                mean, error = fmean(regrets), stdev(regrets) / sqrt(len(regrets))
            else:
                row = measure(table, STRATEGIES[kind](), Budget(children=CHILDREN, parallel=1), seeds)
                mean, error = row["front_regret_mean"], row["front_regret_stderr"]
            print(f"{kind} on {cost} of {file}: {mean:.2f} ± {error:.2f}", flush=True)


if __name__ == "__main__":
    main()
