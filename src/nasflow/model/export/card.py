"""The model card, model.json: the model's inputs and outputs, its scores and its provenance."""

from nasflow.records.cards import ModelCard, ModelInterface
from nasflow.records.trial import Result, Trial
from nasflow.search.manifest import Manifest
from nasflow.search.selection.certainty import constant_score, interval_of, warnings_of
from nasflow.search.setup.origin.carried_keys import lasting_settings
from nasflow.search.trained.provenance import provenance


def model_card(manifest: Manifest, trial: Trial, result: Result, interface: ModelInterface) -> ModelCard:
    size = manifest.size(trial.canonical)
    return {
        "format": 2 if "intensity" in interface["preprocessing"] else 1,
        **interface,  # type: ignore[typeddict-item]  # mypy wants the optional keys too.
        "genotype": trial.genotype,
        "canonical": trial.canonical,
        "choices": trial.choices,
        "params": size["params"],
        "multiply_adds": size["multiply_adds"],
        "scores": {
            "metric": manifest.metric.name,
            "validation": result.score_of_weights,
            "test": result.test,
            "test_interval": interval_of(manifest, result),
            "constant": constant_score(manifest, result),
        },
        "warnings": warnings_of(manifest, result),
        "provenance": {**provenance(manifest, trial, result), "settings": lasting_settings(manifest)},
    }
