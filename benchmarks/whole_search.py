"""Children per hour in a local search and in Optuna driving the baseline, and the engine's overhead per trial.

python -m benchmarks.whole_search cifar10
"""

import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import optuna

from benchmarks.baseline import train_plainly
from benchmarks.children import SPACES, command_line, trainers
from benchmarks.sides import own_processes
from nasflow.common.devices import usable_cores
from nasflow.tasks.images.settings import ImageTraining

NASFLOW = [sys.executable, "-m", "nasflow"]


def search(source: str, **keys: Any) -> tuple[float, list[dict[str, Any]]]:
    """Run a search. Return the seconds from its start to its last search trial, and the trials that it trained."""
    with TemporaryDirectory() as folder:
        spec = {"name": "x", "strategies": ["random"], "final": {"epochs": 1}} | keys
        Path(folder, "spec.yaml").write_text(json.dumps(spec | {"data": {"source": source} | keys["data"]}))
        started, command = time.perf_counter(), [*NASFLOW, "run", f"{folder}/spec.yaml", "--store", folder]
        with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as process:
            assert process.stderr
            ends = [time.perf_counter() for line in process.stderr if line.split()[::2][:2] == ["trial", "random"]]
        rows = json.loads(subprocess.check_output([*NASFLOW, "trials", f"{folder}/x", "--json"]))
    return ends[-1] - started, [row for row in rows if row["stage"] == "search" and row["reuses"] is None]


def study(source: str, genotypes: list[str], settings: ImageTraining, jobs: int) -> None:
    """Train the same networks under Optuna, so that neither side gains by choosing small networks."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    trainer, own = trainers(source, settings.limit)["genetic"], optuna.create_study(direction="maximize")
    names = [decision.name for decision in trainer.space.decisions(0)]
    for genotype in genotypes:
        own.enqueue_trial(dict(zip(names, (int(bit) for bit in genotype if bit in "01"), strict=True)))

    def objective(trial: optuna.Trial) -> float:
        values = [trial.suggest_int(name, 0, 1) for name in names]
        return train_plainly(trainer, trainer.space.decode(values), settings)

    own.optimize(objective, len(genotypes), n_jobs=jobs)


def overhead(few: int = 50, many: int = 350) -> float:
    """Return the seconds that a trial on two images adds. This is an upper bound, since it still builds a network."""
    tiny = {"data": {"limit": 2, "validation": 1}, "training": {"epochs": 1}}
    space = {"kind": "macro", "depth": 3, "filters": [1, 2]}
    first, second = (search("digits", space=space, budget={"children": n, "parallel": 1}, **tiny) for n in (few, many))
    return (second[0] - first[0]) / (len(second[1]) - len(first[1]))


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--children", type=int, default=12)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--limit", type=int, default=4000)
    parser.add_argument("--parallel", type=int, default=usable_cores())
    options = parser.parse_args()
    settings = ImageTraining(epochs=options.epochs, limit=options.limit)
    seconds, rows = search(
        options.source,
        data={"limit": options.limit, "validation": options.limit // 8},
        space=SPACES["genetic"].model_dump(),
        budget={"children": options.children, "parallel": options.parallel, "mode": "async"},
        training={"epochs": options.epochs},
    )
    print(
        f"| driver | children an hour | nasflow's ratio |\n| nasflow | {3600 * len(rows) / seconds:.0f} | |", flush=True
    )
    for jobs in sorted({1, options.parallel}):
        started = time.perf_counter()
        with own_processes(["optuna"]) as processes:
            processes["optuna"].submit(
                study, options.source, [row["genotype"] for row in rows], settings, jobs
            ).result()
        theirs = time.perf_counter() - started
        print(f"| Optuna, n_jobs={jobs} | {3600 * len(rows) / theirs:.0f} | {theirs / seconds:.2f}x |", flush=True)
    print(f"overhead: {overhead() * 1000:.1f} ms a trial")


if __name__ == "__main__":
    main()
