"""Planning a new search: reading its data, choosing its space, and gathering what the store must hold."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from nasflow.data.images import Split
from nasflow.data.photos import Photos
from nasflow.data.prepared.split_files import Examples, missing_splits, stored_bytes
from nasflow.data.settings import NO_DATA, Data
from nasflow.data.shapes import Dimensions
from nasflow.data.sources.detect import Source
from nasflow.data.sources.opening import opened_source, usual_shape
from nasflow.errors import InputError
from nasflow.records.checksums import is_damaged
from nasflow.records.migrations import FORMAT
from nasflow.records.storage import read_intact_record
from nasflow.runtimes import runtime_of
from nasflow.runtimes.base import CPU
from nasflow.search.manifest import START_WEIGHTS, Manifest
from nasflow.search.selection.costs import check_latency_here, limited_space
from nasflow.search.setup.data_changes import KEY as FILE_LIST
from nasflow.search.setup.data_changes import FileList, file_list, with_recorded_splits
from nasflow.search.setup.origin.carried_keys import continued, origin_of, without_dropped_classes
from nasflow.search.setup.preparation import Prepared, preparation_of
from nasflow.search.setup.resolving import check_spec_suits_task, names_a_search, resolve_spec
from nasflow.search.setup.seen_images import kept_apart
from nasflow.search.setup.teacher import teachers_digests, with_teacher
from nasflow.search.trained.split_digests import SplitDigests, split_digests
from nasflow.spaces.base import SearchSpace
from nasflow.spec.model import FRONT, Spec
from nasflow.store.base import Store
from nasflow.tasks import StoredTask, prepare_source, task_and_dimensions, task_of
from nasflow.tasks.no_data import NoData

if TYPE_CHECKING:
    from nasflow.search.setup.origin.earlier import EarlierModel

log = logging.getLogger(__name__)
# By default, images with a side shorter than this many pixels get a network that is trained from scratch.
MIN_PHOTO_SIDE = 48


class Contents(NamedTuple):
    """A search's manifest, with the splits and the files that are to be stored beside it."""

    manifest: Manifest
    splits: Mapping[Split, Examples]
    files: Mapping[str, Path | bytes] = {}  # This maps each store key to the file to put there.
    teacher: bytes | None = None  # This is the teacher's ONNX file.
    file_list: FileList | None = None
    start: bytes | None = None  # These are the weights that the trials start from.

    @property
    def stored_bytes(self) -> int:
        """Return the room that the search takes before its first trial."""
        files = (*self.files.values(), self.teacher or b"", self.start or b"")
        sizes = (len(file) if isinstance(file, bytes) else file.stat().st_size for file in files)
        return stored_bytes(self.splits.values()) + sum(sizes)


def plan_search(spec: Spec, genotype: str | None, on_gpu: bool | None = None) -> Contents:
    """Read the data, and return the contents of a new search without storing them.

    `on_gpu` says whether the workers have GPUs. It is None if the search will run on this machine.
    """
    earlier = None
    if spec.start_from:
        from nasflow.search.setup.origin.earlier import read_earlier

        earlier = read_earlier(spec.start_from)
        earlier = earlier._replace(origin=(origin := origin_of(earlier, spec)))
        spec = continued(spec, genotype, origin)
    if names_a_search(given := genotype or spec.genotype or ""):
        log.warning("warning: only the genotype is taken from %s; --from keeps its size, recipe and weights too", given)
    spec, genotype = resolve_spec(spec, genotype, None)  # This reports a typo before any download starts.
    _refuse_doubtful_ranges(spec)
    _require_runtime(spec, is_here=on_gpu is None)
    spec, files, code, _ = preparation_of(spec).before_reading(spec, on_gpu)
    if spec.data.source == NO_DATA:
        _warn_of_ineffective_keys(spec, genotype)
        manifest = Manifest(
            format=FORMAT, spec=spec.with_defaults(), given=given_keys(spec), genotype=genotype, task=NoData()
        )
        contents = Contents(manifest, {})
    else:
        with opened_source(spec.data) as found:
            models = [each for each in (teachers_digests(spec.teacher), earlier and earlier.digests) if each]
            source = kept_apart(found, spec.data, models)
            if "space" in spec.model_fields_set:
                check_spec_suits_task(spec, task_of(source))
            else:
                default_space = "pretrained" if genotype is None and _suits_pretrained(spec, source) else None
                spec, genotype = resolve_spec(spec, genotype, task_of(source), default_space)
            contents = _build_contents(spec, genotype, source, on_gpu, earlier)
    manifest = contents.manifest.model_copy(update={"code": code})
    return contents._replace(manifest=manifest, files={**contents.files, **files})


