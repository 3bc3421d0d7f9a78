"""Making a new search's space and task match the earlier model, and saying what was carried over."""

from collections.abc import Iterator

from nasflow.common.labels import some
from nasflow.data.shapes import Dimensions
from nasflow.errors import InputError, printable
from nasflow.search.manifest import Manifest
from nasflow.search.setup.origin.earlier import EarlierModel
from nasflow.search.setup.origin.start_weights import earlier_rows


def taken_over(manifest: Manifest, earlier: EarlierModel) -> Manifest:
    """Return the manifest with the earlier model's standardisation of images and of numbers, and with its origin."""
    task, source = manifest.task, earlier.card.provenance
    leaks = [*dict.fromkeys([*source.get("leaks", []), *_leak_warnings(manifest, earlier)])]
    target = earlier.card.restored_target() if task.reads_images else None
    if target and task.target and target.kind != task.target.kind:
        raise InputError(f"{earlier.name} has data.target: {target.kind}, but this data has {task.target.kind}")
    task = task.after(source["data"], target).model_copy(update={"warnings": [*task.warnings, *map(printable, leaks)]})
    assert earlier.origin
    notes = [*map(printable, _notes(manifest, earlier, "mean" in source["data"]))]
    origin = earlier.origin.model_copy(update={"notes": notes, "leaks": leaks})
    return manifest.model_copy(update={"task": task, "origin": origin})


def _notes(manifest: Manifest, earlier: EarlierModel, has_statistics: bool) -> Iterator[str]:
    spec, task, genotype = manifest.spec, manifest.task, manifest.genotype or ""
    image, outputs = task.dimensions.image, len(earlier.card.classes)
    before = spec.space.size(genotype, Dimensions(outputs, image))["params"]
    now = f", now {after:,}" if (after := manifest.size(genotype)["params"]) != before else ""
    yield f"carried over from {earlier.name}: the architecture {genotype} and its weights ({before:,} parameters{now})"
    if image:
        statistics = "" if has_statistics else "; the export has no mean and deviation, so they are the new data's"
        yield f"carried over: the input size {image} and its preprocessing{statistics}"
    weights = spec.class_weights
    stakes = (
        ["balanced classes"] if weights == "balanced" else [f"{name} weighs {each:g}" for name, each in weights.items()]
    )
    stakes += [
        f"{a} taken for {b} costs {cost:g}" for a, row in spec.confusion_costs.items() for b, cost in row.items()
    ]
    verb = "carried over: the metric" if manifest.metric.name == earlier.card.scores.metric else "the metric is now"
    yield f"{verb} {manifest.metric.name}" + f" ({some(stakes)})" * bool(stakes)
    for name, share in earlier.card.provenance.get("recall", {}).items():
        yield f"not carried over: the operating point; export the new model with --recall {name}={share:g} again"
    rows, kind = earlier_rows(earlier, task.labels), "classes" if image else "tokens"
    parts = {
        "new": [name for name, row in zip(task.labels, rows, strict=True) if row is None],
        "dropped": [earlier.card.classes[row] for row in sorted({*range(outputs)} - {*rows})],
    }
    known = f"carried over: {len(rows) - len(parts['new']):,} of its {outputs:,} {kind}"
    yield "; ".join([known, *(f"{word}: {some(names)}" for word, names in parts.items() if names)])


def _leak_warnings(manifest: Manifest, earlier: EarlierModel) -> Iterator[str]:
    """Warn if the earlier model's examples are not known, so that they could not be kept out of the held-out splits."""
    task, data = manifest.task, earlier.card.provenance["data"]
    if not earlier.digests and (data["fingerprint"], data["validation"]) != (
        task.fingerprint,
        task.counts["validation"],
    ):
        yield (
            f"nasflow cannot tell which examples the earlier model, {earlier.name}, was trained on; if some of them "
            "are now held out, the scores are too high"
        )
