"""Neural architecture search, on a laptop or on Kubernetes. docs/reference/python.md describes these names."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from nasflow.errors import InputError, NasflowError

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads this once, when it is imported.

if TYPE_CHECKING:
    from nasflow.api import (
        Search,
        audit,
        compare,
        compare_strategies,
        describe,
        evaluate,
        inspect_data,
        list_searches,
        predict,
        presets,
        run,
        run_agent,
        serve,
        submit,
        train,
    )

__all__ = [
    "InputError",
    "NasflowError",
    "Search",
    "audit",
    "compare",
    "compare_strategies",
    "describe",
    "evaluate",
    "inspect_data",
    "list_searches",
    "predict",
    "presets",
    "run",
    "run_agent",
    "serve",
    "submit",
    "train",
]


def __getattr__(name: str) -> Any:
    """Import the Python interface on first use, since every worker imports this package and never needs it."""
    if name not in __all__:
        raise AttributeError(f"module 'nasflow' has no attribute {name!r}")
    return getattr(import_module("nasflow.api"), name)