def plan_description(spec: Spec, genotype: str) -> tuple[Spec, str, Dimensions]:
    """Return the spec with its space ready to build the genotype, the genotype in full, and the data's dimensions."""
    if spec.space.is_command:
        raise InputError("there is no network to describe, since the spec's command builds its own")
    task, dimensions = task_and_dimensions(spec.data)
    spec, spelled = resolve_spec(spec, genotype, task)
    assert spelled
    preparation = preparation_of(spec)
    spec = preparation.before_reading(spec, None).spec
    if dimensions.image:
        spec = preparation.for_images(spec, spelled, dimensions.image, False, None).spec
    preparation.check_networks(spec, spelled, dimensions)
    return spec, spelled, dimensions


def missing_contents(store: Store, manifest: Manifest, spec: Spec) -> Contents:
    """Gather what a resumed search needs and its store lacks. `spec` says where the data is now."""
    space, preparation = manifest.spec.space, preparation_of(manifest.spec)
    files = preparation.missing_files(manifest.spec, store)
    splits: Mapping[Split, Examples] = {}
    if missing := [] if spec.data.source == NO_DATA else missing_splits(store, space.test_sizes):
        image = manifest.task.dimensions.image
        size = image[1:] if image and space.test_sizes else spec.data.size
        held_out = {} if image else {"validation": manifest.task.counts["validation"]}
        lost = InputError(
            f"{store.location} lacks its {missing[0]} split, and any record of it; restore it from a backup"
        )
        if not manifest.task.can_split_again:
            raise lost
        with opened_source(settings := spec.data.model_copy(update={"size": size, **held_out})) as source:
            listed = read_intact_record(store, FILE_LIST, FileList)
            if isinstance(source, Photos) and listed and listed.splits:
                source = with_recorded_splits(source, listed)
            elif isinstance(source, Photos) and (manifest.origin or manifest.teacher):
                raise lost
            task, splits = _prepared(source, settings, space)
        scales = {getattr(each, "intensity", None) is None for each in (task, manifest.task)}
        if task.counts != manifest.task.counts or len(scales) > 1:
            raise InputError(f"{store.location} lacks its {missing[0]} split, which {settings.source} no longer gives")
    teacher, stored, listed = None, manifest.teacher, None
    if not stored or stored.name != manifest.spec.teacher or not store.keys(stored.key.partition("/")[0]):
        name = manifest.spec.teacher
        if not (stored and stored.name == name) and (digests := teachers_digests(name)):
            listed = _with_inherited(store, digests, name)
        manifest, teacher = with_teacher(manifest)
    start = None
    if manifest.origin and not ((stored_start := store.get(START_WEIGHTS)) and not is_damaged(stored_start)):
        from nasflow.search.setup.origin.earlier import read_earlier
        from nasflow.search.setup.origin.start_weights import start_weights

        preparation.import_code(manifest, store)
        start = start_weights(read_earlier(manifest.origin.name), manifest)
    return Contents(
        manifest, {split: splits[split] for split in missing}, files, teacher, file_list=listed, start=start
    )


def given_keys(spec: Spec) -> dict[str, Any]:
    """Return the keys of the spec that the user wrote, without the defaults."""
    return spec.model_dump(mode="json", exclude_unset=True)


def _with_inherited(store: Store, teacher: SplitDigests, name: str | None) -> FileList | None:
    """Record the photos of a teacher that is named after the splits were made, unless some of them are held out."""
    own = split_digests(store, listed := read_intact_record(store, FILE_LIST, FileList))
    files = teacher.trained_files if own.files else None
    if not files and own.shape != teacher.shape:
        raise InputError(
            f"the teacher {name} may have seen this search's held-out images; start another search with it"
        )
    held_out = own.files if files else own.pixels
    if seen := {*(files or teacher.pixels["train"])} & {*held_out["validation"], *held_out["test"]}:
        raise InputError(
            f"the teacher {name} was trained on {len(seen):,} photos that this search holds out; "
            "start another search with --set name=NEW, which keeps those photos out of its held-out splits"
        )
    return listed and listed.model_copy(update={"inherited": sorted({*listed.inherited, *(files or ())})})


