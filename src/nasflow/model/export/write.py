"""Exporting a search's model, and checking each exported form against the trained model."""

import json
import runpy
from contextlib import suppress
from pathlib import Path

from safetensors import torch as safetensors
from torch import nn

from nasflow.common.devices import thread_count
from nasflow.common.zips import unzip
from nasflow.data.decoding import DECODER
from nasflow.errors import DamagedError, InputError, NasflowError
from nasflow.model.export.card import model_card
from nasflow.model.export.folder import install, refuse_to_replace, scratch_in
from nasflow.model.export.onnx_file import check_outputs, write_onnx
from nasflow.model.export.script import predict_source
from nasflow.model.export.source import readable_source
from nasflow.model.export.traced import traced_source
from nasflow.records.cards import CARD_FILE, INT8_FILE, SPLITS_FILE, ModelCard
from nasflow.records.storage import read_intact_record
from nasflow.records.trial import Result, Trial
from nasflow.runtimes.onnx_runtime import onnx_session, time_model
from nasflow.search.journal.journal import Journal
from nasflow.search.manifest import Manifest, read_manifest
from nasflow.search.recovery.damage import with_cure
from nasflow.search.selection.ranking import trial_to_export
from nasflow.search.setup import data_changes
from nasflow.search.trained.model import TrainedModel
from nasflow.search.trained.rescoring import check_score, onnx_runner
from nasflow.search.trained.split_digests import split_digests
from nasflow.store.base import Store
from nasflow.tasks.images.task import ImageTask

FILES = (INT8_FILE, SPLITS_FILE, "predict.py", "model.py", "model.safetensors", "model.onnx")


def write_module(trained: TrainedModel, folder: Path) -> nn.Module:
    """Write model.py and its weights, and return the model loaded from those files."""
    task, genotype = trained.manifest.task, trained.trial.canonical
    if (space := trained.manifest.spec.space).has_own_source:
        source, weights = space.source(genotype, task.dimensions), trained.weights
    elif blueprint := space.blueprint(genotype, task.dimensions):
        source, weights = readable_source(blueprint, genotype, task, trained.training, trained.weights)
    else:
        source, weights = traced_source(*trained.serving)
    (folder / "model.py").write_text(source, encoding="utf-8")
    (folder / "model.safetensors").write_bytes(safetensors.save(weights))
    model: nn.Module = runpy.run_path(str(folder / "model.py"))["load"]()
    model.classes = task.labels  # type: ignore[assignment]
    return model


def write_checked(trained: TrainedModel, folder: Path, rescores: bool = False, for_int8: bool = False) -> ModelCard:
    """Write model.py, its weights and model.onnx, check them against the trained model, and return their card.

    With `rescores`, model.onnx must also give the trial's recorded score, and the card gets its temperature.
    """
    manifest, (served, inputs) = trained.manifest, trained.serving
    card = model_card(manifest, trained.trial, trained.result, manifest.task.interface(inputs))
    onnx, named_inputs = folder / "model.onnx", dict(zip(card["inputs"], inputs, strict=True))
    try:
        model, is_checked = write_module(trained, folder), False
        # The quick exporter is not tried on a user's network, nor for the quantiser, whose recipes expect the other.
        if not manifest.spec.space.has_user_code and not for_int8:
            with suppress(Exception):
                write_onnx(model, inputs, card, onnx, is_quick=True)
                check_outputs(model, onnx, named_inputs, served)
                is_checked = True
        if not is_checked:
            write_onnx(model, inputs, card, onnx, is_quick=False)
    except Exception as error:
        if not manifest.spec.space.has_user_code or isinstance(error, OSError):
            raise
        reason = " ".join(str(error).split())[:300]
        advice = "`nasflow status` gives the path of its trained weights"
        raise NasflowError(f"torch cannot export your network ({type(error).__name__}: {reason}); {advice}") from error
    if rescores:
        _rescore(trained.store, manifest, trained.trial, trained.result, folder, card)
    if not is_checked:
        check_outputs(model, onnx, named_inputs, served)
    return card


