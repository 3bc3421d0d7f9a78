"""Writing a search's model, and checking every form of it against the trained one."""

import json
import logging
import runpy
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors import torch as safetensors
from torch import Tensor, nn

from nasflow.data.images import Images
from nasflow.data.prepared import ImageInfo
from nasflow.data.split_files import read_split
from nasflow.errors import InputError, NasflowError, StoreError
from nasflow.export.card import model_card
from nasflow.export.predict import onnx_session
from nasflow.export.source import classifier_source, language_model_source, layer_name
from nasflow.models.convnet import ConvNet
from nasflow.models.language import LanguageModel
from nasflow.search.journal import Journal
from nasflow.search.ranking import best_model
from nasflow.search.records import Manifest, read_manifest
from nasflow.spaces import blueprint_of
from nasflow.spaces.blueprint import Blueprint
from nasflow.store.base import Store
from nasflow.training.batches import DeviceImages
from nasflow.trial import Result, Trial

FILES = ("model.py", "model.safetensors", "model.onnx", "model.json")
CHECKED = 7  # validation examples
TOLERANCE = 1e-3  # of the largest output


class Trained:
    """A search's winner, or else the best that it has trained so far."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.manifest: Manifest = read_manifest(store)
        ledger = Journal(store).ledger
        if not (trial := best_model(ledger, self.manifest.metric)):
            raise InputError(f"{store.location} has no trained model yet; wait for a child to finish")
        self.trial: Trial = trial
        self.result: Result = ledger.results[trial.id]
        self.blueprint = blueprint_of(self.manifest.spec.space, trial.canonical, self.manifest.data.dimensions)
        try:
            self.weights = safetensors.load(store.get(self.result.model or "") or b"")
        except SafetensorError as error:
            raise StoreError(
                f"{store.location}/{self.result.model} is missing or damaged; if a better child replaced it, try again"
            ) from error

    def write_module(self, folder: Path) -> nn.Module:
        """model.py and its weights, and the model that they load."""
        data, genotype, weights = self.manifest.data, self.trial.canonical, self.weights
        if isinstance(self.blueprint, Blueprint):
            assert isinstance(data, ImageInfo)
            source = classifier_source(self.blueprint, genotype, data, self.trial.training)
            names = list(map(layer_name, self.blueprint.layers[1:]))
            keys = {key: key.split(".", 2) for key in weights}
            weights = {f"{names[int(index)]}.{rest}": weights[key] for key, (_, index, rest) in keys.items()}
        else:
            source = language_model_source(self.blueprint, genotype)
        (folder / "model.py").write_text(source, encoding="utf-8")
        (folder / "model.safetensors").write_bytes(safetensors.save(weights))
        model: nn.Module = runpy.run_path(str(folder / "model.py"))["load"]()
        return model

    @torch.no_grad()
    def example(self) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...]]:
        """Real inputs in the exported model's terms, and what the code that trained it gives for them."""
        data, settings, examples = self.manifest.data, self.trial.training, read_split(self.store, "validation")
        if isinstance(self.blueprint, Blueprint):
            assert isinstance(data, ImageInfo) and isinstance(examples, Images)
            images = DeviceImages(examples[np.arange(CHECKED) % len(examples)], data, torch.device("cpu"))
            network = ConvNet(self.blueprint, settings.bn_epsilon).eval()
            network.load_state_dict(self.weights)
            inputs, _ = next(images.in_order(CHECKED, settings))
            return (images.pixels.permute(0, 3, 1, 2).contiguous() / 255,), (network(inputs),)
        assert not isinstance(examples, Images)
        model = LanguageModel(self.blueprint, settings).eval()
        model.load_state_dict(self.weights)
        tokens = torch.from_numpy(np.resize(examples, (CHECKED, 10))).long().T
        _, state = model(tokens[:-1], model.zero_state(CHECKED))
        logits, following = model(tokens[-1:], state)
        return (tokens[-1].contiguous(), state.movedim(2, 0).contiguous()), (logits[0], following.movedim(2, 0))


def export_model(store: Store, folder: Path) -> dict[str, Any]:
    """The contents of model.json. Nothing in the folder changes unless every check passes."""
    try:
        _refuse_to_overwrite(folder)
        trained = Trained(store)
        card = model_card(trained.manifest, trained.trial, trained.result)
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".partial-", dir=folder) as name:
            scratch = Path(name)
            model, (inputs, expected) = trained.write_module(scratch), trained.example()
            _write_onnx(model, tuple(each[:2] for each in inputs), card, scratch / "model.onnx")
            _check(model, scratch / "model.onnx", dict(zip(card["inputs"], inputs, strict=True)), expected)
            (scratch / "model.json").write_text(json.dumps(card, indent=1), encoding="utf-8")
            for file in reversed(FILES):  # model.json first, since it marks the folder as an export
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


def _write_onnx(model: nn.Module, inputs: tuple[Tensor, ...], card: dict[str, Any], path: Path) -> None:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    batch = torch.export.Dim("batch")
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model,
            inputs,
            path,
            input_names=list(card["inputs"]),
            output_names=list(card["outputs"]),
            dynamic_shapes=[{0: batch}] * len(inputs),
            dynamo=True,
            external_data=False,
            verbose=False,
        )


@torch.no_grad()
def _check(model: nn.Module, onnx: Path, inputs: dict[str, Tensor], expected: tuple[Tensor, ...]) -> None:
    session = onnx_session(onnx)
    for batch in (1, CHECKED):
        own = {name: each[:batch] for name, each in inputs.items()}
        outputs = model(*own.values())
        found = {
            "model.py": outputs if isinstance(outputs, tuple) else [outputs],
            "model.onnx": map(torch.from_numpy, session.run(None, {name: each.numpy() for name, each in own.items()})),
        }
        for file, values in found.items():
            for value, wanted in zip(values, expected, strict=True):
                error = (value - wanted[:batch]).abs().max()
                if not error <= TOLERANCE * wanted.abs().max().clamp(min=1):
                    raise NasflowError(f"{file} differs from the trained model by {error:.3g}, so nothing was exported")
