"""Search spaces. Each imports torch only when it builds a module."""

from nasflow.common.registry import Registry

SPACES = Registry(
    "nasflow.spaces",
    pretrained="nasflow.spaces.pretrained.space:PretrainedSpace",
    genetic="nasflow.spaces.genetic:GeneticSpace",
    macro="nasflow.spaces.macro.space:MacroSpace",
    cell="nasflow.spaces.cell.space:CellSpace",
    custom="nasflow.spaces.custom.space:CustomSpace",
)
