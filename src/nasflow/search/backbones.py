"""Choosing the pretrained weights that a search stores."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from nasflow.data.shapes import Shape
from nasflow.spaces.pretrained import pinned
from nasflow.spaces.pretrained.space import BASELINE, PretrainedSpace
from nasflow.spec.model import Spec

if TYPE_CHECKING:
    from nasflow.search.origin.earlier import EarlierModel

log = logging.getLogger(__name__)


def needed_backbones(spec: Spec) -> list[pinned.Backbone]:
    """Return the backbones whose weights the trials read. An earlier model brings its own, but a baseline does not."""
    assert isinstance(spec.space, PretrainedSpace)
    backbones = spec.space.pins.backbones
    return [backbones[label] for label in backbones if not spec.start_from or (spec.baseline and label == BASELINE)]


def with_pinned_space(
    spec: Spec, genotype: str | None, image: Shape, on_gpu: bool | None, earlier: "EarlierModel | None" = None
) -> tuple[Spec, dict[str, Path], list[str]]:
    """Fix the pretrained space's weights and sizes, and return the new spec, the weight files and any warnings."""
    import torch

    from nasflow.spaces.pretrained.pinning import pinned_space

    assert isinstance(spec.space, PretrainedSpace)
    on_gpu = torch.cuda.is_available() if on_gpu is None else on_gpu
    if earlier:
        from nasflow.search.origin.takeover import earlier_pins

        space = spec.space.model_copy(update={"pinned": earlier_pins(earlier, on_gpu)})
        return spec.model_copy(update={"space": space}), {}, []
    space, files, warnings = pinned_space(spec.space, genotype, image, spec.data.size, on_gpu)
    return spec.model_copy(update={"space": space}), files, warnings


def with_baseline_weights(spec: Spec) -> tuple[Spec, dict[str, Path]]:
    """Add the baseline's weights to a pretrained space, or turn the baseline off if they are unavailable."""
    if not (spec.baseline and isinstance(spec.space, PretrainedSpace)):
        return spec, {}
    from nasflow.spaces.pretrained.pinning import with_baseline

    try:
        space, files = with_baseline(spec.space)
    except pinned.NoWeightsError as error:
        log.warning("warning: going on without the baseline: %s", error)
        return spec.model_copy(update={"baseline": False}), {}
    return spec.model_copy(update={"space": space}), files
