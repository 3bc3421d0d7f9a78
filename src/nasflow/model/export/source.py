"""Generating a readable model.py from a blueprint, which is a space's description of a network's layers.

No text that a user wrote goes into the file: only numbers, and a genotype that has been parsed.
"""

from math import prod
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from torch import Tensor

from nasflow.spaces.cell.equations import FORMULAS, LAYERS, PREVIOUS_CELL, LanguageBlueprint
from nasflow.spaces.convolutional.blueprint import Blueprint, Layer
from nasflow.spaces.convolutional.network import CONTRAST_WINDOW
from nasflow.tasks.images.settings import ImageTraining
from nasflow.tasks.images.task import ImageTask

TEMPLATES = Environment(
    loader=PackageLoader("nasflow.model.export"),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


class LayerCode(NamedTuple):
    """The code for one layer in model.py: its name, its module's constructor if it has one, and its forward call."""

    name: str
    module: str | None
    call: str


def readable_source(
    blueprint: Blueprint | LanguageBlueprint, genotype: str, task: Any, training: Any, weights: dict[str, Tensor]
) -> tuple[str, dict[str, Tensor]]:
    """Return the source of model.py for a blueprint, and the weights under the names that the source loads."""
    if isinstance(blueprint, LanguageBlueprint):
        return language_model_source(blueprint, genotype), weights
    renamed = {blueprint.exported_name(key): tensor for key, tensor in weights.items()}
    return classifier_source(blueprint, genotype, task, training), renamed


def classifier_source(blueprint: Blueprint, genotype: str, data: ImageTask, training: ImageTraining) -> str:
    sizes = data.shape[1:]
    enlarged = tuple(round(size * training.upsample) for size in sizes)
    starts = [(large - size) // 2 for size, large in zip(sizes, enlarged, strict=True)]
    return TEMPLATES.get_template("images.py.jinja").render(
        genotype=genotype,
        training=training,
        shape=data.shape,
        mean=[round(value / 255, 7) for value in data.mean],
        std=[round(value / 255, 7) for value in data.std],
        enlarged=enlarged,
        crop=", ".join(f"{start}:{start + size}" for start, size in zip(starts, sizes, strict=True)),
        layers=[_layer_code(layer, blueprint) for layer in blueprint.layers[1:]],
        has_contrast=any(layer.op == "contrast" for layer in blueprint.layers),
        window=CONTRAST_WINDOW,
    )


def language_model_source(blueprint: LanguageBlueprint, genotype: str) -> str:
    cell = blueprint.cell
    terms = {f"{matrix}{leaf}": f"{matrix.lower()}[{leaf}]" for matrix in "WU" for leaf in range(cell.leaves)}
    terms[PREVIOUS_CELL] = "previous_c"
    formulas = FORMULAS | {"max": "torch.maximum({}, {})"}
    equations = [
        f"{name} = "
        + formulas.get(op, f"torch.{op}({{}})").format(*(terms.get(operand, operand) for operand in inputs))
        for name, op, inputs in cell.equations
    ]
    template = TEMPLATES.get_template("text.py.jinja")
    return template.render(genotype=genotype, blueprint=blueprint, cell=cell, equations=equations, depth=LAYERS)


def _layer_code(layer: Layer, blueprint: Blueprint) -> LayerCode:
    name, input_code = layer.identifier, _merge_code(layer, [blueprint.layers[index] for index in layer.inputs])
    inputs, outputs, size = layer.in_shape.channels, layer.out_shape.channels, layer.kernel[0]
    if layer.op == "contrast":
        return LayerCode(name, None, f"contrast_norm({input_code})")
    if layer.op == "average":
        return LayerCode(name, None, f"{input_code}.mean((2, 3))")
    if layer.op == "pool":
        return LayerCode(
            name, None, f"functional.max_pool2d({input_code}, {size}, 2, {'1' if size % 2 else 'ceil_mode=True'})"
        )
    if layer.op == "conv":
        stride = "" if layer.stride == (1, 1) else f", {layer.stride}"
        padded = "" if layer.padded else ", padded=False"
        batch_norm = "" if layer.batch_norm else ", batch_norm=False"
        module = f"conv({inputs}, {outputs}, {layer.kernel}{stride}{padded}{batch_norm})"
    else:
        hidden = f", nn.ReLU(), nn.Dropout({layer.dropout})" if layer.op == "dense" else ""
        module = f"nn.Sequential(nn.Flatten(), nn.Linear({prod(layer.in_shape)}, {outputs}){hidden})"
    return LayerCode(name, module, f"self.{name}({input_code})")


def _merge_code(layer: Layer, sources: list[Layer]) -> str:
    """Return the expression that sums a layer's inputs, or pads them to one size and concatenates them."""
    if layer.merge == "sum" or len(sources) == 1:
        return " + ".join(source.identifier for source in sources)
    terms = []
    for source in sources:
        rows, columns = layer.in_shape.height - source.out_shape.height, layer.in_shape.width - source.out_shape.width
        padding = (columns // 2, columns - columns // 2, rows // 2, rows - rows // 2)
        terms.append(f"functional.pad({source.identifier}, {padding})" if any(padding) else source.identifier)
    return f"torch.cat([{', '.join(terms)}], 1)"