def _require_runtime(spec: Spec, is_here: bool) -> None:
    """Refuse an unknown runtime, and one that this machine is to use but lacks. An agent has its own device."""
    runtime = runtime_of(spec.latency.model_copy(update={"provider": CPU}) if spec.latency.agent else spec.latency)
    quantises = spec.latency.precision != "float"
    if is_here and spec.is_timed and (quantises or not spec.latency.agent):
        runtime.require(quantises)


def _suits_pretrained(spec: Spec, source: Source) -> bool:
    """Check whether the data allows the pretrained space to be the default."""
    if not task_of(source).reads_images:
        return False
    image = usual_shape(source, spec.data)
    return image.channels in (1, 3) and min(spec.data.size or image[1:]) >= MIN_PHOTO_SIDE


def _build_contents(
    spec: Spec, genotype: str | None, source: Source, on_gpu: bool | None, earlier: "EarlierModel | None" = None
) -> Contents:
    given, settings, preparation, prepared = given_keys(spec), spec.data, preparation_of(spec), Prepared(spec)
    if spec.space.preparation and task_of(source).reads_images:
        image = usual_shape(source, settings)
        prepared = preparation.for_images(spec, genotype, image, on_gpu, earlier)
        spec = prepared.spec
        # Images are never stored above their original size, since training can enlarge them on the device.
        largest = max(spec.space.test_sizes, default=settings.size)
        if largest and not settings.size:
            settings = settings.model_copy(update={"size": min(largest, image[1:], key=lambda size: size[0] * size[1])})
    task, splits = _prepared(source, settings, spec.space)
    task.warnings += [*prepared.warnings] + task.imbalance_warnings() * spec.ignores_imbalance
    spec = without_dropped_classes(spec, earlier.card.classes, task.labels) if earlier else spec
    if spec.weighs_mistakes:
        task = task.with_costs(spec.class_weights, spec.confusion_costs)
    _warn_of_ineffective_keys(spec, genotype)
    preparation.check_networks(spec, genotype, task.dimensions)
    spec.space.check(genotype or spec.space.decode([0] * len(spec.space.decisions(0))), task.dimensions)
    resolved = spec.with_defaults({} if spec.space.is_command else task.training_defaults)
    manifest = Manifest(format=FORMAT, spec=resolved, given=given, genotype=genotype, task=task)
    assert manifest.metric  # This refuses a metric that does not apply to the data.
    limited_space(manifest).check(genotype)
    if spec.is_timed and on_gpu is None and not spec.latency.agent:
        check_latency_here(manifest)
    listed, start = file_list(source), None
    manifest, teacher = with_teacher(manifest)
    if earlier:
        from nasflow.search.setup.origin.start_weights import start_weights
        from nasflow.search.setup.origin.takeover import taken_over

        start, manifest = start_weights(earlier, manifest), taken_over(manifest, earlier)
    return Contents(manifest, splits, prepared.files, teacher, listed, start)


def _prepared(source: Source, settings: Data, space: SearchSpace) -> tuple[StoredTask, Mapping[Split, Examples]]:
    if isinstance(source, Photos):
        source.may_compress = not space.is_command  # A command is given its splits as arrays.
    return prepare_source(source, settings, space.test_sizes)


def _refuse_doubtful_ranges(spec: Spec) -> None:
    for name, choice in spec.space.user_decisions.items():
        if choice.is_integer and (choice.low, choice.high) == (0, 1):
            cure = "write high: 1.0 for the numbers between, or [0, 1] for just those two"
            raise InputError(f"bad spec: the decision {name} ranges over the integers from 0 to 1; {cure}")


def _warn_of_ineffective_keys(spec: Spec, genotype: str | None) -> None:
    used = set().union(*spec.training_keys.values())
    if "decay" in used and not used & {"decay_epoch", "decay_every"}:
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
