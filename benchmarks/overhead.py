"""The time that nasflow adds to each trial of a command that does nothing but report a score.

python -m benchmarks.overhead [--trials N] [--store LOCATION]
"""

import json
import subprocess
import sys
import time
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

SCRIPT = 'echo "{\\"loss\\": $1}" >> "$NASFLOW_METRICS"\n'
DECISIONS = {
    "x": {"low": 0.0, "high": 1.0},
    "rate": {"low": 1e-4, "high": 1.0, "log": True},
    "depth": {"low": 1, "high": 8},
    "activation": ["relu", "gelu", "tanh"],
}


def seconds(strategy: str, trials: int, store: str | None) -> float:
    """Time `nasflow run`, with one trial at a time."""
    with TemporaryDirectory() as folder:
        spec = {
            "name": f"overhead-{uuid4().hex[:8]}",
            "space": {"decisions": DECISIONS, "command": ["sh", "nothing.sh", "{x}", "{choices}"]},
            "metric": {"name": "loss", "goal": "minimize"},
            "strategies": [strategy],
            "budget": {"children": trials, "parallel": 1},
        }
        Path(folder, "nothing.sh").write_text(SCRIPT)
        Path(folder, "spec.yaml").write_text(json.dumps(spec))
        command, started = (
            [sys.executable, "-m", "nasflow", "run", "spec.yaml", "--store", store or "runs"],
            time.time(),
        )
        subprocess.run(command, cwd=folder, capture_output=True, check=True)
        return time.time() - started


def main() -> None:
    parser = ArgumentParser()
    parser.add_argument("--trials", type=int, nargs="+", default=[50, 500])
    parser.add_argument("--store")
    options = parser.parse_args()
    for strategy in ("random", "surrogate"):
        for trials in options.trials:
            each = [1000 * seconds(strategy, trials, options.store) / trials for _ in range(3)]
            print(f"{strategy}, {trials} trials: {min(each):.0f} to {max(each):.0f} ms a trial, start-up included")


if __name__ == "__main__":
    main()
