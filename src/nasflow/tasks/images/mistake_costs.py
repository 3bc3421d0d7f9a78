"""What each kind of mistake costs, from the spec's `class_weights` and `confusion_costs`."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from nasflow.common.settings import unknown
from nasflow.data.labels import matched_classes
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
    def named(cls, weights: ClassWeights, costs: ConfusionCosts, classes: Sequence[str]) -> Self:
        """Look the spec's class names up among the data's classes."""

        def numbered(key: str, values: Mapping[str, Any]) -> dict[int, Any]:
            numbers: dict[int, Any] = {}
            for (name, value), number in zip(values.items(), matched_classes([*values], classes), strict=True):
                if number is None:
                    raise InputError(f"bad spec: {key}: {unknown('class', name, [*classes])[:300]}")
                if number in numbers:
                    raise InputError(f"bad spec: {key} lists the class {classes[number]!r} twice")
                numbers[number] = value
            return numbers

        confusions = [
            (label, predicted, cost)
            for label, row in numbered("confusion_costs", costs).items()
            for predicted, cost in numbered(f"confusion_costs.{classes[label]}", row).items()
        ]
        if same := [classes[label] for label, predicted, _ in confusions if label == predicted]:
            raise InputError(f"bad spec: confusion_costs: {same[0]} taken for {same[0]} is no mistake; remove it")
        if weights == "balanced":
            return cls(is_balanced=True, confusions=confusions)
        return cls(weights=numbered("class_weights", weights), confusions=confusions)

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
