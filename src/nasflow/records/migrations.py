"""Conversions from older store formats. They work on plain data as it is read, and rewrite nothing in the store."""

from typing import Any

import numpy as np

from nasflow.records.curve import Curve, CurvePoint

FORMAT = 5  # This is the version of the store format that nasflow writes.
Document = dict[str, Any]


def upgraded(record: Document) -> Document:
    """Convert one JSON object of formats 1 to 3, recognised by its keys. This is an `object_hook` for `json.loads`."""
    if isinstance(record.get("curve"), list):  # Formats 1 and 2 stored a result's curve as a list.
        record["curve"] = Curve().extended(*(CurvePoint(**point) for point in record["curve"]))
    if record.get("event") == "ended" and record.get("final") is not None:
        record["winners"] = [record["final"]]
    if (record.get("stage"), record.get("strategy")) == ("final", "baseline"):
        record["keeps_weights"] = False
    if "format" in record and "data" in record:
        _upgrade_manifest(record)
    return record


def _upgrade_manifest(manifest: Document) -> None:
    data, spec = manifest["data"], manifest["spec"]
    manifest["task"] = data | {"kind": "text" if "vocabulary" in data else "images"}
    # These values preserve the behaviour of a search that was stored without the keys.
    if spec["space"]["kind"] != "cell":
        spec["space"].setdefault("downsample", 0)
    for strategy in spec["strategies"]:
        if strategy["kind"] == "ga":
            strategy.setdefault("elite", 0)


def upgraded_strategy_state(values: Document, arrays: Document, parts: Document) -> None:
    """Convert the `rl` strategy's format 1 state in place, moving its unfinished batches from `values` to `parts`."""
    if "batches" not in values or "baseline" not in values:
        return
    values["scores"] = {first: batch["scores"] for first, batch in values["batches"].items()}
    for first, batch in values.pop("batches").items():
        prefix = f"sampler{first}/"
        parts[f"batch{first}"] = {
            "values": np.array(batch["values"], np.int64),
            "entropies": np.array(batch["entropies"], np.float32),
        } | {key.replace(prefix, "sampler/"): array for key, array in arrays.items() if key.startswith(prefix)}
