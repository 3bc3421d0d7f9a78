"""The record of where a trained model came from, which model.json keeps and `train --from` reads."""

from importlib.metadata import version

from nasflow.records.cards import Provenance
from nasflow.records.trial import Result, Trial
from nasflow.search.manifest import Manifest


def provenance(manifest: Manifest, trial: Trial, result: Result) -> Provenance:
    spec, task, counts = manifest.spec, manifest.task, manifest.task.counts
    record: Provenance = {
        "search": spec.name,
        "trial": trial.id,
        "stage": trial.stage,
        "seed": trial.seed,
        "space": spec.space.model_dump(mode="json", exclude={"pinned", "folder"}),
        "training": trial.training_done | result.changed_training,
        "data": {
            "source": spec.data.source,
            "fingerprint": task.fingerprint,
            "train": counts["train"],
            "validation": counts["validation"],
            "test": counts["test"],
        },
        "exported_by": {name: version(name) for name in ("nasflow", "torch")},
    }
    record["data"].update(task.origin())  # type: ignore[typeddict-item]
    if not task.reads_images:
        record["data"]["vocabulary"] = spec.data.vocabulary
    if spec.weighs_mistakes:
        record["class_weights"], record["confusion_costs"] = spec.class_weights, spec.confusion_costs
    if trial.teacher:
        record["teacher"] = trial.teacher.name
    if trial.training_done != trial.training:  # The next model needs some epochs to train for.
        record["recipe"] = {key: trial.training[key] for key in ("epochs", "lr")}
    if manifest.origin:
        record["started_from"], record["leaks"] = manifest.origin.name, manifest.origin.leaks
        if (share := manifest.rate_share(manifest.training(trial))) < 1:  # The next model starts from the full recipe.
            record["recipe"] = {
                "epochs": manifest.origin.keys["training"]["epochs"],
                "lr": round(trial.training["lr"] / share, 12),
            }
    if weights := spec.space.weights_origin(trial.canonical):
        record["weights"], record["exported_by"]["timm"] = weights, version("timm")
    if (teacher := spec.space.feature_teacher(trial.training)) and (weights := spec.space.weights_origin(teacher)):
        record["feature_teacher"] = weights
    return record