def export_model(
    store: Store, folder: Path, trial: int | None = None, int8: bool = False, trust_code: bool = False
) -> ModelCard:
    """Export a trial's model, by default the winner's, to `folder`, and return the contents of model.json.

    No file in the folder changes unless every check passes.
    """
    try:
        refuse_to_replace(folder, CARD_FILE, FILES)
        manifest, ledger = read_manifest(store), Journal(store).ledger
        chosen = trial_to_export(ledger, manifest.metric, trial, store.location)
        if int8 and (manifest.spec.space.is_command or not manifest.dimensions.image):
            raise InputError("only an image classifier that nasflow trained can be exported as int8")
        result = ledger.results[chosen.id]
        is_stored = result.export and not int8 and not trust_code
        if manifest.spec.space.has_user_code and chosen.is_final and not (result.export or trust_code):
            advice = "--trust-code runs its stored code to try again, and shows why"
            raise NasflowError(f"the final training could not export this network; {advice}")
        trained = None if is_stored else TrainedModel.of_trial(store, manifest, chosen, result, trust_code)
        with scratch_in(folder) as scratch:
            if trained:
                card = write_checked(trained, scratch, rescores=True, for_int8=int8)
            else:
                card = _unpack_stored(store, manifest, chosen, result, scratch)
            (scratch / "predict.py").write_text(predict_source(card["task"]), encoding="utf-8")
            if isinstance(manifest.task, ImageTask):
                _record_images(store, manifest.task, card, scratch)
                card["latency_ms"], card["timed_on"] = _latency(manifest, chosen, scratch / "model.onnx")
            if trained and int8:
                from nasflow.model.export.quantise import write_int8

                card["int8"] = write_int8(trained, scratch)
            install(scratch, folder, CARD_FILE, card, FILES)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}; give a folder that you can write to") from error
    return card


def _unpack_stored(store: Store, manifest: Manifest, trial: Trial, result: Result, folder: Path) -> ModelCard:
    """Unpack the files that a worker exported and checked, score the ONNX file, and return their card.

    None of the user's code is run.
    """
    try:
        unzip(store.get(result.export or ""), folder, f"{store.location}/{result.export}")
    except DamagedError as error:
        advice = "--trust-code exports the network again, by running its stored code"
        raise DamagedError(f"{with_cure(error, trial)}; or {advice}") from error
    card: ModelCard = json.loads((folder / CARD_FILE).read_bytes())
    _rescore(store, manifest, trial, result, folder, card, result.export)
    return card


def _rescore(
    store: Store,
    manifest: Manifest,
    trial: Trial,
    result: Result,
    folder: Path,
    card: ModelCard,
    key: str | None = None,
) -> None:
    """Run model.onnx on the validation split, and give a classifier's card its temperature.

    Raise DamagedError unless the file, which came from `key` or else the weights, gives the recorded score.
    """
    session = onnx_session((folder / "model.onnx").read_bytes(), thread_count())
    try:
        shape = session.get_inputs()[-1].shape[1:]
        temperature = check_score(onnx_runner(session), store, manifest, trial, result, shape)
    except DamagedError as error:
        damage = f"{error}, so {store.location}/{key or result.model} is damaged and nothing was exported; delete it"
        raise with_cure(DamagedError(damage), trial) from error
    if temperature:
        card["temperature"] = temperature


def _record_images(store: Store, task: ImageTask, card: ModelCard, folder: Path) -> None:
    """Write the digests of the search's images, and note in the card how their files were decoded."""
    listed = read_intact_record(store, data_changes.KEY, data_changes.FileList)
    (folder / SPLITS_FILE).write_text(split_digests(store, listed).model_dump_json(), encoding="utf-8")
    card["preprocessing"]["decoder"] = listed.decoder if listed else DECODER if task.has_stable_splits else 1


def _latency(manifest: Manifest, trial: Trial, onnx: Path) -> tuple[float, str]:
    """Return the latency and the machine that the search recorded, or else time the file on this machine's CPU."""
    if trial.latency_ms and trial.timed_on:
        return trial.latency_ms, trial.timed_on
    timing = time_model(onnx.read_bytes(), threads=manifest.spec.latency.threads)
    return timing.ms, timing.machine
