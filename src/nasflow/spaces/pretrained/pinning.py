"""Choosing a new search's backbones and input sizes, and fetching their weights."""

import re
from pathlib import Path
from typing import NamedTuple

from nasflow.data.shapes import Shape
from nasflow.errors import InputError
from nasflow.spaces.pretrained.backbones import fetch_backbone, measure_blocks
from nasflow.spaces.pretrained.genotype import MAX_SIZE, MIN_SIZE, Genotype
from nasflow.spaces.pretrained.pinned import Backbone, NoWeightsError, Pinned, label_of
from nasflow.spaces.pretrained.space import PretrainedSpace

# docs/guides/pretrained.md gives the reasons for these defaults, and the licences.
CPU_BACKBONES = [
    "mobilenetv4_conv_small.e2400_r224_in1k",
    "mobilenetv3_small_100.lamb_in1k",
    "mobilenetv3_large_100.ra_in1k",
    "convnext_tiny.fb_in22k",
]
GPU_BACKBONES = [*CPU_BACKBONES, "resnet18.a1_in1k", "vit_small_patch14_dinov2.lvd142m"]
# These are the shorter sides of the input, in pixels. A network needs fine steps to fill a limit.
SIZES, SIZES_FOR_COSTS = [96, 128, 160, 224], [48, 64, 80, 96, 112, 128, 160, 192, 224]
CPU_MULTIPLY_ADDS = 2.4e9  # the default limit on a network's cost per image when there is no GPU
NON_COMMERCIAL = re.compile(r"\bnc\b|non.?commercial|research", re.IGNORECASE)
MAX_ASPECT = 3  # more elongated images are squeezed to this aspect ratio, which bounds a batch's memory
SIDE_STEP = 8  # a resized image's longer side is rounded to a multiple of this

Files = dict[str, Path]  # the local files of weights to be stored, by their key in the store
NO_WEIGHTS_CURES = (
    "check the network or HF_ENDPOINT, or list other backbones or folders of weights in space.backbones, "
    "or train far weaker networks from scratch with space.kind=genetic"
)


class Wishes(NamedTuple):
    """What the rest of the spec and the workers' device mean for the space."""

    input_size: tuple[int, int] | None  # the spec's `data.size`
    on_gpu: bool
    has_costs: bool  # whether there are `limits` or `objectives`
    has_epochs: bool  # whether the spec says how long to train


def pinned_space(
    space: PretrainedSpace, genotype: str | None, image: Shape, wishes: Wishes
) -> tuple[PretrainedSpace, Files, list[str]]:
    """Fix the space's backbones and input sizes, and return the space with its weight files and any warnings.

    `image` is the shape of a typical image of the data. A given genotype fixes the backbone and the size.
    """
    if image.channels not in (1, 3):
        raise InputError(f"pretrained networks read 1 or 3 channels, but the images have {image.channels}")
    names = backbone_names(space, genotype, wishes.on_gpu)
    given_side = wishes.input_size and [min(MAX_SIZE, max(MIN_SIZE, min(wishes.input_size)))]
    sides = space.sizes or given_side or (SIZES_FOR_COSTS if wishes.has_costs else SIZES)
    if genotype:
        sides = [Genotype.parse(genotype).size]
    pins = Pinned(
        backbones={},
        searched=[*map(label_of, names)],
        sizes={side: _with_short_side(side, wishes.input_size or image[1:]) for side in sorted(sides)},
        input_size=wishes.input_size,
        on_gpu=wishes.on_gpu,
        max_multiply_adds=None if wishes.on_gpu or space.sizes else CPU_MULTIPLY_ADDS,
        decides_epochs=not wishes.has_epochs,
    )
    files: Files = {}
    for name in names:
        try:
            backbone, path = fetch_backbone(name)
        except NoWeightsError as error:
            raise NoWeightsError(f"{error}; {NO_WEIGHTS_CURES}") from error
        pins.backbones[label_of(name)], files[backbone.key] = backbone, path
        backbone.stages = measure_blocks(backbone, pins.sizes)
    warnings = [
        f"the weights of {each.name} have the licence {each.licence}, which may forbid commercial use of this model"
        for each in pins.backbones.values()
        if NON_COMMERCIAL.search(each.licence or "")
    ]
    return space.model_copy(update={"pinned": pins}), files, warnings


def backbone_names(space: PretrainedSpace, genotype: str | None, on_gpu: bool) -> list[str]:
    """Return the timm names or folders of a search's backbones. A given genotype has only its own."""
    names = space.backbones or (GPU_BACKBONES if on_gpu else CPU_BACKBONES)
    if not genotype:
        return names
    label = Genotype.parse(genotype).backbone
    return [next((name for name in names if label_of(name) == label), label)]


def fetch_again(backbones: list[Backbone], stored_keys: list[str]) -> Files:
    """Fetch the weights that the store has lost, and check that they are the pinned weights."""
    files = {}
    for pinned in backbones:
        if pinned.key not in stored_keys:
            fetched, files[pinned.key] = fetch_backbone(pinned.name)
            if fetched.sha256 != pinned.sha256:
                raise InputError(f"the store has lost {pinned.key}, and {pinned.name} now has other weights")
    return files


def _with_short_side(side: int, size: tuple[int, ...]) -> tuple[int, int]:
    """Scale a height and width so that the shorter is `side`, keeping the aspect ratio to within a few pixels."""
    height, width = size
    if side != min(size):
        long_side = max(side, SIDE_STEP * round(side * min(MAX_ASPECT, max(size) / min(size)) / SIDE_STEP))
        height, width = (side, side) if height == width else (side, long_side) if height < width else (long_side, side)
    return height, width
