"""`nasflow run FOLDER` with its defaults beside a fine-tuned ResNet-18: test accuracy, CPU time and latency.

The exported ONNX file is also scored on the raw test photos, with nothing but Pillow and what model.json says.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnxruntime
from PIL import Image


def timed(*arguments: object) -> dict[str, Any]:
    """Run a Python module that prints JSON, and add the CPU seconds of all its processes."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    printed = subprocess.run([sys.executable, "-m", *map(str, arguments)], check=True, stdout=subprocess.PIPE).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return {**json.loads(printed), "cpu_seconds": round(cpu_seconds), "seconds": round(time.monotonic() - started)}


def exported_scores(export: Path, test_folder: Path) -> dict[str, float]:
    """Return the ONNX file's accuracy on the photos, and its median time for one photo on one thread."""
    card, options = json.loads((export / "model.json").read_text()), onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, steps = onnxruntime.InferenceSession(export / "model.onnx", options), card["preprocessing"]
    right, seconds = [], []
    for path in sorted(test_folder.glob("*/*")):
        photo = Image.open(path).convert("RGB").resize((steps["width"], steps["height"]), Image.Resampling.BILINEAR)
        image = np.asarray(photo, np.float32).transpose(2, 0, 1)[None] * np.float32(steps["scale"])
        started = time.perf_counter()
        (logits,) = session.run(None, {"image": image})
        seconds.append(time.perf_counter() - started)
        right.append(card["classes"][logits.argmax()] == path.parent.name)
    return {"onnx_test": float(np.mean(right)), "latency_ms": round(1000 * median(seconds), 2)}


def searched(folder: Path, seed: int, store: Path) -> dict[str, Any]:
    name = f"{folder.name}-{seed}"
    status = timed(
        "nasflow", "run", folder, "--store", store, "--set", f"seed={seed}", "--set", f"name={name}", "--json"
    )
    with TemporaryDirectory() as export:
        subprocess.run([sys.executable, "-m", "nasflow", "export", store / name, export], check=True, stdout=sys.stderr)
        scores = exported_scores(Path(export), folder / "test")
    winner = {key: status["winner"][key] for key in ("genotype", "params", "validation", "test")}
    return winner | scores | {key: status[key] for key in ("cpu_seconds", "seconds")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="each with train/, val/ and test/")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--sides", nargs="+", choices=["nasflow", "baseline"], default=["nasflow", "baseline"])
    parser.add_argument("--store", type=Path, help="keeps the searches; it must not hold them already")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        for seed in options.seeds:
            for folder in options.folders:
                for side in options.sides:
                    if side == "nasflow":
                        row = searched(folder, seed, options.store or Path(scratch))
                    else:
                        row = timed("benchmarks.fine_tuned_resnet", folder, seed)
                    print(json.dumps({"data": folder.name, "seed": seed, "side": side} | row), flush=True)


if __name__ == "__main__":
    main()
