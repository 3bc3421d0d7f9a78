"""Probe every network of a pretrained space, and write a table of the real scores for `nasflow bench`."""

import argparse
import csv
import sys
from itertools import product

import torch

from nasflow.search.planning import plan_search
from nasflow.spec.loading import load_spec
from nasflow.worker.fine_tuner import FineTuner


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spec")
    parser.add_argument("--set", action="append", default=[])
    options = parser.parse_args()
    manifest, splits, files, *_ = plan_search(load_spec(options.spec, options.set), None)
    tuner = FineTuner(manifest, splits.__getitem__, lambda key: files[key].read_bytes(), torch.device("cpu"))
    tuner.shared.max_bytes *= 4
    space, scores = tuner.space, dict[str, float]()
    decisions, table = space.decisions(0), csv.writer(sys.stdout)
    rows = {values: space.decode(values) for values in product(*(range(each.options) for each in decisions))}
    for genotype in sorted(set(rows.values()), reverse=True):  # in this order, each shares most with the one before
        _, labels, logits = tuner.probed(genotype, manifest.spec.child_training)
        scores[genotype] = 100 * (logits.argmax(1) == labels).float().mean().item()
        print(f"{len(scores)} {genotype} {scores[genotype]:.2f}", file=sys.stderr)
    table.writerow([*(f"d_{decision.name}" for decision in decisions), "genotype", "score"])
    table.writerows([*values, genotype, round(scores[genotype], 2)] for values, genotype in rows.items())


if __name__ == "__main__":
    main()
