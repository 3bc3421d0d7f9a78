"""Choosing the pretrained weights that a search stores."""

from pathlib import Path
from typing import TYPE_CHECKING

from nasflow.data.shapes import Shape
from nasflow.spaces.pretrained import pinned
from nasflow.spaces.pretrained.space import PretrainedSpace
from nasflow.spec.model import Spec

if TYPE_CHECKING:
    from nasflow.search.origin.earlier import EarlierModel

LENGTH_KEYS = {"epochs", "decay_epoch", "decay_every"}  # Each of these training keys needs a known number of epochs.


def needed_backbones(spec: Spec) -> list[pinned.Backbone]:
    """Return the backbones whose weights the trials read. An earlier model brings its own, but a baseline does not."""
    assert isinstance(spec.space, PretrainedSpace)
    return [*spec.space.pins.backbones.values()] if spec.baseline or not spec.start_from else []


def with_pinned_space(
    spec: Spec, genotype: str | None, image: Shape, on_gpu: bool | None, earlier: "EarlierModel | None" = None
) -> tuple[Spec, dict[str, Path], list[str]]:
    """Fix the pretrained space's weights and sizes, and return the new spec, the weight files and any warnings."""
    import torch

    from nasflow.spaces.pretrained.pinning import Wishes, pinned_space

    assert isinstance(spec.space, PretrainedSpace)
    on_gpu = torch.cuda.is_available() if on_gpu is None else on_gpu
    if earlier:
        from nasflow.search.origin.takeover import earlier_pins

        space = spec.space.model_copy(update={"pinned": earlier_pins(earlier, on_gpu)})
        return spec.model_copy(update={"space": space}), {}, []
    wishes = Wishes(
        spec.data.size,
        on_gpu,
        has_costs=bool(spec.objective or spec.limits.model_dump(exclude_none=True)),
        # The final training's epochs may be given alone, and compute then still decides those of the shortlist.
        has_epochs=bool(
            LENGTH_KEYS & set().union(*(spec.training_keys | {"final": {*spec.final} - {"epochs"}}).values())
        ),
    )
    space, files, warnings = pinned_space(spec.space, genotype, image, wishes)
    return spec.model_copy(update={"space": space}), files, warnings
