"""Search spaces: decisions, text form, canonical form and size. Nothing here imports torch."""

from typing import NamedTuple

from nasflow.spaces.blueprint import Blueprint, Shape
from nasflow.spaces.cell import CellSpace
from nasflow.spaces.equations import LanguageBlueprint
from nasflow.spaces.genetic import GeneticSpace
from nasflow.spaces.macro import MacroSpace

ImageSpace = GeneticSpace | MacroSpace
AnySpace = ImageSpace | CellSpace


class Dimensions(NamedTuple):
    """What a network's size owes to the data."""

    outputs: int  # classes, or the vocabulary
    image: Shape | None = None


def blueprint_of(space: AnySpace, genotype: str, data: Dimensions) -> Blueprint | LanguageBlueprint:
    if isinstance(space, CellSpace):
        return space.blueprint(genotype, data.outputs)
    assert data.image
    return space.blueprint(genotype, data.image, data.outputs)
