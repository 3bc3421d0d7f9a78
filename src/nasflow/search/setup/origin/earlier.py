"""Reading the earlier model that `start_from` names, from a search or from an export."""

import os
from pathlib import Path
from typing import NamedTuple

from safetensors import SafetensorError
from safetensors import torch as safetensors
from torch import Tensor

from nasflow.common.files import stand_in
from nasflow.errors import DamagedError, InputError
from nasflow.search.journal.journal import Journal
from nasflow.search.manifest import Origin, find_manifest
from nasflow.search.selection.ranking import best_model
from nasflow.search.setup.origin.carried_keys import lasting_settings
from nasflow.search.trained.export_digests import incomplete
from nasflow.search.trained.provenance import provenance
from nasflow.search.trained.read_card import FullCard, is_export, read_export, read_split_digests, target_keys
from nasflow.search.trained.split_digests import SplitDigests, digests_of_search
from nasflow.search.weights import with_cure
from nasflow.store import open_store
from nasflow.training.weights import read_weights


class EarlierModel(NamedTuple):
    """A trained model, described as its export would describe it."""

    name: str
    card: FullCard
    weights: dict[str, Tensor]
    is_export: bool  # An export's weights have the names that its model.py gives them.
    digests: SplitDigests | None = None  # These identify its images, if they are known.
    origin: Origin | None = None  # This is set once the model has been joined with the user's spec.


def read_earlier(name: str) -> EarlierModel:
    """Read a search's winner or an export. No code of theirs is run."""
    if not is_export(stand_in(name)):
        return _from_search(name)
    card, weights = read_export(folder := Path(stand_in(name)).expanduser(), "model.safetensors")
    digests = read_split_digests(folder, card)
    try:
        return EarlierModel(name, card, safetensors.load(weights), True, digests)
    except SafetensorError as error:
        raise incomplete(folder, f"model.safetensors: {error}") from error


def _from_search(name: str) -> EarlierModel:
    is_file = os.path.isfile(os.path.expanduser(name))  # noqa: PTH111, PTH113  # pathlib can raise
    if is_file or not (manifest := find_manifest(store := open_store(stand_in(name)))):
        raise InputError(f"cannot start from {name}, which is neither a search nor an export; give one's folder")
    space, task, ledger = manifest.spec.space, manifest.task, Journal(store).ledger
    if space.is_command:
        raise InputError(f"cannot start from {name}: it ran a command, and only that command can load its output")
    if not ((trial := best_model(ledger, manifest.metric)) and trial.is_final):
        raise InputError(f"cannot start from {name}, which has no final model yet; let that search finish first")
    result = ledger.results[trial.id]
    try:
        weights = read_weights(store, result.model or "")
    except DamagedError as error:
        raise with_cure(error, trial) from error
    card = FullCard.model_validate(
        {
            "format": 1,
            "task": task.name,
            "classes": task.labels,
            "preprocessing": task.preprocessing(space.input_size(trial.canonical, task.dimensions)),
            **(target_keys(task.target) if task.target else {}),
            "genotype": trial.genotype,
            "scores": {"metric": manifest.metric.name},
            "provenance": {
                **provenance(manifest, trial, result),
                "settings": lasting_settings(manifest),
            },
        }
    )
    return EarlierModel(name, card, weights, False, digests_of_search(store, manifest))
