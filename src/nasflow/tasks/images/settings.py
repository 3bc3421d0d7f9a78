"""The training keys for images."""

from typing import ClassVar

from pydantic import Field

from nasflow.training.settings import Training


class ImageTraining(Training):
    """How an image classifier is trained."""

    optimiser_defaults: ClassVar = {"adam": {"lr": 0.002}, "adamw": {"lr": 0.002}}

    flip: bool | None = None  # the defaults of `flip` and `shift` depend on the data
    flip_vertical: bool = False
    shift: int | None = Field(None, ge=0, le=1024)
    crop: float = Field(1.0, ge=0.05, le=1)  # the smallest share of an image's area that a random crop keeps
    rotate: float = Field(0.0, ge=0, le=180)
    colour: float = Field(0.0, ge=0, le=1)
    label_smoothing: float = Field(0.0, ge=0, lt=1)
    freeze: int = Field(0, ge=0, le=8)
    freeze_statistics: bool = False  # whether batch norm keeps its pretrained statistics
    resolution: float = Field(1.0, ge=0.25, le=1)  # the side of a training crop, as a share of the network's input
    layer_decay: float = Field(1.0, gt=0, le=1)
    feature_distillation: float = Field(0.0, ge=0, le=1000)  # the weight of the largest backbone's maps in the loss
    whiten: bool = False
    upsample: float = Field(1.0, ge=1, le=4)
    bn_epsilon: float = Field(1e-5, gt=0)

    @property
    def rate_ratio(self) -> float:
        return self.layer_decay
