"""How long do `status` and resuming take for 12,800 trials on S3? The results are synthetic, but of the real size.

python -m benchmarks.resume s3://bucket/prefix
"""

import json
import subprocess
import sys
import time
from argparse import ArgumentParser
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from nasflow.common.seeding import random_stream
from nasflow.records.curve import Curve, CurvePoint
from nasflow.records.trial import Result
from nasflow.search.controller import Controller
from nasflow.search.journal import journal as journals
from nasflow.search.journal.journal import current_epoch
from nasflow.search.journal.ledger import Owner
from nasflow.search.journal.tickets import write_result
from nasflow.search.setup.start import search_store, start_search
from nasflow.spec.loading import validate_spec
from nasflow.store.base import Store
from nasflow.store.memory import MemoryStore

NASFLOW = [sys.executable, "-m", "nasflow"]
CHILDREN, EPOCHS, RUNS = 12_800, 50, 5
STRATEGIES = {"rl": {"kind": "rl", "lr": 6e-4, "batch": 8, "reward": "cubed", "entropy": 0}, "surrogate": "surrogate"}


def simulated(spec: dict[str, object]) -> MemoryStore:
    """Simulate a search that stopped with its last children in flight, as long after a snapshot as possible."""
    store, rng = MemoryStore(), random_stream("resume")
    manifest, journal = start_search(store, validate_spec(spec), None, Owner(engine="simulated"))
    controller, ledger = Controller(manifest, journal), journal.ledger
    running = controller.step()
    most_steps = journals.snapshot_interval(CHILDREN) - 1
    while len(ledger.trials) < CHILDREN:
        count = max(1, min(400, CHILDREN - most_steps - len(ledger.trials)))
        if len(ledger.trials) + count == CHILDREN - most_steps:
            journal.snapshot_step = -sys.maxsize
        for ticket in running[:count]:
            curve = [CurvePoint(n + 1, rng.random(), rng.random() if n >= EPOCHS - 5 else None) for n in range(EPOCHS)]
            result = Result(
                state="succeeded", score=rng.random(), train_seconds=3600, params=10**6, curve=Curve().extended(*curve)
            )
            write_result(store, ticket, result)
        running = running[count:] + controller.step({ticket.id for ticket in running[count:]})
    print(f"{len(ledger.trials):,} trials, {journal.head.step - journal.snapshot_step} steps after the snapshot")
    return store


def time_status(store: Store) -> float:
    started = time.perf_counter()
    subprocess.run([*NASFLOW, "status", store.location], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def time_resume(store: Store, command: list[str]) -> tuple[float, float]:
    """Return the seconds until the run has read and claimed the search, and until it commits its first step."""
    started = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr and "already done" in process.stderr.readline()
        claimed = time.perf_counter() - started
        epoch, step = current_epoch(store), int(store.keys("snapshots")[-1][-13:-5])
        while not journals.read_entry(store, f"{epoch}-{step + 1:08d}"):
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()
        return claimed, time.perf_counter() - started


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("store", help="an empty one")
    parser.add_argument("--strategy", choices=STRATEGIES, default="rl")
    options = parser.parse_args()
    spec: dict[str, object] = {
        "name": options.strategy,
        "data": {"source": "digits"},
        "space": {"kind": "macro"},
        "strategies": [STRATEGIES[options.strategy]],
        "budget": {"children": CHILDREN, "parallel": 800, "mode": "async"},
        "training": {"epochs": EPOCHS, "best_of_last": 5},
    }
    source, store = simulated(spec), search_store(options.store, options.strategy)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda key: store.put(key, source.get(key) or b""), source.keys("")))
    print(f"status: {median(time_status(store) for _ in range(RUNS)):.2f} s")
    with TemporaryDirectory() as folder:
        (path := Path(folder, "spec.yaml")).write_text(json.dumps(spec))
        claimed, stepped = time_resume(store, [*NASFLOW, "run", str(path), "--store", options.store])
    print(f"resuming: claimed after {claimed:.2f} s, first step after {stepped:.2f} s")


if __name__ == "__main__":
    main()
