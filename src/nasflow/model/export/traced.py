"""Generating model.py for a network that has no blueprint, from the operations that torch traces."""

import torch
from torch import Tensor, nn

from nasflow.model.export.source import TEMPLATES
from nasflow.runtimes.graphs import any_batch


def traced_source(model: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[str, dict[str, Tensor]]:
    """Return the traced source of model.py, and the weights under the names that the source loads."""
    program = torch.export.export(model, inputs, dynamic_shapes=any_batch(inputs)).run_decompositions({})
    tensors = {**program.state_dict, **program.constants}
    weight_specs = [spec for spec in program.graph_signature.input_specs if spec.target]
    weights = {spec.arg.name: tensors[spec.target].detach().contiguous().clone() for spec in weight_specs}
    input_names = ", ".join(map(str, program.graph_signature.user_inputs))
    template = TEMPLATES.get_template("traced.py.jinja")
    return template.render(code=program.graph_module.code, names=list(weights), inputs=input_names), weights
