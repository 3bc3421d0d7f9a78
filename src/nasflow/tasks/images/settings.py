"""The training keys for images."""

from typing import ClassVar

from pydantic import Field

from nasflow.training.settings import Training


class ImageTraining(Training):
    """How an image classifier is trained."""

    optimiser_defaults: ClassVar = {"adam": {"lr": 0.002}}

    flip: bool | None = None  # the defaults of `flip` and `shift` depend on the data
    shift: int | None = Field(None, ge=0, le=1024)
    whiten: bool = False
    upsample: float = Field(1.0, ge=1, le=4)
    bn_epsilon: float = Field(1e-5, gt=0)
