"""Turning labels, as people write them, into classes."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

from nasflow.errors import printable

WHOLE_NUMBER = re.compile(r"(?:\+|(-))?0*([0-9]+)(\.0*|,0)?")


@lru_cache(maxsize=2**16)
def tidied(name: str) -> str:
    """Return the name in Unicode NFC, as macOS does not, with whitespace collapsed and control characters escaped."""
    return printable(" ".join(unicodedata.normalize("NFC", name).split()))


def caseless(name: str) -> str:
    return tidied(name).casefold()


def as_whole_number(text: str) -> str:
    """Return the plainest spelling of a whole number, such as 1 for 01 or 1.0, and any other text as it is."""
    return number.expand(r"\1\2") if (number := WHOLE_NUMBER.fullmatch(text)) else text


def some(names: Sequence[str], most: int = 5) -> str:
    """List the first few names, and count the rest."""
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def matched_classes(names: Sequence[str], classes: Sequence[str]) -> list[int | None]:
    """Return the number of the class that each name means, or None. Another spelling counts if only one class fits."""
    numbers, alike = {tidied(name): number for number, name in enumerate(classes)}, defaultdict(list)
    for name, number in numbers.items():
        alike[_spelling_key(name)].append(number)
    sole = {key: own[0] for key, own in alike.items() if len(own) == 1}
    return [numbers.get(tidied(name), sole.get(_spelling_key(name))) for name in names]


def numbered_classes(labels: Iterable[str], exact: bool, warnings: list[str]) -> tuple[list[str], dict[str, int]]:
    """Return the class names in natural order (2 before 10), and a map from each label to its class number.

    Unless `exact` is set, spellings of one word or number are one class, which is named by the commonest spelling.
    """
    counts, spellings = Counter(labels), defaultdict[str, list[str]](list)
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        spellings[tidied(label) if exact else _spelling_key(label)].append(label)
    keys = sorted(spellings, key=lambda key: (re.sub(r"\d+", lambda digits: digits[0].zfill(30), key.casefold()), key))
    classes = [tidied(spellings[key][0]) for key in keys]
    variants = [list(dict.fromkeys(map(tidied, spellings[key]))) for key in keys]
    if merged := [" = ".join(each) for each in variants if len(each) > 1]:
        warnings.append(f"these labels are taken as one class: {some(merged)}; data.exact_labels keeps them apart")
    known = Counter(map(str.casefold, classes))
    if apart := [name for name in classes if known[name.casefold()] > 1 and not exact]:
        warnings.append(f"these letters are separate classes, although they differ only in case: {some(apart)}")
    return classes, {label: number for number, key in enumerate(keys) for label in spellings[key]}


def _spelling_key(label: str) -> str:
    """Return what the spellings of one word or number share. The case of a single letter may be what tells a class."""
    key = tidied(label)
    return as_whole_number(key).casefold() if len(key) > 1 else key
