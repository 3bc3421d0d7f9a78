"""The spec keys that an earlier model supplies, and merging them with the keys that the user wrote."""

from typing import TYPE_CHECKING, Any

from nasflow.common.labels import matched_classes
from nasflow.errors import InputError
from nasflow.search.manifest import Manifest, Origin
from nasflow.spec.loading import validate_spec
from nasflow.spec.model import Spec
from nasflow.targets.reading import Written, guessed_kind
from nasflow.tasks import TASKS

if TYPE_CHECKING:
    from nasflow.search.setup.origin.earlier import EarlierModel

# The first three describe one month's data. The others are carried over as the weights need them.
NOT_LASTING = {"source", "limit", "validation", "size", "channels", "intensity", "unit", "vocabulary"}
GROUP_KEYS = {"groups", "group_column"}  # A spec may have only one of these, so either replaces both.


def lasting_settings(manifest: Manifest) -> dict[str, dict[str, Any]]:
    """Return the user's keys that say how to read the data and what the model must fit, which next month needs too."""
    given = {part: manifest.given.get(part, {}) for part in ("data", "limits", "latency")}
    given["data"] = {key: value for key, value in given["data"].items() if key not in NOT_LASTING}
    return {part: keys for part, keys in given.items() if keys}


def origin_of(earlier: "EarlierModel", spec: Spec) -> Origin:
    """Collect an earlier model's architecture, preprocessing, recipe and metric as keys for the user's spec."""
    card, source, preprocessing = earlier.card, earlier.card.provenance, earlier.card.preprocessing
    space, training = dict(source["space"]), source["training"] | source.get("recipe", {})
    data: dict[str, Any] = {"unit": preprocessing.unit}
    if card.task == "images":
        data = {"size": [preprocessing.height, preprocessing.width], "channels": preprocessing.channels}
        data |= {"intensity": [*preprocessing.intensity]} if preprocessing.intensity else {}
        if (kind := card.target.get("kind", "class")) != "class" or not _look_like_classes(card.classes):
            data["target"] = kind
        if training.get("flip") is None:
            training["flip"] = source["data"].get("flip")
    elif space.get("params") and "embedding" in earlier.weights:
        # `params` would give another number of hidden units for another size of vocabulary.
        space["hidden"] = earlier.weights["embedding"].shape[-1]
    keys: dict[str, Any] = {
        "genotype": card.genotype,
        "space": space,
        "data": data,
        "training": training,
        "task": card.task,
        "settings": source.get("settings", {}),
    }
    optional = {key: source.get(key) for key in ("class_weights", "confusion_costs")}
    # A default metric is not carried over, so that it follows any costs that the user now adds or removes.
    if card.scores.metric not in ("perplexity", "weighted_accuracy" if any(optional.values()) else "accuracy"):
        optional["metric"] = card.scores.metric
    keys["vocabulary"], keys["defaults"] = source["data"].get("vocabulary"), {k: v for k, v in optional.items() if v}
    return Origin(name=earlier.name, keys=keys, is_rate_chosen=bool(spec.training.keys() & {"lr", "optimiser"}))


def _look_like_classes(names: list[str]) -> bool:
    """Check whether these labels are read as classes without `data.target`, which would turn off its checks."""
    try:
        return guessed_kind(Written(names, ["label"])) == "class"
    except InputError:
        return False


def continued(spec: Spec, genotype: str | None, origin: Origin) -> Spec:
    """Return the spec with the origin's keys. The user may change the recipe, but nothing that the weights need."""
    carried, given = origin.keys, spec.model_dump(mode="json", exclude_unset=True)
    if genotype or spec.genotype:
        raise InputError(f"{origin.name} gives the architecture, so leave out the genotype")
    # Only the user's own spec may name code to run.
    if (is_custom := carried["space"].get("kind") == "custom") and spec.space.kind != "custom":
        raise InputError(f"{origin.name} is your own network; copy the `space` of its search into your spec")
    written = {"data": given["data"], "space": given.get("space", {})}
    if "space" in given:
        written["space"] = {"kind": spec.space.kind} | written["space"]
    for part in ("data",) if is_custom else ("data", "space"):
        now = spec.model_dump(mode="json")[part]
        for key in written[part]:
            if now[key] != carried[part].get(key, now[key]):
                raise InputError(
                    f"{part}.{key} is {now[key]}, but the weights of {origin.name} need {carried[part][key]}; remove it"
                )
    data = ({"vocabulary": carried["vocabulary"]} if carried["vocabulary"] else {}) | given["data"] | carried["data"]
    keys = carried["defaults"] | given | {"genotype": carried["genotype"], "data": data}
    replaced = GROUP_KEYS if GROUP_KEYS & given["data"].keys() else set()
    for part, own in carried.get("settings", {}).items():
        keys[part] = {key: value for key, value in own.items() if key not in replaced} | keys.get(part, {})
    keys |= {} if is_custom else {"space": carried["space"]}
    try:
        return _with_recipe(validate_spec(keys), keys, carried)
    except (InputError, ValueError) as error:
        raise InputError(f"cannot start from {origin.name}: {' '.join(str(error).split())[:300]}") from error


def without_dropped_classes(spec: Spec, before: list[str], now: list[str]) -> Spec:
    """Remove the weights and costs of the classes that the earlier model had and the new data lacks."""

    def kept(values: dict[str, Any]) -> dict[str, Any]:
        matches = zip(values, matched_classes([*values], before), matched_classes([*values], now), strict=True)
        return {name: values[name] for name, old, new in matches if old is None or new is not None}

    weights = spec.class_weights if spec.class_weights == "balanced" else kept(spec.class_weights)
    costs = {name: kept(row) for name, row in kept(spec.confusion_costs).items() if kept(row)}
    return spec.model_copy(update={"class_weights": weights, "confusion_costs": costs})


def _with_recipe(spec: Spec, keys: dict[str, Any], carried: dict[str, Any]) -> Spec:
    """Make the earlier final training the default of the spec's `training`."""
    recipe = next(task for task in TASKS if task.name == carried["task"]).training(carried["training"])
    # An earlier model comes without the backbone that taught it.
    dropped = {"limit", "feature_distillation", *spec.space.unused_keys}
    if spec.training.get("optimiser", recipe.optimiser) != recipe.optimiser:
        dropped |= {"lr", "momentum"}
    stretched = recipe.stretched(spec.training.get("epochs", recipe.epochs))
    training = stretched.model_dump(mode="json", exclude=dropped) | keys.get("training", {})
    return validate_spec(keys | {"training": training})
