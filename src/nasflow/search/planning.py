"""Planning a new search: reading its data, choosing its space, and gathering what the store must hold."""

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from nasflow.data.detect import Source
from nasflow.data.images import Split
from nasflow.data.photos import Photos
from nasflow.data.settings import NO_DATA
from nasflow.data.shapes import Dimensions
from nasflow.data.sources import opened_source, usual_shape
from nasflow.data.split_files import Examples, missing_splits
from nasflow.errors import InputError
from nasflow.records.checksums import is_damaged
from nasflow.records.migrations import FORMAT
from nasflow.records.storage import read_intact_record
from nasflow.search import user_checks
from nasflow.search.backbones import needed_backbones, with_pinned_space
from nasflow.search.code import Code, import_model, import_own_model, read_code
from nasflow.search.costs import check_latency_here, limited_space
from nasflow.search.data_changes import KEY as FILE_LIST
from nasflow.search.data_changes import FileList, file_list, with_recorded_splits
from nasflow.search.manifest import START_WEIGHTS, Manifest
from nasflow.search.origin.carried_keys import continued, origin_of, without_dropped_classes
from nasflow.search.settle import names_a_search, settled
from nasflow.search.teacher import teachers_photos, with_teacher
from nasflow.spaces.base import SearchSpace
from nasflow.spaces.custom.space import CustomSpace
from nasflow.spaces.pretrained import pinned
from nasflow.spaces.pretrained.space import PretrainedSpace
from nasflow.spec.model import FRONT, Spec
from nasflow.store.base import Store
from nasflow.tasks import prepare_source, task_and_dimensions, task_of
from nasflow.tasks.images.mistake_costs import MistakeCosts
from nasflow.tasks.images.task import ImageTask
from nasflow.tasks.no_data import NoData

if TYPE_CHECKING:
    from nasflow.search.origin.earlier import EarlierModel

log = logging.getLogger(__name__)
# By default, images with a side shorter than this many pixels get a network that is trained from scratch.
MIN_PHOTO_SIDE = 48
# The pretrained space has this many children by default on a CPU with no limit, where whole backbones seldom lose.
CPU_PROBES = 6


class Contents(NamedTuple):
    """A search's manifest, with the splits and the files that are to be stored beside it."""

    manifest: Manifest
    splits: Mapping[Split, Examples]
    files: Mapping[str, Path] = {}  # This maps each store key to the local file to upload.
    teacher: bytes | None = None  # This is the teacher's ONNX file.
    code: bytes | None = None  # This is the archive of the user's code.
    file_list: FileList | None = None
    start: bytes | None = None  # These are the weights that the trials start from.


def plan_search(spec: Spec, genotype: str | None, on_gpu: bool | None = None) -> Contents:
    """Read the data, and return the contents of a new search without storing them.

    `on_gpu` says whether the workers have GPUs. It is None if the search will run on this machine.
    """
    earlier = None
    if spec.start_from:
        from nasflow.search.origin.earlier import read_earlier

        earlier = read_earlier(spec.start_from)
        earlier = earlier._replace(origin=(origin := origin_of(earlier, spec)))
        spec = continued(spec, genotype, origin)
    early_spec, spelled = settled(spec, genotype, None)  # This reports a typo before any download starts.
    if names_a_search(given := genotype or spec.genotype or ""):
        log.warning("warning: only the genotype is taken from %s; --from keeps its size, recipe and weights too", given)
    user_checks.warn_of_doubtful_ranges(early_spec)
    if isinstance(early_spec.space, CustomSpace):
        return _plan_custom(spec, genotype, on_gpu, earlier)
    with _opened_source(spec, earlier) as source:
        is_default = "space" not in early_spec.model_fields_set and spelled is None
        default_space = "pretrained" if is_default and _suits_pretrained(spec, source) else None
        return _build_contents(*settled(spec, genotype, task_of(source), default_space), source, on_gpu, earlier)


def plan_description(spec: Spec, genotype: str) -> tuple[Spec, str, Dimensions]:
    """Return the spec with its space ready to build the genotype, the genotype in full, and the data's dimensions."""
    if spec.space.is_command:
        raise InputError("there is no network to describe, since the spec's command builds its own")
    task, dimensions = task_and_dimensions(spec.data)
    spec, spelled = settled(spec, genotype, task)
    assert spelled
    if isinstance(spec.space, PretrainedSpace):
        assert dimensions.image
        spec, _, _ = with_pinned_space(spec, spelled, dimensions.image, False)
    if isinstance(spec.space, CustomSpace):
        import_own_model(spec.space, read_code(spec.space))
        user_checks.check_model(spec.space, spelled, dimensions)
    return spec, spelled, dimensions


