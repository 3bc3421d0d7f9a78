"""Scoring an exported model on labelled data."""

from collections import Counter
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from nasflow.data.images import Split
from nasflow.data.index import left_out_warnings
from nasflow.data.labels import matched_classes, some
from nasflow.data.photos import Photos
from nasflow.data.settings import Data, ScoredData
from nasflow.data.sources import opened_source
from nasflow.data.text import Corpus
from nasflow.errors import InputError
from nasflow.export.labelled import Labelled, Part, chosen_part, from_arrays, from_photos, one_class
from nasflow.export.opened import OpenedExport
from nasflow.records.outputs import Evaluation, LeftOut, Wrong
from nasflow.search.read_card import FullCard, read_card
from nasflow.tasks import task_of
from nasflow.tasks.images.calibration import calibration_error
from nasflow.tasks.images.mistake_costs import MistakeCosts
from nasflow.tasks.images.scores import Confusion
from nasflow.tasks.text.stream_loss import perplexity, perplexity_interval


def evaluate(folder: Path, settings: Data, part: Part | None = None) -> Evaluation:
    """Score the model that was exported to `folder` on the data that `settings` describe."""
    model = OpenedExport(folder, card := read_card(folder, FullCard))
    settings = ScoredData(**dict(settings) | card.preprocessing.model_dump(include={"unit", "intensity"}))
    single = one_class(settings, card)
    with nullcontext(single) if single else opened_source(settings) as source:
        if task_of(source).name != card.task:
            raise InputError(f"{folder} reads {card.task}, but {settings.source} holds {task_of(source).name}")
        if isinstance(source, Corpus):
            report = _score_text(model, source, part)
        elif isinstance(source, Photos):
            report = _score_images(model, card, from_photos(source, card.preprocessing, part))
        else:
            report = _score_images(model, card, from_arrays(source, card.preprocessing, part))
        if report["split"] in ("all", "train") and source.fingerprint() == card.provenance["data"]["fingerprint"]:
            report["warnings"].append("the model was trained on this data, so the score is too high")
    return report


def _score_images(model: OpenedExport, card: FullCard, data: Labelled) -> Evaluation:
    scored = [(example, chances.argmax(), chances.max()) for example, chances in model.classified(data.images)]
    if not scored:
        raise InputError(f"no image can be read: {some([f'{name} ({why})' for name, why in data.left_out.items()], 3)}")
    counts = Counter(example.label for example, _, _ in scored)
    matches = dict(zip(counts, matched_classes([*counts], card.classes), strict=True))
    if len(unknown := [name for name, number in matches.items() if number is None]) == len(counts):
        raise InputError(f"the data's classes are {some(unknown)}, but the model's are {some(card.classes)}")
    classes, warnings = [*card.classes, *unknown], [*data.warnings, *left_out_warnings(data.left_out)]
    if unknown:
        count = sum(counts[name] for name in unknown)
        warnings.append(f"the model lacks the classes {some(unknown)}, so their images count as wrong: {count:,}")
    numbers = {name: classes.index(name) if number is None else number for name, number in matches.items()}
    labels = np.array([numbers[example.label] for example, _, _ in scored])
    predicted, confidences = (np.array([each[at] for each in scored]) for at in (1, 2))
    confusion, metric, source = Confusion.of(labels, predicted, len(classes)), card.scores.metric, card.provenance
    mistake_costs = MistakeCosts.named(source.get("class_weights", {}), source.get("confusion_costs", {}), classes)
    wrong = [
        Wrong(file=example.name, label=classes[label], predicted=classes[guess], probability=float(confidence))
        for (example, guess, confidence), label in zip(scored, labels.tolist(), strict=True)
        if guess != label
    ]
    return {
        "split": data.part,
        "examples": len(scored),
        "accuracy": confusion.score("accuracy"),
        "interval": [*confusion.interval("accuracy")],
        "metric": metric,
        "score": confusion.score(metric, mistake_costs),
        "score_interval": [*confusion.interval(metric, mistake_costs)],
        "calibration_error": calibration_error(confidences, predicted == labels),
        "classes": classes,
        "confusion": confusion.matrix().tolist(),
        "by_class": confusion.by_class(classes),
        "wrong": sorted(wrong, key=lambda each: -each["probability"]),
        "left_out": [LeftOut(file=file, reason=reason) for file, reason in data.left_out.items()],
        "warnings": warnings,
    }


def _score_text(model: OpenedExport, corpus: Corpus, wanted: Part | None) -> Evaluation:
    splits: dict[Split, list[str] | None] = {
        "train": corpus.train,
        "validation": corpus.validation,
        "test": corpus.test,
    }
    part = chosen_part([split for split in splits if splits[split]], wanted)
    lines = [line for split, own in splits.items() if part in ("all", split) for line in own or []]
    losses, unknown = model.text_losses(lines)
    interval = perplexity_interval(losses)
    return {
        "split": part,
        "examples": len(losses),
        "metric": "perplexity",
        "score": perplexity(losses.mean()),
        "score_interval": interval and [*interval],
        "left_out": [LeftOut(file=file, reason=reason) for file, reason in corpus.left_out.items()],
        "warnings": [*corpus.warnings, *[f"tokens that the model does not know: {unknown:,}"] * bool(unknown)],
    }
