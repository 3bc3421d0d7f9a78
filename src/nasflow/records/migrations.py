"""Conversions from older store formats. They work on plain data as it is read, and rewrite nothing in the store."""

from typing import Any

FORMAT = 5  # This is the version of the store format that nasflow writes.
FIRST_FORMAT = 3  # No release wrote an earlier one.
Document = dict[str, Any]


def upgraded(record: Document) -> Document:
    """Convert one JSON object of format 3, recognised by its keys. This is an `object_hook` for `json.loads`."""
    if record.get("event") == "ended" and record.get("final") is not None:
        record["winners"] = [record["final"]]
    if (record.get("stage"), record.get("strategy")) == ("final", "baseline"):
        record["keeps_weights"] = False
    if "format" in record and "data" in record:
        record["task"] = record["data"] | {"kind": "text" if "vocabulary" in record["data"] else "images"}
    return record


def with_target(task: Any) -> Any:
    """Move the classes and costs of an image task of format 3 or 4 into its target."""
    if not isinstance(task, dict) or "target" in task or "classes" not in task:
        return task
    target = {
        "kind": "class",
        "names": task["classes"],
        "sizes": task.get("class_counts", []),
        "costs": task.get("costs"),
    }
    return task | {"target": target}
