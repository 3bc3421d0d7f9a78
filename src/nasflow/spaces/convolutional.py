"""What the image spaces share."""

from typing import Any

from pydantic import Field, ValidationInfo, model_validator

from nasflow.settings import STORED, Settings


class ConvolutionalSpace(Settings):
    downsample: int | None = Field(None, ge=0, le=8)  # halvings; None: as suits the images

    @model_validator(mode="before")
    @classmethod
    def _none_before_format_3(cls, given: Any, info: ValidationInfo) -> Any:
        return {"downsample": 0} | given if info.context == STORED else given
