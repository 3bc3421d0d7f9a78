"""Preparing a search of the pretrained space: fixing its backbones and sizes, and gathering their weights."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from nasflow.data.shapes import Shape
from nasflow.errors import InputError
from nasflow.search.manifest import Plan
from nasflow.search.setup.preparation import Files, Folders, Preparation, Prepared
from nasflow.spaces.pretrained.genotype import Genotype
from nasflow.spaces.pretrained.pinned import FOLDER, Backbone, Pinned
from nasflow.spaces.pretrained.space import PretrainedSpace
from nasflow.spec.model import Spec
from nasflow.store.base import Store

if TYPE_CHECKING:
    from nasflow.search.setup.origin.earlier import EarlierModel

LENGTH_KEYS = {"epochs", "decay_epoch", "decay_every"}  # Each of these training keys needs a known number of epochs.
# A search has this many children by default on a CPU with no limit, where whole backbones seldom lose.
CPU_PROBES = 6


class PretrainedPreparation(Preparation):
    """Pins the space. It loads torch and timm only when it must, so that a finished search reopens quickly."""

    def local_folders(self, spec: Spec, genotype: str | None, on_gpu: bool) -> Folders:
        from nasflow.spaces.pretrained.backbones import backbone_files
        from nasflow.spaces.pretrained.pinning import backbone_names

        assert isinstance(spec.space, PretrainedSpace)
        folders: dict[str, dict[str, Path]] = {}
        for name in backbone_names(spec.space, genotype, on_gpu):
            with suppress(InputError):  # The Job may reach the Hub itself, or need no backbone. Otherwise it says why.
                folders |= backbone_files(name)
        return folders

    def for_images(
        self, spec: Spec, genotype: str | None, image: Shape, on_gpu: bool | None, earlier: "EarlierModel | None"
    ) -> Prepared:
        import torch

        from nasflow.spaces.pretrained.pinning import Wishes, fetch_again, pinned_space

        space = spec.space
        assert isinstance(space, PretrainedSpace)
        on_gpu = torch.cuda.is_available() if on_gpu is None else on_gpu
        if earlier:
            space, warnings = space.model_copy(update={"pinned": _earlier_pins(earlier, on_gpu)}), list[str]()
            files = fetch_again(_needed_backbones(spec, space), [])
        else:
            # The final training's epochs may be given alone, and compute then still decides those of the shortlist.
            given = set().union(*(spec.training_keys | {"final": {*spec.final} - {"epochs"}}).values())
            wishes = Wishes(spec.data.size, on_gpu, _has_costs(spec), has_epochs=bool(LENGTH_KEYS & given))
            space, files, warnings = pinned_space(space, genotype, image, wishes)
        return Prepared(_with_default_budget(spec, on_gpu).model_copy(update={"space": space}), files, {}, warnings)

    def resumed(self, stored: Plan, spec: Spec, on_gpu: bool | None) -> Prepared:
        space = stored.spec.space
        return Prepared(_with_default_budget(spec, space.pins.on_gpu) if isinstance(space, PretrainedSpace) else spec)

    def missing_files(self, spec: Spec, store: Store) -> Files:
        from nasflow.spaces.pretrained.pinning import fetch_again

        assert isinstance(spec.space, PretrainedSpace)
        return fetch_again(_needed_backbones(spec, spec.space), store.keys(FOLDER))


def _needed_backbones(spec: Spec, space: PretrainedSpace) -> list[Backbone]:
    """Return the backbones whose weights the trials read. With `--from`, only a baseline or a teacher does."""
    is_taught = any("feature_distillation" in keys for keys in spec.training_keys.values())
    return [*space.pins.backbones.values()] if spec.baseline or is_taught or not spec.start_from else []


def _has_costs(spec: Spec) -> bool:
    return bool(spec.objective or spec.limits.model_dump(exclude_none=True))


def _with_default_budget(spec: Spec, on_gpu: bool) -> Spec:
    """Lower the default number of children on a CPU. Under a limit they are cheap, and a front needs more of them."""
    if on_gpu or _has_costs(spec) or spec.budget.model_fields_set & {"children", "hours"}:
        return spec
    return spec.model_copy(update={"budget": spec.budget.model_copy(update={"children": CPU_PROBES})})


def _earlier_pins(earlier: "EarlierModel", on_gpu: bool) -> Pinned:
    """Pin the earlier model's backbone as it was built then. Its pretrained weights are not needed."""
    from nasflow.spaces.pretrained.backbones import measure_blocks

    label, side, _ = Genotype.parse(earlier.card.genotype)
    try:
        record: dict[str, Any] = {**earlier.card.provenance["weights"]}
        backbone = Backbone(name=record["backbone"], **record, **record["build"])
        pins = Pinned(
            backbones={label: backbone},
            searched=[label],
            sizes={side: record["build"]["size"]},
            input_size=earlier.card.preprocessing.shape[1:],
            on_gpu=on_gpu,
            max_multiply_adds=None,
        )
        backbone.stages = measure_blocks(backbone, pins.sizes)
    except (KeyError, TypeError, ValidationError):
        raise InputError(f"{earlier.name} does not say how its backbone is built; export it again") from None
    return pins