def missing_contents(store: Store, manifest: Manifest, spec: Spec) -> Contents:
    """Gather what a resumed search needs and its store lacks. `spec` says where the data is now."""
    space, files = manifest.spec.space, dict[str, Path]()
    splits: Mapping[Split, Examples] = {}
    if isinstance(space, PretrainedSpace):
        from nasflow.spaces.pretrained.pinning import fetch_again

        files = fetch_again(needed_backbones(manifest.spec), store.keys(pinned.FOLDER))
    if missing := [] if spec.data.source == NO_DATA else missing_splits(store, space.test_sizes):
        image = manifest.task.dimensions.image
        size = image[1:] if image and space.test_sizes else spec.data.size
        held_out = {} if image else {"validation": manifest.task.counts["validation"]}
        lost = InputError(
            f"{store.location} lacks its {missing[0]} split, and any record of it; restore it from a backup"
        )
        if isinstance(manifest.task, ImageTask) and not manifest.task.has_stable_splits:
            raise lost
        with opened_source(settings := spec.data.model_copy(update={"size": size, **held_out})) as source:
            listed = read_intact_record(store, FILE_LIST, FileList)
            if isinstance(source, Photos) and listed and listed.splits:
                source = with_recorded_splits(source, listed)
            elif isinstance(source, Photos) and (manifest.origin or manifest.teacher):
                raise lost
            task, splits = prepare_source(source, settings, space.test_sizes)
        scales = {getattr(each, "intensity", None) is None for each in (task, manifest.task)}
        if task.counts != manifest.task.counts or len(scales) > 1:
            raise InputError(f"{store.location} lacks its {missing[0]} split, which {settings.source} no longer gives")
    teacher, stored, listed = None, manifest.teacher, None
    if not stored or stored.name != manifest.spec.teacher or not store.keys(stored.key.partition("/")[0]):
        name = manifest.spec.teacher
        photos, known = teachers_photos(name), read_intact_record(store, FILE_LIST, FileList)
        is_kept_apart = bool(photos and known and known.splits)
        if photos and known and known.splits and not (stored and stored.name == name):
            listed = _with_inherited(known, photos, name)
        manifest, teacher = with_teacher(manifest, is_kept_apart)
    start = None
    if manifest.origin and not ((stored_start := store.get(START_WEIGHTS)) and not is_damaged(stored_start)):
        from nasflow.search.origin.earlier import read_earlier
        from nasflow.search.origin.start_weights import start_weights

        import_model(manifest, store)
        start = start_weights(read_earlier(manifest.origin.name), manifest)
    return Contents(
        manifest, {split: splits[split] for split in missing}, files, teacher, file_list=listed, start=start
    )


def given_keys(spec: Spec) -> dict[str, Any]:
    """Return the keys of the spec that the user wrote, without the defaults."""
    return spec.model_dump(mode="json", exclude_unset=True)


def with_default_budget(spec: Spec, space: SearchSpace) -> Spec:
    """Lower the default number of children if `space` is a pretrained space whose workers have no GPU."""
    has_budget = spec.budget.model_fields_set & {"children", "hours"}
    # Under a limit the children are cheap, and a front needs more children than one winner does.
    has_costs = spec.objective or spec.limits.model_dump(exclude_none=True)
    if has_budget or has_costs or not isinstance(space, PretrainedSpace) or space.pins.on_gpu:
        return spec
    return spec.model_copy(update={"budget": spec.budget.model_copy(update={"children": CPU_PROBES})})


def with_code(spec: Spec, runs_here: bool, earlier: Collection[str] | None = None) -> tuple[Spec, Code]:
    """Read the user's code, and return it with a spec that names the code's folder in full."""
    assert isinstance(spec.space, CustomSpace)
    code = read_code(spec.space, earlier)
    if spec.space.command:
        user_checks.check_command_files(spec.space, code, runs_here)
    return spec.model_copy(update={"space": spec.space.model_copy(update={"folder": str(code.folder)})}), code


@contextmanager
def _opened_source(spec: Spec, earlier: "EarlierModel | None") -> Iterator[Source]:
    """Open the spec's data, so that no photo which an earlier model or a teacher was trained on is held out."""
    inherited = {*(teachers_photos(spec.teacher) or ()), *((earlier and earlier.trained_on) or ())}
    with opened_source(spec.data) as source:
        if isinstance(source, Photos):
            source.inherited = inherited
        yield source


def _with_inherited(listed: FileList, photos: set[str], teacher: str | None) -> FileList:
    """Record the photos of a teacher that is named after the splits were made, unless some of them are held out."""
    if seen := photos & {*listed.in_order("validation"), *listed.in_order("test")}:
        raise InputError(
            f"the teacher {teacher} was trained on {len(seen):,} photos that this search holds out; "
            "start another search with --set name=NEW, which keeps those photos out of its held-out splits"
        )
    return listed.model_copy(update={"inherited": sorted({*listed.inherited, *photos})})


