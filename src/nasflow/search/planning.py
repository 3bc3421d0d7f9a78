"""Planning a new search: reading its data, choosing its space, and gathering what the store must hold."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from nasflow.data.detect import Source
from nasflow.data.images import Split
from nasflow.data.shapes import Dimensions, Shape
from nasflow.data.sources import opened_source, usual_shape
from nasflow.data.split_files import Examples, missing_splits
from nasflow.records.migrations import FORMAT
from nasflow.search.costs import check_latency_here, limited_space
from nasflow.search.manifest import Manifest
from nasflow.search.settle import settled
from nasflow.search.teacher import with_teacher
from nasflow.spaces.base import SearchSpace
from nasflow.spaces.limited import TooLargeError
from nasflow.spaces.pretrained import pinned
from nasflow.spaces.pretrained.space import PretrainedSpace
from nasflow.spec.model import FRONT, Spec
from nasflow.store.base import Store
from nasflow.tasks import prepare_source, task_and_dimensions, task_of
from nasflow.tasks.images.task import ImageTask

log = logging.getLogger(__name__)
# By default, images with a side shorter than this many pixels get a network that is trained from scratch.
MIN_PHOTO_SIDE = 48
# This is the default number of children for the pretrained space on a CPU. Probing the usual 24 would cost as much as
# fine-tuning a ResNet-18.
CPU_PROBES = 12


class Contents(NamedTuple):
    """A search's manifest, with the splits and the files that are to be stored beside it."""

    manifest: Manifest
    splits: Mapping[Split, Examples]
    files: Mapping[str, Path] = {}  # This maps each store key to the local file to upload.
    teacher: bytes | None = None  # This is the teacher's ONNX file.


def plan_search(spec: Spec, genotype: str | None, on_gpu: bool | None = None) -> Contents:
    """Read the data, and return the contents of a new search without storing them.

    `on_gpu` says whether the workers have GPUs. It is None if the search will run on this machine.
    """
    early_spec, spelled = settled(spec, genotype, None)  # This reports a typo before any download starts.
    with opened_source(spec.data.source, spec.data.unit) as source:
        warnings = []
        if "space" not in early_spec.model_fields_set and spelled is None and _suits_pretrained(spec, source):
            try:
                return _build_contents(*settled(spec, None, ImageTask, "pretrained"), source, on_gpu)
            except (pinned.NoWeightsError, TooLargeError) as error:
                cause = str(error).partition(";")[0]
                warnings.append(f"using the genetic space, whose models are far weaker than pretrained ones: {cause}")
        contents = _build_contents(*settled(spec, genotype, task_of(source)), source, on_gpu)
    contents.manifest.task.warnings += warnings
    return contents


def plan_description(spec: Spec, genotype: str) -> tuple[Spec, str, Dimensions]:
    """Return the spec with its space ready to build the genotype, the genotype in full, and the data's dimensions."""
    task, dimensions = task_and_dimensions(spec.data)
    spec, spelled = settled(spec, genotype, task)
    assert spelled
    if isinstance(spec.space, PretrainedSpace):
        assert dimensions.image
        spec, _, _ = _with_pinned_space(spec, spelled, dimensions.image, False)
    return spec, spelled, dimensions


def missing_contents(store: Store, manifest: Manifest, spec: Spec) -> Contents:
    """Gather what a resumed search needs and its store lacks. `spec` says where the data is now."""
    space, files = manifest.spec.space, dict[str, Path]()
    splits: Mapping[Split, Examples] = {}
    if isinstance(space, PretrainedSpace):
        from nasflow.spaces.pretrained.pinning import fetch_again

        resumed, baseline_files = _with_baseline(manifest.spec)
        files = fetch_again(space, store.keys(pinned.FOLDER)) | baseline_files
        manifest = manifest.model_copy(update={"spec": resumed})
    if missing := missing_splits(store, space.test_sizes):
        image = manifest.task.dimensions.image
        size = image[1:] if image and space.test_sizes else spec.data.size
        settings = spec.data.model_copy(update={"validation": manifest.task.counts["validation"], "size": size})
        with opened_source(settings.source, settings.unit) as source:
            _, splits = prepare_source(source, settings, space.test_sizes)
    teacher, stored = None, manifest.teacher
    if not stored or stored.name != manifest.spec.teacher or not store.keys(stored.key.partition("/")[0]):
        manifest, teacher = with_teacher(manifest)
    return Contents(manifest, {split: splits[split] for split in missing}, files, teacher)


