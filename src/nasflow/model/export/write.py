"""Exporting a search's model, and checking each exported form against the trained model."""

import json
import runpy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from safetensors import torch as safetensors
from torch import nn

from nasflow.common.devices import thread_count
from nasflow.common.zips import unzip
from nasflow.data.decoding import DECODER
from nasflow.errors import DamagedError, InputError, NasflowError
from nasflow.model.export.card import model_card
from nasflow.model.export.folder import earlier_card, install, refuse_to_replace, scratch_in
from nasflow.model.export.formats import FORMATS, chosen_formats
from nasflow.model.export.int8 import write_int8
from nasflow.model.export.onnx_file import check_outputs
from nasflow.model.export.script import predict_source
from nasflow.model.export.shipped import Exported, ModelFile, OperatingPoint, ship
from nasflow.model.export.source import TEMPLATES, readable_source
from nasflow.model.export.traced import traced_source
from nasflow.records.cards import CARD_FILE, INT8_FILE, ONNX_FILE, SPLITS_FILE, ModelCard
from nasflow.records.storage import read_intact_record
from nasflow.records.trial import Result, Trial
from nasflow.runtimes import runtime_of
from nasflow.runtimes.graphs import as_onnx
from nasflow.runtimes.onnx_runtime import onnx_session
from nasflow.runtimes.timing import time_model
from nasflow.search.journal.journal import Journal
from nasflow.search.manifest import Manifest, read_manifest
from nasflow.search.selection.ranking import trial_to_export
from nasflow.search.setup import data_changes
from nasflow.search.trained.model import TrainedModel
from nasflow.search.trained.rescoring import check_score
from nasflow.search.trained.split_digests import split_digests
from nasflow.search.weights import with_cure
from nasflow.spec.budget import Latency
from nasflow.store.base import Store

FILES = (INT8_FILE, SPLITS_FILE, "predict.py", "model.py", "model.safetensors", ONNX_FILE)


class Extras(NamedTuple):
    """What the options of `export` add for a model of images."""

    int8: bool = False
    formats: Sequence[str] = ()
    point: OperatingPoint = OperatingPoint({}, {})

    def __bool__(self) -> bool:
        return bool(self.int8 or {*self.formats} - {"onnx"} or any(self.point))


NO_EXTRAS = Extras()


def write_module(trained: TrainedModel, folder: Path) -> nn.Module:
    """Write model.py and its weights, and return the model loaded from those files."""
    task, genotype = trained.manifest.task, trained.trial.canonical
    if (space := trained.manifest.spec.space).has_own_source:
        source, weights = space.source(genotype, task.dimensions), trained.weights
    elif blueprint := space.blueprint(genotype, task.dimensions):
        source, weights = readable_source(blueprint, genotype, task, trained.training, trained.weights)
    else:
        source, weights = traced_source(*trained.serving)
    if (target := task.target) and target.units:
        source += TEMPLATES.get_template("units.py.jinja").render(scales=target.units[0], offsets=target.units[1])
    (folder / "model.py").write_text(source, encoding="utf-8")
    (folder / "model.safetensors").write_bytes(safetensors.save(weights))
    model: nn.Module = runpy.run_path(str(folder / "model.py"))["load"]()
    model.classes = task.labels  # type: ignore[assignment]
    return model


def write_files(trained: TrainedModel, folder: Path) -> ModelCard:
    """Write model.py, its weights and model.onnx, and return their card."""
    manifest, (_, inputs) = trained.manifest, trained.serving
    card = model_card(manifest, trained.trial, trained.result, manifest.task.interface(inputs))
    is_users = manifest.spec.space.has_user_code
    try:
        model = write_module(trained, folder)
        (folder / ONNX_FILE).write_bytes(as_onnx(model, inputs, ([*card["inputs"]], [*card["outputs"]]), is_users))
    except Exception as error:
        if not is_users or isinstance(error, OSError):
            raise
        reason = " ".join(str(error).split())[:300]
        advice = "`nasflow status` gives the path of its trained weights"
        raise NasflowError(f"torch cannot export your network ({type(error).__name__}: {reason}); {advice}") from error
    return card


def check_files(trained: TrainedModel, folder: Path, card: ModelCard) -> None:
    """Raise an error unless the files that `write_files` wrote give the trained model's outputs."""
    (served, inputs), model = trained.serving, runpy.run_path(str(folder / "model.py"))["load"]()
    named = dict(zip(card["inputs"], inputs, strict=True))
    check_outputs(model, folder / ONNX_FILE, named, trained.manifest.task.in_units(served))


