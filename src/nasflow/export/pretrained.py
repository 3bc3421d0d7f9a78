"""Generating model.py for the pretrained space, as a copy of the module that was trained."""

import inspect

from nasflow.data.shapes import Dimensions
from nasflow.export.source import TEMPLATES
from nasflow.spaces.pretrained import network
from nasflow.spaces.pretrained.space import PretrainedSpace


def pretrained_source(space: PretrainedSpace, genotype: str, data: Dimensions) -> str:
    """Return the source of model.py. Values go through `repr`, so a backbone's config.json cannot inject code."""
    backbone = space.backbone_of(genotype)
    return TEMPLATES.get_template("pretrained.py.jinja").render(
        genotype=genotype,
        code=inspect.getsource(network).split('"""', 2)[2].strip(),  # without the module's docstring
        backbone=f"{backbone.architecture!r}, {backbone.arguments!r}",
        arguments={name: repr(value) for name, value in space.model_arguments(genotype, data).items()},
    )
