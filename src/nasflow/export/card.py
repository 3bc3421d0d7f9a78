"""model.json: what the model reads and gives, how good it is, and where it came from."""

from importlib.metadata import version
from typing import Any

from nasflow.data.prepared import TextInfo
from nasflow.data.text import END, SCORED_STREAMS, UNKNOWN
from nasflow.search.records import Manifest
from nasflow.spaces import blueprint_of
from nasflow.spaces.equations import LAYERS
from nasflow.trial import Result, Trial

FORMAT = 1


def model_card(manifest: Manifest, trial: Trial, result: Result) -> dict[str, Any]:
    spec, data = manifest.spec, manifest.data
    size = blueprint_of(spec.space, trial.canonical, data.dimensions).size()
    if isinstance(data, TextInfo):
        state = ["batch", LAYERS, 2, size["hidden"]]
        interface = {
            "task": "text",
            "classes": data.vocabulary,
            "vocabulary": data.vocabulary,
            "inputs": {"token": ["batch"], "state": state},
            "outputs": {"logits": ["batch", len(data.vocabulary)], "next_state": state},
            "preprocessing": {"unit": data.unit, "line_end": END, "unknown": UNKNOWN, "scored_streams": SCORED_STREAMS},
        }
    else:
        interface = {
            "task": "images",
            "classes": data.classes,
            "inputs": {"image": ["batch", *data.shape]},
            "outputs": {"logits": ["batch", len(data.classes)]},
            "preprocessing": {**data.shape._asdict(), "resize": "bilinear", "background": "white", "scale": 1 / 255},
        }
    return {
        "format": FORMAT,
        **interface,
        "genotype": trial.canonical,
        "params": size["params"],
        "multiply_adds": size["multiply_adds"],
        "scores": {"metric": manifest.metric.name, "validation": result.curve[-1].validation, "test": result.test},
        "provenance": {
            "search": spec.name,
            "trial": trial.id,
            "stage": trial.stage,
            "seed": trial.seed,
            "space": spec.space.model_dump(mode="json"),
            "training": trial.training.model_dump(mode="json"),
            "data": {"source": spec.data.source, "fingerprint": data.fingerprint, **data.counts},
            "exported_by": {name: version(name) for name in ("nasflow", "torch")},
        },
    }