def given_keys(spec: Spec) -> dict[str, Any]:
    """Return the keys of the spec that the user wrote, without the defaults."""
    return spec.model_dump(mode="json", exclude_unset=True)


def with_default_budget(spec: Spec, space: SearchSpace) -> Spec:
    """Lower the default number of children if `space` is a pretrained space whose workers have no GPU."""
    has_budget = spec.budget.model_fields_set & {"children", "hours"}
    # Under a latency limit the children are cheap, and a front needs more children than one winner does.
    if has_budget or spec.is_timed or spec.objective or not isinstance(space, PretrainedSpace) or space.pins.on_gpu:
        return spec
    return spec.model_copy(update={"budget": spec.budget.model_copy(update={"children": CPU_PROBES})})


def _suits_pretrained(spec: Spec, source: Source) -> bool:
    """Check whether the data and the training settings allow the pretrained space to be the default."""
    if task_of(source) is not ImageTask or _training_keys(spec) & PretrainedSpace.unused_keys:
        return False
    image = usual_shape(source)
    return image.channels in (1, 3) and min(spec.data.size or image[1:]) >= MIN_PHOTO_SIDE


def _build_contents(spec: Spec, genotype: str | None, source: Source, on_gpu: bool | None) -> Contents:
    given, settings, files, warnings = given_keys(spec), spec.data, dict[str, Path](), list[str]()
    if isinstance(spec.space, PretrainedSpace):
        image = usual_shape(source)
        spec, files, warnings = _with_pinned_space(spec, genotype, image, on_gpu)
        spec, baseline_files = _with_baseline(with_default_budget(spec, spec.space))
        files |= baseline_files
        # Images are never stored above their original size, since training can enlarge them on the device.
        largest = max(spec.space.test_sizes, default=settings.size)
        if largest and not settings.size:
            settings = settings.model_copy(update={"size": min(largest, image[1:], key=lambda size: size[0] * size[1])})
    task, splits = prepare_source(source, settings, spec.space.test_sizes)
    task.warnings += warnings
    spec.space.check(genotype or spec.space.decode([0] * len(spec.space.decisions(0))), task.dimensions)
    manifest = Manifest(format=FORMAT, spec=spec.with_defaults(), given=given, genotype=genotype, task=task)
    limited_space(manifest).check(genotype)
    if spec.is_timed and on_gpu is None and not spec.latency.agent:
        check_latency_here(manifest)
    _warn_of_ineffective_keys(spec, genotype)
    manifest, teacher = with_teacher(manifest)
    return Contents(manifest, splits, files, teacher)


def _with_pinned_space(
    spec: Spec, genotype: str | None, image: Shape, on_gpu: bool | None
) -> tuple[Spec, dict[str, Path], list[str]]:
    """Fix the pretrained space's weights and sizes, and return the new spec, the weight files and any warnings."""
    import torch

    from nasflow.spaces.pretrained.pinning import pinned_space

    assert isinstance(spec.space, PretrainedSpace)
    on_gpu = torch.cuda.is_available() if on_gpu is None else on_gpu
    space, files, warnings = pinned_space(spec.space, genotype, image, spec.data.size, on_gpu)
    return spec.model_copy(update={"space": space}), files, warnings


def _with_baseline(spec: Spec) -> tuple[Spec, dict[str, Path]]:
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


def _training_keys(spec: Spec) -> set[str]:
    return {*spec.training, *spec.grid, *spec.final}


def _warn_of_ineffective_keys(spec: Spec, genotype: str | None) -> None:
    if "decay" in (used := _training_keys(spec)) and not used & {"decay_epoch", "decay_every"}:
        log.warning("warning: `decay` has no effect unless `decay_epoch` or `decay_every` says when the rate falls")
    if "winners" in spec.model_fields_set and not spec.objective:
        log.warning("warning: `winners` has no effect unless `objectives` lists a cost")
    if genotype and spec.teacher == FRONT:
        log.warning("warning: `final.teacher: front` has no effect on a single genotype; give a search or an export")
    for key in ("early_stopping", "retrain"):
        if getattr(spec, key) and spec.space.shortlisted:
            log.warning("warning: `%s` has no effect in this space, where the shortlist does its job", key)
