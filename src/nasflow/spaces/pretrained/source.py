"""Generating model.py for the pretrained space, as a copy of the module that was trained."""

import inspect
from typing import Any

from nasflow.model.export.source import TEMPLATES
from nasflow.spaces.pretrained import network
from nasflow.spaces.pretrained.pinned import Backbone


def model_source(genotype: str, backbone: Backbone, arguments: dict[str, Any]) -> str:
    """Return the source of model.py. Values go through `repr`, so a backbone's config.json cannot inject code."""
    return TEMPLATES.get_template("pretrained.py.jinja").render(
        genotype=genotype,
        code=inspect.getsource(network).split('"""', 2)[2].strip(),  # without the module's docstring
        backbone=f"{backbone.architecture!r}, {backbone.arguments!r}",
        arguments={name: repr(value) for name, value in arguments.items()},
    )
