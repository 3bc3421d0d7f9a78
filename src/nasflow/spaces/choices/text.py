"""The text form of choices, such as `width=16,act=relu,training.lr=0.0032`."""

import json
import math
import re
import reprlib
from collections.abc import Mapping
from typing import Any

from nasflow.common.settings import Unquoted
from nasflow.errors import InputError

NAME = r"[A-Za-z_][\w.-]{0,59}"
SEPARATOR = ";"  # In a built-in space, this comes between the network's genotype and the choices.
INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,17})")
REAL = re.compile(r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)")
WORDS = {"true": True, "false": False, "null": None}
BARE_TEXT = re.compile(r"[\w.+/:-]+")  # Any other text is written as a JSON string.
ASSIGNMENT = re.compile(rf"\s*({NAME})\s*=\s*")


def typed(value: Any) -> Any:
    """Convert an unquoted scalar to the number or truth value that it spells. Other text, such as 007, stays text."""
    if not isinstance(value, Unquoted):
        return value
    if INTEGER.fullmatch(value):
        return int(value)
    if REAL.fullmatch(value) and math.isfinite(float(value)):
        return float(value)
    return WORDS.get(value.lower(), str(value))


def value_text(value: Any) -> str:
    is_bare = isinstance(value, str) and BARE_TEXT.fullmatch(value) and isinstance(typed(Unquoted(value)), str)
    return value if is_bare else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def choices_text(choices: Mapping[str, Any]) -> str:
    return ",".join(f"{name}={value_text(value)}" for name, value in choices.items())


def parse_choices(text: str) -> dict[str, Any]:
    """Read the text form back. The names and values are not checked against any decisions."""
    choices, rest = dict[str, Any](), text.strip()
    try:
        while rest:
            if not (match := ASSIGNMENT.match(rest)) or match[1] in choices:
                raise ValueError
            rest = rest[match.end() :]
            if rest.startswith(('"', "[")):
                choices[match[1]], end = json.JSONDecoder().raw_decode(rest)
            else:
                end = len(bare := rest.partition(",")[0])
                choices[match[1]] = typed(Unquoted(bare.strip()))
            rest = rest[end:].lstrip().removeprefix(",")
    except (ValueError, RecursionError):
        form = "give each decision once, as in 'width=16,act=relu'"
        raise InputError(f"bad genotype at {reprlib.repr(rest)}: {form}") from None
    return choices
