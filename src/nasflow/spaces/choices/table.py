"""All the entries of `space.decisions`, and the conversions between their options, their values and their text."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from nasflow.common.settings import unknown
from nasflow.errors import InputError
from nasflow.spaces.choices.choice import Choice, is_same
from nasflow.spaces.choices.text import NAME, parse_choices, value_text
from nasflow.spaces.decisions import Decision

MAX_DECISIONS = 100
TRAINING = "training."  # A decision whose name starts with this sets a training key.


class ChoiceTable:
    """The user's decisions, ordered so that each follows those on which it depends."""

    def __init__(self, entries: Mapping[str, Choice]) -> None:
        """Check the names and the conditions, and raise ValueError if any is wrong."""
        for name, choice in entries.items():
            if not re.fullmatch(NAME, name):
                raise ValueError(f"{name[:70]!r} cannot name a decision; use up to 60 letters, digits and _ . -")
            for other, values in choice.when.items():
                _check_condition(name, other, values, entries)
        self.entries = {name: entries[name] for name in _dependency_order(entries)}
        positions = {name: position for position, name in enumerate(self.entries)}
        self.decisions = [
            Decision(
                name,
                len(choice.options),
                positions[name],
                is_ordered=choice.is_ordered,
                affects_cost=not name.startswith(TRAINING),
                when=tuple(
                    (positions[other], tuple(_options_among(entries[other], values)))
                    for other, values in choice.when.items()
                ),
            )
            for name, choice in self.entries.items()
        ]

    def chosen(self, values: Sequence[int]) -> dict[str, Any]:
        """Return the choices that one option for each decision stands for, without those that do not apply."""
        choices: dict[str, Any] = {}
        for (name, choice), option in zip(self.entries.items(), values, strict=True):
            if _applies(choice, choices):
                choices[name] = choice.options[option]
        return choices

    def checked(self, text: str) -> dict[str, Any]:
        """Read the choices that a user wrote, and raise an InputError unless they fit the decisions."""
        given, choices = parse_choices(text), dict[str, Any]()
        for name in given:
            if name not in self.entries:
                raise InputError(f"bad genotype: {unknown('decision', name, list(self.entries))}")
        for name, choice in self.entries.items():
            if not _applies(choice, choices):
                continue
            if name not in given:
                raise InputError(f"bad genotype: it needs a value for {name}, such as {value_text(choice.options[0])}")
            try:
                choices[name] = choice.accepted(given[name])
            except ValueError as error:
                raise InputError(f"bad genotype: {name} cannot be {value_text(given[name])[:60]}; {error}") from None
        return choices


def training_choices(choices: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries that set training keys, under the names of those keys."""
    return {name.removeprefix(TRAINING): value for name, value in choices.items() if name.startswith(TRAINING)}


def network_choices(choices: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in choices.items() if not name.startswith(TRAINING)}


def _applies(choice: Choice, earlier: Mapping[str, Any]) -> bool:
    return all(
        other in earlier and any(is_same(earlier[other], value) for value in values)
        for other, values in choice.when.items()
    )


def _options_among(choice: Choice, values: list[Any]) -> Iterator[int]:
    return (at for at, option in enumerate(choice.options) if any(is_same(option, value) for value in values))


def _check_condition(name: str, other: str, values: list[Any], entries: Mapping[str, Choice]) -> None:
    if other not in entries:
        raise ValueError(f"{name}.when: {unknown('decision', other, list(entries))}")
    if not (entries[other].values or entries[other].is_integer):
        raise ValueError(f"{name}.when: {other} is a range of real numbers, which seldom has any one value")
    for value in values:
        if not any(is_same(option, value) for option in entries[other].options):
            raise ValueError(f"{name}.when: {other} is never {value_text(value)[:60]}")


def _dependency_order(entries: Mapping[str, Choice]) -> list[str]:
    ordered: list[str] = []
    while waiting := [name for name in entries if name not in ordered]:
        ready = next((name for name in waiting if entries[name].when.keys() <= set(ordered)), None)
        if ready is None:
            raise ValueError(f"the `when` conditions of {', '.join(waiting[:5])} depend on each other in a circle")
        ordered.append(ready)
    return ordered
