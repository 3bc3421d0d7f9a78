"""Filling a trial's values into the arguments of the user's command."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from nasflow.spaces.choices.choice import Choice
from nasflow.spaces.choices.text import NAME, value_text

PLACEHOLDER = re.compile(rf"(?<!\$)\{{({NAME})\}}")  # ${name} belongs to a shell or to Hydra.
PROVIDED = ("choices", "data", "output", "seed")  # nasflow fills these in, unless a decision has the same name.


def placeholders(argument: str, known: Collection[str]) -> list[str]:
    """Return the names that an argument asks for. Among spaces or quotes, an unknown name may be a program's text."""
    return [name for name in PLACEHOLDER.findall(argument) if name in known or not re.search(r"""[\s'"]""", argument)]


def filled(command: Sequence[str], decisions: Mapping[str, Choice], values: Mapping[str, Any]) -> list[str]:
    """Return the command's arguments with the values filled in.

    An argument whose value is None is left out, together with the option that it belongs to.
    """
    arguments: list[str] = []
    for before, argument in zip(["", *command], command, strict=False):
        names = placeholders(argument, values)
        if all(values.get(name) is not None for name in names):
            texts = {f"{{{name}}}": _as_argument(values[name]) for name in names}
            arguments.append(PLACEHOLDER.sub(lambda match: texts.get(match[0], match[0]), argument))  # noqa: B023
        elif not re.match(r"-|.*=", argument) and re.fullmatch(r"--?\w[\w.-]*", before):
            # A decision among flags, such as [--amp, null], does not belong to the option before it.
            options = decisions[names[0]].options if names[0] in decisions else []
            if not any(isinstance(option, str) and option.startswith("-") for option in options):
                arguments.pop()
    return arguments


def _as_argument(value: Any) -> str:
    if isinstance(value, float):  # argparse would take -1e-05 for an option.
        return np.format_float_positional(value, trim="0")
    return value if isinstance(value, str) else value_text(value)
