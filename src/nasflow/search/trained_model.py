"""Loading a trained model from a search's store."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from nasflow.data.split_files import read_split
from nasflow.errors import InputError
from nasflow.records.trial import Result, Trial
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.ledger import Ledger
from nasflow.search.manifest import Manifest, read_manifest
from nasflow.search.ranking import best_kept_child, best_model
from nasflow.store.base import Store
from nasflow.tasks.base import Task
from nasflow.training.weights import read_weights

EXAMPLES = 7  # the number of validation examples that come with a model, on which its export is checked


class TrainedModel:
    """The model of a given trial or else the search's winner, or else its best model so far."""

    def __init__(self, store: Store, id: int | None = None) -> None:
        self.store, self.manifest, ledger = store, read_manifest(store), Journal(store).ledger
        if not (
            trial := best_model(ledger, self.manifest.metric) if id is None else _exportable(ledger, id, self.manifest)
        ):
            raise InputError(f"{store.location} has no trained model yet; wait for a child to finish")
        self.trial: Trial = trial
        self.result: Result = ledger.results[trial.id]
        self.weights = read_weights(store, self.result.model or "")
        self.training = self.manifest.training(trial)

    @cached_property
    def serving(self) -> tuple[nn.Module, tuple[Tensor, ...]]:
        """The trained network behind the exported model's interface, and a few validation examples as its inputs."""
        task: Task = self.manifest.task
        examples = read_split(self.store, "validation")
        with torch.random.fork_rng([]), torch.no_grad():  # leave the caller's random state unchanged
            network = self.manifest.spec.space.module(self.trial.canonical, task.dimensions, self.training).eval()
            network.load_state_dict(self.weights)
            return task.serving(network, self.training, examples[np.arange(EXAMPLES) % len(examples)])


def _exportable(ledger: Ledger, id: int, manifest: Manifest) -> Trial:
    """Return the trial with this id, or raise an InputError that lists the trials whose weights are kept."""
    kept = [
        each.id
        for each in ledger.trials
        if each.is_final and each.id in ledger.results and ledger.results[each.id].model
    ]
    kept += [child.id] if (child := best_kept_child(ledger, manifest.metric)) else []
    if id not in kept:
        others = f"give one of {', '.join(map(str, sorted(kept)))}" if kept else "no trial has any yet"
        raise InputError(f"the search has no weights for trial {id!r}; {others}")
    return ledger.trials[id]
