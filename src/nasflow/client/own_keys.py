"""Telling the objects that nasflow wrote in a search, in any format, from whatever else is there."""

import re
from collections.abc import Collection

from nasflow.search.journal.gaps import STEP_NAME
from nasflow.store.folder import PARTIAL_FILE_PREFIX

EPOCH, TRIAL, MODEL = r"\d{6}-[0-9a-f]{8}", r"\d{6,}", r"model-[0-9a-f]{8}"
# This maps each folder of a search to the names of nasflow's files in it. docs/store.md says what they hold.
OWN_FILES = {
    "": r"(search|heartbeat|submission)\.json",
    "data/": r"(train|validation|test|test-\d+x\d+)\.safetensors|files\.json",
    "backbones/": r"[0-9a-f]{64}\.safetensors",
    "code/": r"(source|submitted)\.zip",
    "teacher/": r"model\.onnx",
    "start/": r"weights\.safetensors",
    "timings/": r"[0-9a-f]{20}\.json|reference\.onnx",
    "timing-requests/": r"[0-9a-f]{20}\.onnx",
    "snapshots/": rf"{STEP_NAME}\.json",
    "journal/": rf"{STEP_NAME}\.json",
    "strategies/": rf"({STEP_NAME}|{EPOCH}-\d+\.[^/]+)\.safetensors",
    f"trials/{TRIAL}/{STEP_NAME}/": r"(result|loss|log)\.json",
    f"weights/{TRIAL}/": rf"{STEP_NAME}-((checkpoint|{MODEL})\.(safetensors|zip)|progress\.json)",
}
UNFINISHED_WRITE = rf"{re.escape(PARTIAL_FILE_PREFIX)}[0-9a-f]{{32}}"
OWN_KEY = re.compile("|".join(f"{folder}({names}|{UNFINISHED_WRITE})" for folder, names in OWN_FILES.items()))
OWN_FOLDER = re.compile("|".join([*OWN_FILES, f"trials/({TRIAL}/)?", "weights/"]))


def own_keys(keys: Collection[str]) -> list[str]:
    """Return the keys that nasflow wrote for the search itself."""
    # The user may have exported a model into a folder whose name nasflow uses too.
    exported = tuple(key.removesuffix("json") for key in keys if key.endswith("/model.json"))
    return [key for key in keys if OWN_KEY.fullmatch(key) and not key.startswith(exported)]
