"""Search spaces: decisions, text form, canonical form and size. Nothing here imports torch."""

from nasflow.spaces.genetic import GeneticSpace
from nasflow.spaces.macro import MacroSpace

AnySpace = GeneticSpace | MacroSpace
