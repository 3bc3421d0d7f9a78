"""Does preparing photos take time in proportion to their number, in bounded memory? The photos are noise.

python -m benchmarks.preparing
"""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from benchmarks.peak import peak_resident_bytes
from nasflow.common.seeding import random_stream
from nasflow.search.journal.ledger import Owner
from nasflow.search.setup.start import search_store, start_search
from nasflow.spec.loading import load_spec

COUNTS, SIDE, CLASSES = (10_000, 100_000), 64, 10


def prepare(photos: str, store: str) -> tuple[float, int]:
    """Prepare the photos, and return the seconds taken and the peak resident bytes."""
    started = time.perf_counter()
    start_search(search_store(store, "x"), load_spec(photos), None, Owner(engine="benchmark"))
    return time.perf_counter() - started, peak_resident_bytes()


def main() -> None:
    rng, written = random_stream("preparing"), 0
    print("| photos | their pixels | seconds | peak memory |")
    with TemporaryDirectory() as root:
        for count in COUNTS:
            for number in range(written, count):
                (folder := Path(root, "photos", str(number % CLASSES))).mkdir(parents=True, exist_ok=True)
                Image.fromarray(rng.integers(256, size=(SIDE, SIDE, 3), dtype=np.uint8)).save(folder / f"{number}.jpg")
            written = count
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                seconds, peak = fresh.submit(prepare, f"{root}/photos", f"{root}/{count}").result()
            pixels = count * SIDE**2 * 3 / 2**20
            print(f"| {count:,} | {pixels:,.0f} MiB | {seconds:.1f} | {peak / 2**20:.0f} MiB |", flush=True)


if __name__ == "__main__":
    main()
