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
from nasflow.data.sources.opening import opened_source
from nasflow.data.text import Corpus, Tokens
from nasflow.errors import InputError
from nasflow.model.classifier import Classifier
from nasflow.model.labelled import Labelled, Part, Request, chosen_part, from_arrays, from_photos, one_class
from nasflow.model.language_model import LanguageModel
from nasflow.model.unseen import Sieve
from nasflow.records.outputs import Evaluation, LeftOut, Wrong
from nasflow.search.trained.read_card import FullCard, read_card, read_split_digests
from nasflow.tasks import task_of
from nasflow.tasks.images.calibration import calibration_error
from nasflow.tasks.images.mistake_costs import MistakeCosts
from nasflow.tasks.images.scores import Confusion, numbered_groups
from nasflow.tasks.text.stream_loss import perplexity, perplexity_interval
from nasflow.tasks.text.task import text_splits


def evaluate(folder: Path, settings: Data, part: Part | None = None) -> Evaluation:
    """Score the model that was exported to `folder` on the data that `settings` describe."""
    card = read_card(folder, FullCard)
    model = Classifier(folder) if card.task == "images" else LanguageModel(folder)
    sieve = Sieve(read_split_digests(folder, card))
    settings = ScoredData(**dict(settings) | card.preprocessing.model_dump(include={"unit", "intensity"}))
    single = one_class(settings, card)
    with nullcontext(single) if single else opened_source(settings) as source:
        if task_of(source).name != card.task:
            raise InputError(f"{folder} reads {card.task}, but {settings.source} holds {task_of(source).name}")
        request = Request(part, sieve, source.fingerprint() == card.provenance["data"]["fingerprint"])
        if isinstance(source, Corpus):
            assert isinstance(model, LanguageModel)
            report = _score_text(model, card, source, settings, request)
        else:
            assert isinstance(model, Classifier)
            if isinstance(source, Photos):
                data = from_photos(source, model.decoding, request)
            else:
                data = from_arrays(source, model.decoding, request)
            report = _score_images(model, card, data, sieve)
    if not sieve.digests and request.is_own_data and report["split"] in ("all", "train"):
        report["warnings"].append("the model was trained on this data, so the score is too high")
    elif not sieve.digests and card.task == "images":
        report["warnings"].insert(0, "this export cannot recognise its own training images; export the search again")
    return report


def _score_images(model: Classifier, card: FullCard, data: Labelled, sieve: Sieve) -> Evaluation:
    scored = [(example, chances.argmax(), chances.max()) for example, chances in model.classified(data.images)]
    if not scored:
        raise InputError(_why_nothing_is_scored(data, sieve))
    counts = Counter(example.label for example, _, _ in scored)
    matches = dict(zip(counts, matched_classes([*counts], card.classes), strict=True))
    if len(unknown := [name for name, number in matches.items() if number is None]) == len(counts):
        raise InputError(f"the data's classes are {some(unknown)}, but the model's are {some(card.classes)}")
    classes, warnings = [*card.classes, *unknown], [*data.warnings, *left_out_warnings(data.left_out)]
    if missing := sieve.awaited and sieve.awaited.total():
        warnings.append(f"the data lacks {missing:,} of the model's test images, so this is not the reported score")
    if unknown:
        count = sum(counts[name] for name in unknown)
        warnings.append(f"the model lacks the classes {some(unknown)}, so their images count as wrong: {count:,}")
    numbers = {name: classes.index(name) if number is None else number for name, number in matches.items()}
    labels = np.array([numbers[example.label] for example, _, _ in scored])
    predicted, confidences = (np.array([each[at] for each in scored]) for at in (1, 2))
    confusion = Confusion.of(labels, predicted, len(classes), numbered_groups([each[0].group for each in scored]))
    metric, source = card.scores.metric, card.provenance
    mistake_costs = MistakeCosts.named(source.get("class_weights", {}), source.get("confusion_costs", {}), classes)
    wrong = [
        Wrong(file=example.name, label=classes[label], predicted=classes[guess], probability=float(confidence))
        for (example, guess, confidence), label in zip(scored, labels.tolist(), strict=True)
        if guess != label
    ]
    return {
        "split": data.part,
        "examples": len(scored),
        "seen": sieve.seen if data.scanned == data.part else 0,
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


def _why_nothing_is_scored(data: Labelled, sieve: Sieve) -> str:
    if data.scanned != data.part:
        return "the data has no test split of its own, and none of the model's test images; leave out --split"
    if sieve.seen:
        return f"the model was trained or selected on all {sieve.seen:,} images; give new ones, or use --split test"
    return f"no image can be read: {some([f'{name} ({why})' for name, why in data.left_out.items()], 3)}"


def _score_text(model: LanguageModel, card: FullCard, corpus: Corpus, settings: Data, request: Request) -> Evaluation:
    splits: dict[Split, list[str] | None] = {
        "train": corpus.train,
        "validation": corpus.validation,
        "test": corpus.test,
    }
    part: Part
    if request.wanted == "test" and request.is_own_data and not corpus.test:
        part, losses, unknown = "test", model.token_losses(_held_out_tokens(card, corpus, settings)), 0
    else:
        part = chosen_part([split for split in splits if splits[split]], request.wanted)
        losses, unknown = model.losses(
            [line for split in splits if part in ("all", split) for line in splits[split] or []]
        )
    interval = perplexity_interval(losses)
    return {
        "split": part,
        "examples": len(losses),
        "seen": 0,
        "metric": "perplexity",
        "score": perplexity(losses.mean()),
        "score_interval": interval and [*interval],
        "left_out": [LeftOut(file=file, reason=reason) for file, reason in corpus.left_out.items()],
        "warnings": [*corpus.warnings, *[f"tokens that the model does not know: {unknown:,}"] * bool(unknown)],
    }


def _held_out_tokens(card: FullCard, corpus: Corpus, settings: Data) -> Tokens:
    """Cut the test split from the text again, as the model's search did."""
    task, splits = text_splits(corpus, settings)
    if (task.labels, task.counts["test"]) != (card.classes, card.provenance["data"]["test"]):
        raise InputError("these data keys give another test split than the model's; give the spec of its search")
    return splits["test"]
