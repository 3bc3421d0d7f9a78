"""The task of predicting the next token of a text."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from nasflow.data.images import Split
from nasflow.data.index import left_out_warnings
from nasflow.data.settings import Data
from nasflow.data.shapes import Dimensions
from nasflow.data.text import END, SCORED_STREAMS, UNKNOWN, Corpus, Tokens, Unit, tokenise
from nasflow.errors import InputError
from nasflow.records.cards import ModelInterface
from nasflow.records.metric import Metric
from nasflow.records.outputs import DataSummary
from nasflow.records.trial import Result
from nasflow.tasks.base import Runner, Task
from nasflow.tasks.text.settings import TextTraining
from nasflow.tasks.text.stream_loss import perplexity, token_losses

if TYPE_CHECKING:
    import torch
    from torch import Tensor, nn

    from nasflow.tasks.text.modelling import LanguageNetwork
    from nasflow.training.trainable import Trainable


class TextTask(Task):
    """The task of language modelling on a tokenised text. Its networks are `LanguageNetwork`s."""

    name, example_name, default_space = "text", "token", "cell"
    training_class = TextTraining
    data_keys: ClassVar = {"unit", "vocabulary"}
    baseline, baseline_title = "lstm", "LSTM"

    kind: Literal["text"] = "text"
    unit: Unit
    vocabulary: list[str]
    unigram_perplexity: float | None = None  # the test score of always giving the training tokens' frequencies

    @property
    def labels(self) -> list[str]:
        return self.vocabulary

    @property
    def description(self) -> str:
        return f"text of {len(self.vocabulary):,} different {self.unit}s"

    def summary(self) -> DataSummary:
        return super().summary() | {"classes": [], "unit": self.unit, "vocabulary": len(self.vocabulary)}

    def metric(self, name: str | None) -> Metric:
        if name not in (None, "perplexity"):
            raise InputError(f"bad spec: the metric {name} does not apply to text; remove it")
        return Metric("perplexity", worst=len(self.vocabulary), by_character=self.unit == "character")

    def constant_score(self, metric: Metric, result: Result) -> float | None:
        return self.unigram_perplexity

    def rescored(
        self, run: Runner, examples: Any, shape: Sequence[int], metric: Metric, result: Result
    ) -> tuple[float, float]:
        with np.errstate(all="ignore"):  # Damaged weights give outputs that are not finite.
            score = perplexity(token_losses(run, examples, SCORED_STREAMS, shape, line_end=0).mean())
        return score, 0.02 * (result.score_of_weights or 0)

    def preprocessing(self, size: Sequence[int] | None = None) -> dict[str, Any]:
        return {"unit": self.unit}

    def on_device(self, examples: Any, device: "torch.device") -> "Tensor":
        import torch

        return torch.from_numpy(examples).to(device)

    def trainable(
        self, network: "LanguageNetwork", splits: Callable[[Split], Any], training: TextTraining, metric: Metric
    ) -> "Trainable":
        from nasflow.tasks.text.modelling import LanguageModelling

        return LanguageModelling(network, splits, training)

    @staticmethod
    def blank_inputs(network: "LanguageNetwork", data: Dimensions) -> "tuple[Tensor, ...]":
        return network.bias.new_zeros(1, 1).long(), network.zero_state(1)

    def serving(
        self, network: "LanguageNetwork", training: TextTraining, examples: Tokens
    ) -> "tuple[nn.Module, tuple[Tensor, ...]]":
        from nasflow.tasks.text.modelling import ServedLanguageModel

        served = ServedLanguageModel(network)
        return served, served.inputs_from(examples)

    def interface(self, inputs: "tuple[Tensor, ...]") -> ModelInterface:
        state: list[str | int] = ["batch", *inputs[1].shape[1:]]
        return {
            "task": self.name,
            "classes": self.vocabulary,
            "vocabulary": self.vocabulary,
            "inputs": {"token": ["batch"], "state": state},
            "outputs": {"logits": ["batch", len(self.vocabulary)], "next_state": state},
            "preprocessing": {"unit": self.unit, "line_end": END, "unknown": UNKNOWN, "scored_streams": SCORED_STREAMS},
        }


def text_splits(corpus: Corpus, settings: Data) -> tuple[TextTask, dict[Split, Tokens]]:
    """Tokenise the corpus, and return its task and its three splits."""
    text = tokenise(corpus, settings.unit, settings.vocabulary, settings.validation)
    splits: dict[Split, Tokens] = {"train": text.train[: settings.limit], "validation": text.validation}
    splits["test"] = text.test
    counts = np.bincount(splits["train"], minlength=len(text.vocabulary)) + 1  # The 1 keeps every token possible.
    task = TextTask(
        unigram_perplexity=float(np.exp(-np.log(counts / counts.sum())[text.test].mean())),
        unit=settings.unit,
        vocabulary=text.vocabulary,
        counts={split: len(tokens) for split, tokens in splits.items()},
        test_held_out=corpus.test is None,
        fingerprint=corpus.fingerprint(),
        warnings=[*corpus.warnings, *left_out_warnings(corpus.left_out)],
    )
    return task, splits