def _plan_custom(spec: Spec, genotype: str | None, on_gpu: bool | None, earlier: "EarlierModel | None") -> Contents:
    spec, genotype = settled(spec, genotype, None if spec.space.is_command else ImageTask)
    if spec.space.is_command:
        user_checks.check_command_keys(spec)
    spec, code = with_code(spec, runs_here=on_gpu is None)
    assert isinstance(spec.space, CustomSpace)
    if spec.space.model:
        import_own_model(spec.space, code)
    if spec.data.source == NO_DATA:
        _warn_of_ineffective_keys(spec, genotype)
        manifest = Manifest(
            format=FORMAT, spec=spec.with_defaults(), given=given_keys(spec), genotype=genotype, task=NoData()
        )
        contents = Contents(manifest, {})
    else:
        with _opened_source(spec, earlier) as source:
            if spec.space.model and task_of(source) is not ImageTask:
                raise InputError(f"{spec.data.source} holds text, but space.model classifies images; use space.command")
            contents = _build_contents(spec, genotype, source, on_gpu, earlier)
    return contents._replace(manifest=contents.manifest.model_copy(update={"code": code.digests}), code=code.archive)


def _suits_pretrained(spec: Spec, source: Source) -> bool:
    """Check whether the data allows the pretrained space to be the default."""
    if task_of(source) is not ImageTask:
        return False
    image = usual_shape(source, spec.data)
    return image.channels in (1, 3) and min(spec.data.size or image[1:]) >= MIN_PHOTO_SIDE


def _build_contents(
    spec: Spec, genotype: str | None, source: Source, on_gpu: bool | None, earlier: "EarlierModel | None" = None
) -> Contents:
    given, settings, files, warnings = given_keys(spec), spec.data, dict[str, Path](), list[str]()
    if isinstance(spec.space, PretrainedSpace):
        from nasflow.spaces.pretrained.pinning import fetch_again

        image = usual_shape(source, settings)
        spec, files, warnings = with_pinned_space(spec, genotype, image, on_gpu, earlier)
        spec = with_default_budget(spec, spec.space)
        files |= fetch_again(needed_backbones(spec), [*files])
        # Images are never stored above their original size, since training can enlarge them on the device.
        largest = max(spec.space.test_sizes, default=settings.size)
        if largest and not settings.size:
            settings = settings.model_copy(update={"size": min(largest, image[1:], key=lambda size: size[0] * size[1])})
    task, splits = prepare_source(source, settings, spec.space.test_sizes)
    task.warnings += warnings + task.imbalance_warnings() * spec.ignores_imbalance
    spec = without_dropped_classes(spec, earlier.card.classes, task.labels) if earlier else spec
    if spec.weighs_mistakes and isinstance(task, ImageTask):
        task.costs = MistakeCosts.named(spec.class_weights, spec.confusion_costs, task.classes)
    if isinstance(spec.space, CustomSpace) and spec.space.model:
        user_checks.check_model(spec.space, genotype, task.dimensions)
    spec.space.check(genotype or spec.space.decode([0] * len(spec.space.decisions(0))), task.dimensions)
    manifest = Manifest(format=FORMAT, spec=spec.with_defaults(), given=given, genotype=genotype, task=task)
    limited_space(manifest).check(genotype)
    if spec.is_timed and on_gpu is None and not spec.latency.agent:
        check_latency_here(manifest)
    _warn_of_ineffective_keys(spec, genotype)
    listed, start = file_list(source), None
    manifest, teacher = with_teacher(manifest, bool(listed and teachers_photos(spec.teacher)))
    if earlier:
        from nasflow.search.origin.start_weights import start_weights
        from nasflow.search.origin.takeover import taken_over

        start, manifest = start_weights(earlier, manifest), taken_over(manifest, earlier, listed)
    return Contents(manifest, splits, files, teacher, file_list=listed, start=start)


def _training_keys(spec: Spec) -> set[str]:
    return set().union(*spec.training_keys.values())


def _warn_of_ineffective_keys(spec: Spec, genotype: str | None) -> None:
    if "decay" in (used := _training_keys(spec)) and not used & {"decay_epoch", "decay_every"}:
        log.warning("warning: `decay` has no effect unless `decay_epoch` or `decay_every` says when the rate falls")
    if "winners" in spec.model_fields_set and not spec.objective:
        log.warning("warning: `winners` has no effect unless `objectives` lists a cost")
    if genotype and spec.teacher == FRONT:
        log.warning("warning: `final.teacher: front` has no effect on a single genotype; give a search or an export")
    if spec.budget.per_process > spec.budget.parallel:
        log.warning("warning: `budget.per_process` is above `budget.parallel`, which limits the children at a time")
    for key in ("early_stopping", "retrain"):
        if getattr(spec, key) and spec.space.shortlisted:
            log.warning("warning: `%s` has no effect in this space, where the shortlist does its job", key)
