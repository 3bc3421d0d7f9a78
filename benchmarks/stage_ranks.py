"""How well each stage's ranking predicts the next, in the pretrained space.

Networks drawn from across a finished search's probe scores get every stage's training, and are scored on the
validation split.
"""

import argparse
from itertools import combinations

import torch
from scipy.stats import spearmanr

from nasflow.records.trial import Trial
from nasflow.search.journal.journal import Journal
from nasflow.search.ranking import ranked_architectures
from nasflow.search.stages.shortlist import rung_training
from nasflow.store import open_store
from nasflow.worker.evaluator import Attempt
from nasflow.worker.worker import Worker


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("search")
    parser.add_argument("--every", type=int, default=3, help="take one network in this many, in order of probe score")
    options = parser.parse_args()
    worker = Worker(open_store(options.search))
    manifest, evaluator = worker.manifest, worker.evaluator("pretrained")
    last, examples = manifest.spec.child_training, manifest.task.counts["train"]
    stages = {"rung 1": rung_training(last, 1, examples), "rung 2": last, "final": manifest.spec.final_training(last)}
    scores: dict[str, list[float | None]] = {name: [] for name in ["probe", *stages]}
    for child, probe in ranked_architectures(Journal(worker.store).ledger, manifest.metric)[:: options.every]:
        scores["probe"].append(probe)
        for name, training in stages.items():
            changes = {"stage": "grid", "training": training.model_dump(), "keeps_weights": False}
            trial: Trial = child.model_copy(update=changes)
            scores[name].append(evaluator.evaluate(trial, Attempt(torch.get_num_threads()))[0].score)
        print(child.canonical, *(manifest.metric.show(column[-1]) for column in scores.values()), flush=True)
    for earlier, later in combinations(scores, 2):
        print(f"{earlier} and {later}: Spearman {spearmanr(scores[earlier], scores[later]).statistic:.2f}")


if __name__ == "__main__":
    main()