def export_model(
    store: Store, folder: Path, trial: int | None = None, trust_code: bool = False, extras: Extras = NO_EXTRAS
) -> ModelCard:
    """Export a trial's model, by default the winner's, to `folder`, and return the contents of model.json.

    No file in the folder changes unless every check passes.
    """
    try:
        manifest, ledger = read_manifest(store), Journal(store).ledger
        files = _checked_files(manifest, folder, extras)
        chosen = trial_to_export(ledger, manifest.metric, trial, store.location)
        result = ledger.results[chosen.id]
        if manifest.spec.space.has_user_code and chosen.is_final and not (result.export or trust_code):
            advice = "--trust-code runs its stored code to try again, and shows why"
            raise NasflowError(f"the final training could not export this network; {advice}")
        is_stored = result.export and not trust_code
        trained = None if is_stored else TrainedModel.of_trial(store, manifest, chosen, result, trust_code)
        with scratch_in(folder) as scratch:
            card = write_files(trained, scratch) if trained else _unpack_stored(store, chosen, result, scratch)
            with _blaming(f"{store.location}/{result.export if is_stored else result.model}", chosen):
                if manifest.task.reads_images:
                    shipped = ship(Exported(store, manifest, chosen, result, extras.point), scratch, card)
                else:
                    session = onnx_session((scratch / ONNX_FILE).read_bytes(), thread_count())
                    state = session.get_inputs()[-1].shape[1:]
                    check_score(lambda inputs: session.run(None, inputs), store, manifest, chosen, result, state)
            if trained:  # This follows the score, since damaged weights would fail here with no word of the cause.
                check_files(trained, scratch, card)
            if manifest.task.reads_images:
                _complete_for_images(shipped, scratch, card, extras)
            (scratch / "predict.py").write_text(predict_source(card), encoding="utf-8")
            install(scratch, folder, CARD_FILE, card, files)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}; give a folder that you can write to") from error
    return card


def _checked_files(manifest: Manifest, folder: Path, extras: Extras) -> list[str]:
    """Refuse whatever would fail after the work. Return the files that the export writes, or deletes as stale."""
    if extras and (manifest.spec.space.is_command or not manifest.task.reads_images):
        raise InputError("--int8, --format, --recall and --cost apply only to a model of images that nasflow trained")
    (runtime := runtime_of(Latency(runtime=manifest.spec.latency.runtime))).require(extras.int8)
    earlier = earlier_card(folder / CARD_FILE).get("sha256") or ()
    stale = [name for each in FORMATS.values() for name in each.files if name in earlier]
    wanted = [name for each in chosen_formats(extras.formats) for name in each.files]
    refuse_to_replace(folder, CARD_FILE, files := [*dict.fromkeys([*stale, *wanted, *runtime.file_names, *FILES])])
    return files


@contextmanager
def _blaming(address: str, trial: Trial) -> Iterator[None]:
    """Say which object is damaged if a model does not give its recorded score."""
    try:
        yield
    except DamagedError as error:
        raise with_cure(
            DamagedError(f"{error}, so {address} is damaged and nothing was exported; delete it"), trial
        ) from error


def _unpack_stored(store: Store, trial: Trial, result: Result, folder: Path) -> ModelCard:
    """Unpack the files that a worker exported and checked, and return their card. None of the user's code is run."""
    try:
        unzip(store.get(result.export or ""), folder, f"{store.location}/{result.export}")
    except DamagedError as error:
        advice = "--trust-code exports the network again, by running its stored code"
        raise DamagedError(f"{with_cure(error, trial)}; or {advice}") from error
    card: ModelCard = json.loads((folder / CARD_FILE).read_bytes())
    return card


def _complete_for_images(shipped: ModelFile, folder: Path, card: ModelCard, extras: Extras) -> None:
    """Add the digests of the search's images, the decoder's version, the latency and the extras."""
    store, manifest, trial = shipped.exported.store, shipped.exported.manifest, shipped.exported.trial
    listed = read_intact_record(store, data_changes.KEY, data_changes.FileList)
    (folder / SPLITS_FILE).write_text(split_digests(store, listed).model_dump_json(), encoding="utf-8")
    is_current = manifest.task.can_split_again or manifest.origin or manifest.teacher
    card["preprocessing"]["decoder"] = listed.decoder if listed else DECODER if is_current else 1
    if trial.latency_ms and trial.timed_on and (trial.precision == card["runtime"]["precision"]):
        card["latency_ms"], card["timed_on"] = trial.latency_ms, trial.timed_on
    else:
        here = Latency(runtime=manifest.spec.latency.runtime, threads=manifest.spec.latency.threads)
        timing = time_model(runtime_of(here), shipped.model)
        card["latency_ms"], card["timed_on"] = timing.ms, timing.machine
    if extras.int8 and card["runtime"]["precision"] != "int8":
        card["int8"] = write_int8(shipped, folder, card["scores"]["metric"])
    for each in chosen_formats(extras.formats):
        each.write(shipped, folder, card)
