"""The training keys for text."""

from typing import Annotated, ClassVar

from pydantic import Field

from nasflow.training.settings import Training

Dropout = Annotated[float, Field(ge=0, lt=1)]


class TextTraining(Training):
    """How a language model is trained."""

    task_defaults: ClassVar = {"batch_size": 20, "optimiser": "adam", "weight_decay": 0.0, "clip": 5.0}
    optimiser_defaults: ClassVar = {"adam": {"lr": 0.01}, "adamw": {"lr": 0.01}, "sgd": {"lr": 1.0, "momentum": 0.0}}

    unroll: int = Field(35, ge=1, le=10_000)
    init_range: float | None = Field(None, gt=0, le=100)  # the default depends on the network's width
    embedding_dropout: Dropout = 0.0
    recurrent_dropout: Dropout = 0.0
    layer_dropout: Dropout = 0.0

    @property
    def examples_per_row(self) -> int:
        return self.unroll
