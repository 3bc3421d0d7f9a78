"""The model card, model.json: the model's inputs and outputs, its scores and its provenance."""

from importlib.metadata import version

from nasflow.records.outputs import ModelCard, ModelInterface
from nasflow.records.trial import Result, Trial
from nasflow.search.manifest import Manifest
from nasflow.spaces.pretrained.space import PretrainedSpace
from nasflow.spec.training import with_every_key

EXPORT_FORMAT = 1


def model_card(manifest: Manifest, trial: Trial, result: Result, interface: ModelInterface) -> ModelCard:
    spec, task = manifest.spec, manifest.task
    size, counts = spec.space.size(trial.canonical, task.dimensions), task.counts
    # The exported weights are those of the last epoch, so report that epoch's score rather than the best score.
    validation = result.curve[-1].validation if result.curve else result.score
    card: ModelCard = {
        "format": EXPORT_FORMAT,
        **interface,  # type: ignore[typeddict-item]  # mypy wants the optional keys too.
        "genotype": trial.canonical,
        "params": size["params"],
        "multiply_adds": size["multiply_adds"],
        "scores": {"metric": manifest.metric.name, "validation": validation, "test": result.test},
        "provenance": {
            "search": spec.name,
            "trial": trial.id,
            "stage": trial.stage,
            "seed": trial.seed,
            "space": spec.space.model_dump(mode="json", exclude={"pinned"}),
            "training": with_every_key(trial.training),
            "data": {
                "source": spec.data.source,
                "fingerprint": task.fingerprint,
                "train": counts["train"],
                "validation": counts["validation"],
                "test": counts["test"],
            },
            "exported_by": {name: version(name) for name in ("nasflow", "torch")},
        },
    }
    if trial.teacher:
        card["provenance"]["teacher"] = trial.teacher.name
    if isinstance(spec.space, PretrainedSpace):
        backbone = spec.space.backbone_of(trial.canonical)
        card["provenance"]["weights"] = {
            "backbone": backbone.name,
            "source": backbone.source,
            "licence": backbone.licence,
            "sha256": backbone.sha256,
        }
        card["provenance"]["exported_by"]["timm"] = version("timm")
    return card
