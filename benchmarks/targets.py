"""The default search on coffee's several labels, number and costly defect, beside a fine-tuned MobileNetV4-Small.

python -m benchmarks.targets COFFEE --store DIR [--cases stresses severity cercospora]

The search must stay within that network's latency at 160 pixels. Both sides are scored by scikit-learn on the same test
photos, nasflow through `predict`. The stock side's outputs are stored in benchmarks/envelope/.
"""

import argparse
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.metrics import average_precision_score, brier_score_loss

import nasflow
from benchmarks.photos import ENVELOPE, kept, printed_json, run_and_export
from benchmarks.stock_targets import table_rows, true_values

MISS = 10
KEYS = {
    "stresses": ["data.label_column=[miner, rust, phoma, cercospora]"],
    "severity": ["data.label_column=severity", "data.target=number"],
    "cercospora": ["data.label_column=cercospora", f"confusion_costs={{1: {{0: {MISS}}}}}"],
}


def stock_outputs(folder: Path, case: str) -> dict[str, Any]:
    train = partial(printed_json, "benchmarks.stock_targets", folder, case, threads="1")
    return {split: np.array(own) for split, own in kept(ENVELOPE / f"coffee-{case}.json", train).items()}


def paired(score: Callable[[Any, Any], float], true: Any, ours: Any, stock: Any) -> dict[str, Any]:
    """Return both scores, and the 95% interval of nasflow's less the stock network's over resampled photos."""
    samples = np.random.default_rng(0).integers(len(true), size=(1000, len(true)))
    gaps = [score(true[rows], ours[rows]) - score(true[rows], stock[rows]) for rows in samples]
    return {
        "nasflow": score(true, ours),
        "stock": score(true, stock),
        "gap": np.quantile(gaps, [0.025, 0.975]).tolist(),
    }


def absolute_error(true: Any, found: Any) -> float:
    return float(np.abs(true - found).mean())


def cost(true: Any, flagged: Any) -> float:
    return float(np.mean(np.where(true, MISS * ~flagged, flagged)))


def compared(folder: Path, case: str, store: Path) -> dict[str, Any]:
    files = [folder / row["image"] for row in table_rows(folder, "test")]
    rows: list[Any] = nasflow.predict(store / f"{case}-export", files, probabilities=True)
    stock, (held_out, true) = (
        stock_outputs(folder, case),
        (true_values(folder, split, case) for split in ("val", "test")),
    )
    if case == "stresses":
        return paired(
            average_precision_score, true, np.array([[*row["labels"].values()] for row in rows]), stock["test"]
        )
    if case == "severity":  # The stock side may drop its crops, and gets the same bounds as nasflow's answers.
        sides = [
            {split: own.clip(0, None) for split, own in each.items()}
            for each in (stock, stock_outputs(folder, "severity-uncropped"))
        ]
        best = min(sides, key=lambda side: absolute_error(held_out, side["val"]))
        return paired(absolute_error, true, np.array([[row["values"]["severity"]] for row in rows]), best["test"])
    held_out, true, chances = (
        held_out[:, 0] > 0,
        true[:, 0] > 0,
        {split: softmax(own, 1)[:, 1] for split, own in stock.items()},
    )
    ordered = np.sort(chances["val"])
    threshold = min((ordered[1:] + ordered[:-1]) / 2, key=lambda each: cost(held_out, chances["val"] >= each))
    nasflow.Search(store / case).export(store / "recall-export", recall={"1": 0.95})
    at_recall = np.array([row.get("label") == "1" for row in nasflow.predict(store / "recall-export", files)])
    return paired(cost, true, np.array([row["label"] == "1" for row in rows]), chances["test"] >= threshold) | {
        "constant": min(cost(true, np.full(len(true), answer)) for answer in (True, False)),
        "brier": brier_score_loss(true, [row["probabilities"]["1"] for row in rows]),
        "constant_brier": float(true.var()),
        "recall_0.95": {
            "recall": at_recall[true].mean(),
            "of": int(true.sum()),
            "false_alarms": int(at_recall[~true].sum()),
        },
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--store", type=Path, required=True)
    parser.add_argument("--cases", nargs="+", choices=KEYS, default=[*KEYS])
    options = parser.parse_args()
    options.store.mkdir(parents=True, exist_ok=True)
    for case in options.cases:
        search = partial(run_and_export, options.folder, case, KEYS[case], 1.0, options.store)
        measured = kept(options.store / f"{case}.json", search)
        print(json.dumps({"case": case, **measured, **compared(options.folder, case, options.store)}), flush=True)


if __name__ == "__main__":
    main()
