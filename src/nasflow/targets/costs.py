"""What each kind of mistake costs, from the spec's `class_weights` and `confusion_costs`."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from nasflow.common.labels import matched_classes
from nasflow.common.settings import unknown
from nasflow.errors import InputError

ClassWeights = dict[str, Annotated[float, Field(ge=0.001, le=1000)]] | Literal["balanced"]
ConfusionCosts = dict[str, dict[str, Annotated[float, Field(ge=1, le=100)]]]


class MistakeCosts(BaseModel):
    """The costs of mistakes, by class number.

    A mistake costs the weight of its true class times the cost of its confusion. Both are 1 unless they are listed.
    """

    weights: dict[int, float] = {}
    is_balanced: bool = False  # If this is set, every class has the same total weight.
    confusions: list[tuple[int, int, float]] = []  # Each is a true class, a predicted class and a cost.

    @classmethod
    def named(
        cls,
        weights: ClassWeights,
        costs: Mapping[str, Mapping[str, float]],
        classes: Sequence[str],
        key: str = "bad spec: confusion_costs",
    ) -> Self:
        """Look the class names up among the data's classes. Errors about `costs` start with `key`."""

        def numbered(where: str, values: Mapping[str, Any]) -> dict[int, Any]:
            numbers: dict[int, Any] = {}
            for name, value in values.items():
                if (number := class_number(where, name, classes)) in numbers:
                    raise InputError(f"{where} lists the class {classes[number]!r} twice")
                numbers[number] = value
            return numbers

        confusions = [
            (label, predicted, cost)
            for label, row in numbered(key, costs).items()
            for predicted, cost in numbered(f"{key}.{classes[label]}", row).items()
        ]
        if same := [classes[label] for label, predicted, _ in confusions if label == predicted]:
            raise InputError(f"{key}: {same[0]} taken for {same[0]} is no mistake; remove it")
        if weights == "balanced":
            return cls(is_balanced=True, confusions=confusions)
        return cls(weights=numbered("bad spec: class_weights", weights), confusions=confusions)

    def updated(self, other: Self) -> Self:
        """Return these costs with the other's confusions, which replace any that both have."""
        costs = {(label, predicted): cost for label, predicted, cost in [*self.confusions, *other.confusions]}
        return self.model_copy(update={"confusions": [(*pair, cost) for pair, cost in costs.items()]})

    def by_name(self, classes: Sequence[str]) -> dict[str, dict[str, float]]:
        """Return the confusions as the spec's `confusion_costs` writes them."""
        named: dict[str, dict[str, float]] = {}
        for label, predicted, cost in self.confusions:
            named.setdefault(classes[label], {})[classes[predicted]] = cost
        return named

    def of_misses(self, counts: NDArray[Any]) -> NDArray[np.float64]:
        """Return the cost of the costliest mistake on an example of each class."""
        highest = np.ones(len(counts))
        for label, _, cost in self.confusions:
            highest[label] = max(highest[label], cost)
        return self.class_weights(counts) * highest

    @property
    def highest(self) -> float:
        """The cost of the costliest confusion."""
        return max((cost for _, _, cost in self.confusions), default=1.0)

    def class_weights(self, counts: NDArray[Any]) -> NDArray[np.float64]:
        """Return each class's weight, given the number of examples of each class."""
        weights = np.ones(len(counts))
        if self.is_balanced:
            np.divide(1, counts, out=weights, where=counts > 0)
        weights[[*self.weights]] = [*self.weights.values()]
        return weights


def class_number(key: str, name: str, classes: Sequence[str]) -> int:
    """Return the number of the class that a user named under `key`."""
    if (number := matched_classes([name], classes)[0]) is None:
        raise InputError(f"{key}: {unknown('class', name, [*classes])[:300]}")
    return number
