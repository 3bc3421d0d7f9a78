"""Exporting a search's model, and checking each exported form against the trained model."""

import json
import logging
import runpy
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from safetensors import torch as safetensors
from torch import Tensor, nn

from nasflow.common.cpus import thread_count
from nasflow.errors import InputError, NasflowError
from nasflow.export.card import model_card
from nasflow.export.pretrained import pretrained_source
from nasflow.export.quantise import INT8_FILE, write_int8
from nasflow.export.source import readable_source
from nasflow.export.traced import dynamic_batch_shapes, traced_source
from nasflow.latency.stopwatch import onnx_session, time_model
from nasflow.records.outputs import ModelCard
from nasflow.search.trained_model import EXAMPLES, TrainedModel
from nasflow.spaces.pretrained.space import PretrainedSpace
from nasflow.store.base import Store

FILES = (INT8_FILE, "model.py", "model.safetensors", "model.onnx", "model.json")
# An exported model's outputs may differ from the trained model's by this fraction of the largest output, or by this
# absolute amount if the largest output is below 1.
TOLERANCE = 1e-3


def write_module(trained: TrainedModel, folder: Path) -> nn.Module:
    """Write model.py and its weights, and return the model loaded from those files."""
    task, genotype = trained.manifest.task, trained.trial.canonical
    if isinstance(space := trained.manifest.spec.space, PretrainedSpace):
        source, weights = pretrained_source(space, genotype, task.dimensions), trained.weights
    elif blueprint := space.blueprint(genotype, task.dimensions):
        source, weights = readable_source(blueprint, genotype, task, trained.training, trained.weights)
    else:
        source, weights = traced_source(*trained.serving)
    (folder / "model.py").write_text(source, encoding="utf-8")
    (folder / "model.safetensors").write_bytes(safetensors.save(weights))
    model: nn.Module = runpy.run_path(str(folder / "model.py"))["load"]()
    return model


def export_model(store: Store, folder: Path, trial: int | None = None, int8: bool = False) -> ModelCard:
    """Export a trial's model, by default the winner's, to `folder`, and return the contents of model.json.

    No file in the folder changes unless every check passes.
    """
    try:
        _refuse_to_overwrite(folder)
        trained = TrainedModel(store, trial)
        manifest, (served, inputs) = trained.manifest, trained.serving
        if int8 and not manifest.dimensions.image:
            raise InputError("only an image classifier can be exported as int8")
        card = model_card(manifest, trained.trial, trained.result, manifest.task.interface(inputs))
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".partial-", dir=folder) as name:
            scratch = Path(name)
            model = write_module(trained, scratch)
            _write_onnx(model, tuple(each[:2] for each in inputs), card, scratch / "model.onnx")
            _check(model, scratch / "model.onnx", dict(zip(card["inputs"], inputs, strict=True)), served)
            if manifest.dimensions.image:
                card["latency_ms"], card["timed_on"] = _latency(trained, scratch / "model.onnx")
            if int8:
                card["int8"] = write_int8(trained, scratch)
            (scratch / "model.json").write_text(json.dumps(card, indent=1), encoding="utf-8")
            (folder / INT8_FILE).unlink(missing_ok=True)  # an earlier export's file must not pass for this model's
            for file in reversed(FILES):  # model.json is moved first, since it marks the folder as an export
                if (scratch / file).exists():
                    (scratch / file).replace(folder / file)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}; give a folder that you can write to") from error
    return card


def _latency(trained: TrainedModel, onnx: Path) -> tuple[float, str]:
    """Return the latency and the machine that the search recorded, or else time the file on this machine's CPU."""
    if trained.trial.latency_ms and trained.trial.timed_on:
        return trained.trial.latency_ms, trained.trial.timed_on
    timing = time_model(onnx.read_bytes(), threads=trained.manifest.spec.latency.threads)
    return timing.ms, timing.machine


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
    session, expected = onnx_session(onnx.read_bytes(), thread_count()), _outputs(trained, inputs)
    for batch in (1, EXAMPLES):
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
