"""Finding an export's target and runtime. Its predict.py has a copy of just those two in place of this module."""

from collections.abc import Callable, Mapping
from typing import Any

from nasflow.errors import UpgradeError
from nasflow.runtimes import RUNTIMES
from nasflow.runtimes.base import Session
from nasflow.targets import TARGETS


def parts_of(card: Mapping[str, Any]) -> tuple[Callable[..., list[dict[str, Any]]], type[Session]]:
    """Return the function that turns the model's outputs into answers, and the class that runs its files."""
    try:
        target, runtime = (
            TARGETS[card.get("target", {}).get("kind", "class")],
            RUNTIMES[card.get("runtime", {}).get("name", "onnxruntime")],
        )
    except ValueError as error:
        raise UpgradeError(f"the export needs an {error}; install the package that provides it") from None
    return target.answerer(), runtime.session
