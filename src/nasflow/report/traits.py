"""Reading a trial's decisions back from its genotype, so that the report can say which of them mattered."""

from collections.abc import Callable
from typing import Any

from nasflow.records.trial import Trial
from nasflow.spaces.base import SearchSpace
from nasflow.spaces.choices.text import SEPARATOR
from nasflow.spaces.macro.genotype import LAYER
from nasflow.spaces.pretrained.genotype import Genotype


def traits(space: SearchSpace, trial: Trial) -> dict[str, Any]:
    """Return a trial's value for each decision that applies to it. A space from outside has only the user's."""
    read = READERS.get(space.kind)
    return trial.choices | (read(trial.genotype.partition(SEPARATOR)[0]) if read else {})


def _genetic(genotype: str) -> dict[str, Any]:
    """Return each stage's number of edges, and whether it has each edge."""
    found: dict[str, Any] = {}
    for stage, text in enumerate(genotype.split("|"), 1):
        found[f"stage {stage}: edges"] = text.count("1")
        for target, bits in enumerate(text.split("-"), 2):
            found |= {f"stage {stage}: edge {source} to {target}": bit == "1" for source, bit in enumerate(bits, 1)}
    return found


def _macro(genotype: str) -> dict[str, Any]:
    """Return each layer's choices and number of inputs. `parse` checks them too, and so is several times slower."""
    body, _, rate = genotype.partition("@")
    found: dict[str, Any] = {"layers": body.count("|") + 1, "connections": body.count("(") + body.count(",")}
    for number, layer in enumerate(LAYER.finditer(body), 1):
        name, (height, width, filters) = f"layer {number}: ", map(int, layer["filter"].split("x"))
        found[name + "height"], found[name + "width"], found[name + "filters"] = height, width, filters
        found[name + "stride"], found[name + "switches"] = layer["stride"] or "1x1", layer["switches"] or "none"
        found[name + "inputs"] = layer["inputs"].count(",") + 1 if layer["inputs"] else 0
    return found | ({"learning rate": float(rate)} if rate else {})


def _cell(genotype: str) -> dict[str, Any]:
    *pairs, memory_from, inject_at = genotype.split("|")
    found = {"memory from": f"node {memory_from}", "injected at": f"node {inject_at}"}
    for name, pair in zip([*(f"node {node}" for node in range(len(pairs) - 1)), "injection"], pairs, strict=True):
        found[f"{name}: combiner"], found[f"{name}: activation"] = pair.split("/")
    return found


def _pretrained(genotype: str) -> dict[str, Any]:
    backbone, size, kept = Genotype.parse(genotype)
    blocks = {f"stage {stage}: blocks": bits.count("1") for stage, bits in enumerate(kept, 1)}
    return {"backbone": backbone, "image size": size, "stages": len(kept), **blocks}


READERS: dict[str, Callable[[str], dict[str, Any]]] = {
    "genetic": _genetic,
    "macro": _macro,
    "cell": _cell,
    "pretrained": _pretrained,
}
