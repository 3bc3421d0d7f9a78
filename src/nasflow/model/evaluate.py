"""Scoring an exported model on labelled data."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, cast

import numpy as np

from nasflow.common.labels import some
from nasflow.data.images import Split
from nasflow.data.index import left_out_warnings
from nasflow.data.photos import Photos
from nasflow.data.settings import Data, ScoredData
from nasflow.data.sources.detect import Source
from nasflow.data.sources.opening import opened_source
from nasflow.data.text import Corpus, Tokens
from nasflow.errors import InputError
from nasflow.model.classifier import Classifier
from nasflow.model.labelled import Labelled, Part, Request, chosen_part, from_arrays, from_photos, one_class
from nasflow.model.language_model import LanguageModel
from nasflow.model.unseen import Sieve
from nasflow.records.outputs import Evaluation, LeftOut, Wrong
from nasflow.search.trained.read_card import FullCard, read_card, read_split_digests
from nasflow.targets.base import Verdict, wrong_rows
from nasflow.targets.confusion import numbered_groups
from nasflow.targets.reading import LabelError
from nasflow.tasks import task_of
from nasflow.tasks.text.stream_loss import perplexity, perplexity_interval
from nasflow.tasks.text.task import text_splits

LABEL_KEYS = {"label_column", "label_separator"}


def evaluate(folder: Path, settings: Data, part: Part | None = None) -> Evaluation:
    """Score the model that was exported to `folder` on the data that `settings` describe."""
    card = read_card(folder, FullCard)
    model = Classifier(folder) if card.task == "images" else LanguageModel(folder)
    sieve = Sieve(read_split_digests(folder, card))
    kind = card.target.get("kind", "class")
    if settings.target not in (None, kind):
        raise InputError(f"data.target is {settings.target}, but {folder} has the target {kind}; remove it")
    needed = card.preprocessing.model_dump(include={"unit", "intensity"}) | {"target": kind}
    with _opened(settings := ScoredData(**dict(settings) | needed), card) as source:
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


@contextmanager
def _opened(settings: Data, card: FullCard) -> Iterator[Source]:
    """Open the data. The search's keys for a table's labels fill in for the user's, if the data has such a table."""
    earlier = card.provenance.get("settings", {}).get("data", {})
    keys = {key: earlier[key] for key in LABEL_KEYS & earlier.keys() if not getattr(settings, key)}
    if settings.label_columns[1:] or (settings.label_separator and isinstance(earlier.get("label_column"), list)):
        keys = {}  # The user gives the same labels in the other form.
    with ExitStack() as stack:
        source: Source | None = one_class(settings, card)
        try:
            source = source or stack.enter_context(opened_source(ScoredData(**dict(settings) | keys)))
        except InputError as error:
            if isinstance(error, LabelError) or not keys.pop("label_column", None):
                raise
            source = stack.enter_context(opened_source(ScoredData(**dict(settings) | keys)))
        yield source


def _score_images(model: Classifier, card: FullCard, data: Labelled, sieve: Sieve) -> Evaluation:
    if not (scored := [*model.run(data.images)]):
        raise InputError(_why_nothing_is_scored(data, sieve))
    examples, outputs, unknown = zip(*scored, strict=True)
    own = card.model_copy(update={"target": card.target and model.target, "temperature": model.target["temperature"]})
    target, labels, padded, doubts = own.restored_target().adopted(
        data.names, np.array([each.label for each in examples]), np.stack(outputs)
    )
    warnings = [*data.warnings, *left_out_warnings(data.left_out)]
    if missing := sieve.awaited and sieve.awaited.total():
        warnings.append(f"the data lacks {missing:,} of the model's test images, so this is not the reported score")
    metric, groups, verdicts = (
        card.scores.metric,
        numbered_groups([each.group for each in examples]),
        target.verdicts(padded, labels),
    )
    report: dict[str, Any] = {
        "split": data.part,
        "examples": len(scored),
        "seen": sieve.seen if data.scanned == data.part else 0,
        "metric": metric,
        "score": target.score(metric, padded, labels),
        "score_interval": [*target.interval(metric, padded, labels, groups)],
        **target.findings(padded, labels, groups),
        **({} if None in unknown else {"unknown": float(np.mean(unknown))}),
        "wrong": [_wrong(examples[row].name, verdicts[row]) for row in wrong_rows(verdicts)],
        "left_out": [LeftOut(file=file, reason=reason) for file, reason in data.left_out.items()],
        "warnings": [*warnings, *doubts],
    }
    return cast(Evaluation, report)


def _wrong(file: str, verdict: Verdict) -> Wrong:
    row = Wrong(file=file, label=verdict.label, predicted=verdict.predicted)
    return row if verdict.probability is None else row | {"probability": verdict.probability}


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
