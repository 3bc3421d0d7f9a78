"""What a search records about its backbones when it starts, so that the controller needs neither torch nor timm."""

import re
from pathlib import PurePath
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from nasflow.errors import InputError

FOLDER = "backbones"


class NoWeightsError(InputError):
    """A backbone's weights cannot be downloaded."""


class Block(NamedTuple):
    """The size and the cost of one block, at one input size."""

    params: int
    convolutions: int
    conv_weights: int
    multiply_adds: int
    features: int  # the length of its pooled output
    is_optional: bool  # its output has the shape of its input, so it can be left out


class Backbone(BaseModel):
    """A pretrained network: how to build it, where its weights came from, and its blocks."""

    name: str  # a timm name or a folder, as the spec gives it
    architecture: str
    arguments: dict[str, Any]
    source: str
    licence: str | None
    sha256: str = Field(pattern="^[0-9a-f]{64}$")
    mean: list[float]
    std: list[float]
    fixed_size: tuple[int, int] | None  # set if the network accepts no other size
    stages: dict[int, list[list[Block]]] = {}  # by input size

    @property
    def key(self) -> str:
        """The key of the weights in the search's store."""
        return f"{FOLDER}/{self.sha256}.safetensors"


class Pinned(BaseModel):
    """The backbones and the input sizes of one search."""

    backbones: dict[str, Backbone]  # by label, the baseline's included
    searched: list[str]
    sizes: dict[int, tuple[int, int]]  # the height and width for each short side, in rising order
    input_size: tuple[int, int] | None  # `data.size`; without it, each network takes images at its own size
    on_gpu: bool
    max_multiply_adds: float | None  # a child that would cost more gets a smaller input


def label_of(name: str) -> str:
    """Return the name that stands for a backbone in genotypes: a timm name, or the last part of a folder's path."""
    return re.sub(r"[^\w.+-]", "_", PurePath(name).name)[:200] or "backbone"
