"""Loading a trained model from a search's store."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from nasflow.data.prepared.split_files import read_split
from nasflow.errors import DamagedError, InputError
from nasflow.records.trial import Result, Trial
from nasflow.search.journal.journal import Journal
from nasflow.search.manifest import Manifest, read_manifest
from nasflow.search.selection.ranking import trial_to_export
from nasflow.search.setup.preparation import preparation_of
from nasflow.search.weights import with_cure
from nasflow.store.base import Store
from nasflow.tasks.base import Task
from nasflow.training.settings import Training
from nasflow.training.weights import read_weights

EXAMPLES = 7  # the number of validation examples that come with a model, on which its export is checked


@dataclass
class TrainedModel:
    """A trial's trained weights, with all that is needed to build its network."""

    store: Store
    manifest: Manifest
    trial: Trial
    result: Result
    weights: dict[str, Tensor]

    @classmethod
    def read(cls, store: Store, id: int | None = None, trust_code: bool = False) -> Self:
        """Read the model of a given trial or else the search's winner, or else its best model so far.

        A user's own network can be built only by the code in the store, which is imported only with `trust_code`.
        """
        manifest, ledger = read_manifest(store), Journal(store).ledger
        if manifest.spec.space.is_command:
            raise InputError(f"{store.location} ran a command, so only that command's code can load its output")
        trial = trial_to_export(ledger, manifest.metric, id, store.location)
        return cls.of_trial(store, manifest, trial, ledger.results[trial.id], trust_code)

    @classmethod
    def of_trial(cls, store: Store, manifest: Manifest, trial: Trial, result: Result, trust_code: bool) -> Self:
        """Read the weights of a trial that the caller has already chosen."""
        if manifest.spec.space.has_user_code and not trust_code:
            raise InputError(
                f"building this network runs the code that is stored in {store.location}; if you trust that code, "
                "export it with --trust-code (in Python, trust_code=True)"
            )
        preparation_of(manifest.spec).import_code(manifest, store)
        try:
            return cls(store, manifest, trial, result, read_weights(store, result.model or ""))
        except DamagedError as error:
            raise with_cure(error, trial) from error

    @property
    def training(self) -> Training:
        return self.manifest.training(self.trial)

    @cached_property
    def serving(self) -> tuple[nn.Module, tuple[Tensor, ...]]:
        """The trained network behind the exported model's interface, and a few validation examples as its inputs."""
        task: Task = self.manifest.task
        examples = read_split(self.store, "validation")
        with torch.random.fork_rng([]), torch.no_grad():  # leave the caller's random state unchanged
            # A user's network may draw random tensors that are no part of its weights, as it did when it was trained.
            torch.default_generator.manual_seed(self.trial.seed)
            network = self.manifest.spec.space.module(self.trial.canonical, task.dimensions, self.training).eval()
            try:
                network.load_state_dict(self.weights)
            except RuntimeError as error:  # A name or a shape has changed, in weights that have no checksum.
                damage = DamagedError(f"{self.store.location}/{self.result.model} does not fit its network")
                raise with_cure(damage, self.trial) from error
            return task.serving(network, self.training, examples[np.arange(EXAMPLES) % len(examples)])
