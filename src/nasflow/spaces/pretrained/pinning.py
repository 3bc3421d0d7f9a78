"""Choosing a new search's backbones and input sizes, and fetching their weights."""

from pathlib import Path

from nasflow.data.shapes import Shape
from nasflow.errors import InputError
from nasflow.spaces.pretrained.backbones import fetch_backbone, measure_blocks
from nasflow.spaces.pretrained.genotype import MAX_SIZE, MIN_SIZE, Genotype
from nasflow.spaces.pretrained.pinned import Backbone, NoWeightsError, Pinned, label_of
from nasflow.spaces.pretrained.space import BASELINE, PretrainedSpace

# docs/pretrained.md gives the reasons for these defaults, and the licences.
CPU_BACKBONES = ["convnext_tiny.fb_in22k", "mobilenetv3_large_100.ra_in1k", "resnet18.a1_in1k"]
GPU_BACKBONES = [*CPU_BACKBONES, "vit_small_patch14_dinov2.lvd142m"]
CPU_SIZES, GPU_SIZES = [64, 96, 128, 160], [112, 168, 224]  # shorter sides of the input, in pixels
CPU_MULTIPLY_ADDS = 1.2e9  # the default limit on a network's cost per image when there is no GPU
MAX_ASPECT = 3  # more elongated images are squeezed to this aspect ratio, which bounds a batch's memory
SIDE_STEP = 8  # a resized image's longer side is rounded to a multiple of this

Files = dict[str, Path]  # the local files of weights to be stored, by their key in the store


def pinned_space(
    space: PretrainedSpace, genotype: str | None, image: Shape, given_size: tuple[int, int] | None, on_gpu: bool
) -> tuple[PretrainedSpace, Files, list[str]]:
    """Fix the space's backbones and input sizes, and return the space with its weight files and any warnings.

    `image` is the shape of a typical image of the data. If a genotype is given, only its backbone and size are used.
    """
    if image.channels not in (1, 3):
        raise InputError(f"pretrained networks read 1 or 3 channels, but the images have {image.channels}")
    names = space.backbones or (GPU_BACKBONES if on_gpu else CPU_BACKBONES)
    given_side = given_size and [min(MAX_SIZE, max(MIN_SIZE, min(given_size)))]
    sides = space.sizes or given_side or (GPU_SIZES if on_gpu else CPU_SIZES)
    if genotype:
        label, side, _ = Genotype.parse(genotype)
        names, sides = [next((name for name in names if label_of(name) == label), label)], [side]
    sizes = {side: _with_short_side(side, given_size or image[1:]) for side in sorted(sides)}
    pins = Pinned(
        backbones={},
        searched=[],
        sizes=sizes,
        input_size=given_size,
        on_gpu=on_gpu,
        max_multiply_adds=None if on_gpu or space.sizes else CPU_MULTIPLY_ADDS,
    )
    files: Files = {}
    failures = []
    for name in names:
        try:
            files |= _add_backbone(pins, name)
            pins.searched.append(label_of(name))
        except NoWeightsError as error:
            failures.append(error)
    if not pins.searched:
        raise NoWeightsError(f"{failures[0]}; with no network, give a folder of weights in space.backbones")
    warnings = [f"going on without a backbone: {failure}" for failure in failures]
    return space.model_copy(update={"pinned": pins}), files, warnings


def with_baseline(space: PretrainedSpace) -> tuple[PretrainedSpace, Files]:
    """Add the baseline's backbone to a pinned space that lacks it."""
    if BASELINE in space.pins.backbones:
        return space, {}
    pins = space.pins.model_copy(deep=True)
    return space.model_copy(update={"pinned": pins}), _add_backbone(pins, BASELINE)


def fetch_again(backbones: list[Backbone], stored_keys: list[str]) -> Files:
    """Fetch the weights that the store has lost, and check that they are the pinned weights."""
    files = {}
    for pinned in backbones:
        if pinned.key not in stored_keys:
            fetched, files[pinned.key] = fetch_backbone(pinned.name)
            if fetched.sha256 != pinned.sha256:
                raise InputError(f"the store has lost {pinned.key}, and {pinned.name} now has other weights")
    return files


def _add_backbone(pins: Pinned, name: str) -> Files:
    backbone, path = fetch_backbone(name)
    backbone.stages = measure_blocks(backbone, pins.sizes)
    pins.backbones[label_of(name)] = backbone
    return {backbone.key: path}


def _with_short_side(side: int, size: tuple[int, ...]) -> tuple[int, int]:
    """Scale a height and width so that the shorter is `side`, keeping the aspect ratio to within a few pixels."""
    height, width = size
    if side != min(size):
        long_side = max(side, SIDE_STEP * round(side * min(MAX_ASPECT, max(size) / min(size)) / SIDE_STEP))
        height, width = (side, side) if height == width else (side, long_side) if height < width else (long_side, side)
    return height, width
