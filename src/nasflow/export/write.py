"""Exporting a search's model, and checking each exported form against the trained model."""

import json
import logging
import runpy
import warnings
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from safetensors import torch as safetensors
from torch import Tensor, nn

from nasflow.data.split_files import read_split
from nasflow.errors import InputError, NasflowError
from nasflow.export.card import model_card
from nasflow.export.predict import onnx_session
from nasflow.export.pretrained import pretrained_source
from nasflow.export.source import readable_source
from nasflow.export.traced import dynamic_batch_shapes, traced_source
from nasflow.records.outputs import ModelCard
from nasflow.records.trial import Result, Trial
from nasflow.search.journal.journal import Journal
from nasflow.search.manifest import read_manifest
from nasflow.search.ranking import best_model
from nasflow.spaces.pretrained.space import PretrainedSpace
from nasflow.store.base import Store
from nasflow.tasks.base import Task
from nasflow.training.weights import read_weights

FILES = ("model.py", "model.safetensors", "model.onnx", "model.json")
CHECKED_EXAMPLES = 7  # the number of validation examples on which the export is checked
# An exported model's outputs may differ from the trained model's by this fraction of the largest output, or by this
# absolute amount if the largest output is below 1.
TOLERANCE = 1e-3


class TrainedModel:
    """The trained model to export: the search's winner, or else its best model so far."""

    def __init__(self, store: Store) -> None:
        self.store, self.manifest, ledger = store, read_manifest(store), Journal(store).ledger
        if not (trial := best_model(ledger, self.manifest.metric)):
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
            return task.serving(network, self.training, examples[np.arange(CHECKED_EXAMPLES) % len(examples)])

    def write_module(self, folder: Path) -> nn.Module:
        """Write model.py and its weights, and return the model loaded from those files."""
        task, genotype = self.manifest.task, self.trial.canonical
        if isinstance(space := self.manifest.spec.space, PretrainedSpace):
            source, weights = pretrained_source(space, genotype, task.dimensions), self.weights
        elif blueprint := space.blueprint(genotype, task.dimensions):
            source, weights = readable_source(blueprint, genotype, task, self.training, self.weights)
        else:
            source, weights = traced_source(*self.serving)
        (folder / "model.py").write_text(source, encoding="utf-8")
        (folder / "model.safetensors").write_bytes(safetensors.save(weights))
        model: nn.Module = runpy.run_path(str(folder / "model.py"))["load"]()
        return model


def export_model(store: Store, folder: Path) -> ModelCard:
    """Export the search's model to `folder`, and return the contents of model.json.

    No file in the folder changes unless every check passes.
    """
    try:
        _refuse_to_overwrite(folder)
        trained = TrainedModel(store)
        manifest, (served, inputs) = trained.manifest, trained.serving
        card = model_card(manifest, trained.trial, trained.result, manifest.task.interface(inputs))
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".partial-", dir=folder) as name:
            scratch = Path(name)
            model = trained.write_module(scratch)
            _write_onnx(model, tuple(each[:2] for each in inputs), card, scratch / "model.onnx")
            _check(model, scratch / "model.onnx", dict(zip(card["inputs"], inputs, strict=True)), served)
            (scratch / "model.json").write_text(json.dumps(card, indent=1), encoding="utf-8")
            for file in reversed(FILES):  # model.json is moved first, since it marks the folder as an export
                (scratch / file).replace(folder / file)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}; give a folder that you can write to") from error
    return card


def _refuse_to_overwrite(folder: Path) -> None:
    card = folder / "model.json"
    if not (card.is_file() and b'"exported_by"' in card.read_bytes()):
        for file in FILES:
            if (folder / file).exists():
                raise InputError(f"{folder / file} is not from an earlier export; give another folder")


def _write_onnx(model: nn.Module, inputs: tuple[Tensor, ...], card: ModelCard, path: Path) -> None:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model,
            inputs,
            path,
            input_names=list(card["inputs"]),
            output_names=list(card["outputs"]),
            dynamic_shapes=dynamic_batch_shapes(inputs),
            dynamo=True,
            external_data=False,
            verbose=False,
        )


@torch.no_grad()
def _check(model: nn.Module, onnx: Path, inputs: dict[str, Tensor], trained: nn.Module) -> None:
    """Raise an error unless model.py and model.onnx both reproduce the trained model's outputs, at two batch sizes."""
    session, expected = onnx_session(onnx), _outputs(trained, inputs)
    for batch in (1, CHECKED_EXAMPLES):
        first = {name: each[:batch] for name, each in inputs.items()}
        found = {
            "model.py": _outputs(model, first),
            "model.onnx": map(
                torch.from_numpy, session.run(None, {name: each.numpy() for name, each in first.items()})
            ),
        }
        for file, values in found.items():
            for value, wanted in zip(values, expected, strict=True):
                error = (value - wanted[:batch]).abs().max()
                if not error <= TOLERANCE * wanted.abs().max().clamp(min=1):
                    raise NasflowError(f"{file} differs from the trained model by {error:.3g}, so nothing was exported")


def _outputs(model: nn.Module, inputs: dict[str, Tensor]) -> tuple[Tensor, ...]:
    outputs = model(*inputs.values())
    return outputs if isinstance(outputs, tuple) else (outputs,)
