"""Adding the spec's `space.decisions` to a space that has decisions of its own, so that both are searched together."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, ValidationInfo, create_model, model_validator

from nasflow.data.shapes import Dimensions
from nasflow.spaces import SPACES
from nasflow.spaces.base import SearchSpace
from nasflow.spaces.choices.choice import Choice
from nasflow.spaces.choices.table import MAX_DECISIONS, TRAINING, ChoiceTable, network_choices, training_choices
from nasflow.spaces.choices.text import SEPARATOR, choices_text, parse_choices
from nasflow.spaces.decisions import Decision

if TYPE_CHECKING:
    from torch import nn


class Joint(SearchSpace):
    """A mixin that puts the user's decisions before a space's own. Its genotypes have the form NETWORK;CHOICES.

    A genotype without choices, such as the baseline's, gets the spec's own settings.
    """

    added: dict[str, Choice] = Field(alias="decisions", max_length=MAX_DECISIONS)

    @model_validator(mode="after")
    def _check_decisions(self) -> Self:
        assert self.table
        return self

    @cached_property
    def table(self) -> ChoiceTable:
        entries: dict[str, Choice] = {}
        for name, choice in self.added.items():
            own = {name: choice} if name.startswith(TRAINING) else self.own_decisions(name, choice)
            if twice := own.keys() & entries.keys():
                raise ValueError(f"two decisions set {min(twice)}; remove one")
            entries |= own
        return ChoiceTable(entries)

    @property
    def user_decisions(self) -> Mapping[str, Choice]:
        return self.table.entries

    @property
    def shortlisted(self) -> int:
        # A probe ignores the training settings, so the children must be trained if those are searched.
        return 0 if training_choices(self.added) else super().shortlisted

    def decisions(self, child: int) -> list[Decision]:
        shift = len(self.table.decisions)
        return self.table.decisions + [
            replace(each, group=each.group + shift, source=None if each.source is None else each.source + shift)
            for each in super().decisions(child)  # type: ignore[safe-super]
        ]

    def decode(self, values: Sequence[int]) -> str:
        count = len(self.table.decisions)
        return _joined(super().decode(values[count:]), self.table.chosen(values[:count]))  # type: ignore[safe-super]

    def format_genotype(self, genotype: str) -> str:
        network, _, text = genotype.partition(SEPARATOR)
        return _joined(super().format_genotype(network), self.table.checked(text) if text.strip() else {})

    def canonical(self, genotype: str) -> str:
        return _joined(super().canonical(_network(genotype)), self.choices_of(genotype))

    def choices_of(self, genotype: str) -> dict[str, Any]:
        return parse_choices(genotype.partition(SEPARATOR)[2])

    def without_training(self, genotype: str) -> str:
        return _joined(_network(genotype), network_choices(self.choices_of(genotype)))

    def training_of(self, genotype: str) -> dict[str, Any]:
        return super().training_of(_network(genotype)) | training_choices(self.choices_of(genotype))

    def known_networks(self) -> list[list[int]]:
        middle = [each.options // 2 if each.is_ordered else 0 for each in self.table.decisions]
        return [[*middle, *values] for values in super().known_networks()]

    def cheaper_variants(self, values: Sequence[int]) -> list[list[int]]:
        count = len(self.table.decisions)
        return [[*values[:count], *variant] for variant in super().cheaper_variants(values[count:])]

    def family(self, genotype: str) -> object:
        return super().family(_network(genotype))

    def is_stock(self, genotype: str) -> bool:
        return super().is_stock(_network(genotype))

    def check(self, genotype: str, data: Dimensions) -> None:
        self._chosen(genotype).check(_network(genotype), data)

    def module(self, genotype: str, data: Dimensions, training: Any) -> "nn.Module":
        return self._chosen(genotype).module(_network(genotype), data, training)

    def blueprint(self, genotype: str, data: Dimensions) -> Any:
        return self._chosen(genotype).blueprint(_network(genotype), data)

    def size(self, genotype: str, data: Dimensions) -> dict[str, int]:
        return self._chosen(genotype).size(_network(genotype), data)

    def latency_terms(self, genotype: str, data: Dimensions) -> Mapping[Hashable, float]:
        return self._chosen(genotype).latency_terms(_network(genotype), data)

    def _chosen(self, genotype: str) -> SearchSpace:
        """Return the space with the genotype's choices applied, and with the methods that it has without this mixin."""
        return super(Joint, self.with_choices(self.choices_of(genotype)))  # type: ignore[return-value]


def parse_space(given: Any, info: ValidationInfo) -> Any:
    """Validate the spec's `space`, adding the mixin if it has `decisions` and its kind has no such key."""
    if isinstance(given, dict) and isinstance(given.get("kind"), str) and "decisions" in given:
        return _with_decisions(SPACES[given["kind"]]).model_validate(given, context=info.context)
    return SPACES.parse(given, info)


@cache
def _with_decisions(space: type[SearchSpace]) -> type[SearchSpace]:
    if any(field.alias == "decisions" for field in space.model_fields.values()):
        return space
    # The space's fields are repeated, or those that the mixin inherits from the base class would replace them.
    fields: dict[str, Any] = {name: (field.annotation, field) for name, field in space.model_fields.items()}
    return create_model(f"Joint{space.__name__}", __base__=(Joint, space), **fields)


def _network(genotype: str) -> str:
    return genotype.partition(SEPARATOR)[0]


def _joined(network: str, choices: Mapping[str, Any]) -> str:
    return f"{network}{SEPARATOR}{choices_text(choices)}" if choices else network
