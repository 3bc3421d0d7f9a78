"""What a search records about its backbones when it starts, so that the controller needs neither torch nor timm."""

import re
from pathlib import PurePath
from typing import Any, NamedTuple

from pydantic import BaseModel, Field, FiniteFloat

from nasflow.errors import InputError

FOLDER = "backbones"  # the folder of the search's store that holds the pretrained weights


class NoWeightsError(InputError):
    """A backbone's weights cannot be downloaded."""


class Block(NamedTuple):
    """The size and the cost of one block, at one input size."""

    params: int
    convolutions: int
    conv_weights: int
    multiply_adds: int
    features: int  # the length of its pooled output
    is_optional: bool  # whether the block can be left out, which needs its output to have its input's shape


class Backbone(BaseModel):
    """A pretrained network: how to build it, where its weights came from, and its blocks."""

    name: str  # a timm name or a folder, as the spec gives it
    architecture: str
    arguments: dict[str, Any]
    source: str
    licence: str | None
    sha256: str = Field(pattern="^[0-9a-f]{64}$")
    mean: list[FiniteFloat]
    std: list[FiniteFloat]
    fixed_size: tuple[int, int] | None  # set if the network accepts no other size
    patch: int = Field(0, ge=0)  # the side of a vision transformer's patches, or 0 for any other network
    keeps_bottleneck: bool = False  # whether the classifier also reads the input of a MobileNet's last block
    stages: dict[int, list[list[Block]]] = {}  # each stage's blocks, measured for each shorter side of the input

    @property
    def key(self) -> str:
        """The key of the weights in the search's store."""
        return f"{FOLDER}/{self.sha256}.safetensors"

    def own_size(self, size: tuple[int, int]) -> tuple[int, int]:
        """Return the height and width at which the network reads images of this size."""
        step = self.patch or 1  # A transformer ignores the pixels that do not fill a patch.
        return self.fixed_size or (step * max(1, round(size[0] / step)), step * max(1, round(size[1] / step)))


class Pinned(BaseModel):
    """The backbones and the input sizes of one search, which are fixed (pinned) when the search starts."""

    backbones: dict[str, Backbone]  # keyed by `label_of`
    searched: list[str]  # the labels of the backbones that the search chooses among
    sizes: dict[int, tuple[int, int]]  # the height and width for each short side, in rising order
    input_size: tuple[int, int] | None  # the spec's `data.size`; if None, each network takes images at its own size
    on_gpu: bool
    max_multiply_adds: float | None  # a network that would cost more than this per image gets a smaller input size
    decides_epochs: bool = False  # whether a training's epochs follow from its compute, since the spec gives none


def label_of(name: str) -> str:
    """Return the name that stands for a backbone in genotypes: a timm name, or the last part of a folder's path."""
    return re.sub(r"[^\w.+-]", "_", PurePath(name).name)[:200] or "backbone"
