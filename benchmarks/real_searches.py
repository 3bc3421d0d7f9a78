"""In real training, what does early stopping save and cost, and does `surrogate` beat `random`?

python -m benchmarks.real_searches cifar10
"""

from statistics import fmean, stdev
from typing import Any

import nasflow
from benchmarks.children import command_line

SIDES: dict[str, dict[str, Any]] = {
    "surrogate": {"strategies": ["surrogate"]},
    "surrogate-stopping": {"strategies": ["surrogate"], "early_stopping": True},
    "random": {"strategies": ["random"]},
}
EPOCHS = 9


def measure(search: nasflow.Search) -> list[float]:
    """Return the share of the epochs that the children used, the best child's score and the winner's test score."""
    children, status = [row for row in search.trials() if row["stage"] == "search"], search.status()
    share = sum(len(row["curve"] or []) for row in children) / (EPOCHS * len(children))
    assert status["best"] and status["winner"] and status["winner"]["test"] is not None
    return [share, status["best"]["validation"], status["winner"]["test"]]


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--store", default="runs", help="the searches are kept here, so the benchmark resumes")
    options = parser.parse_args()
    shared = {
        "data": {"source": options.source, "size": 16, "limit": 6000, "validation": 1000},
        "budget": {"children": 30, "parallel": 1},
        "training": {"epochs": EPOCHS, "limit": 1200},
        "final": {"epochs": EPOCHS},
    }
    found: dict[str, list[list[float]]] = {name: [] for name in SIDES}
    for seed in range(options.seeds):
        for name, own in SIDES.items():
            spec = {"name": f"{name}-{seed}", "seed": seed, **shared, **own}
            found[name].append(measure(nasflow.run(spec, store=options.store)))
    print("| search | epochs used | best child, validation | winner, test |")
    for name, rows in found.items():
        cells = (f"{fmean(own):.1%} ± {stdev(own) / len(own) ** 0.5:.1%}" for own in zip(*rows, strict=True))
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
