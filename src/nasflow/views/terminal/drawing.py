"""An architecture drawn in plain text."""

from nasflow.spaces.cell.equations import FORMULAS, LAYERS, LanguageBlueprint
from nasflow.spaces.convolutional.blueprint import Blueprint, Layer
from nasflow.views.terminal.status import table


def architecture(blueprint: Blueprint | LanguageBlueprint | None, size: dict[str, int], canonical: str) -> str:
    """Return a text drawing of the blueprint, if there is one, followed by the size and the canonical genotype."""
    drawing = blueprint and (_layers(blueprint.layers) if isinstance(blueprint, Blueprint) else _cell(blueprint))
    counts = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in size.items() if count)
    return f"{drawing or ''}\n\n{counts}\ncanonical form: {canonical}".lstrip("\n")


def _cell(blueprint: LanguageBlueprint) -> str:
    """Write a recurrent cell as equations.

    A value that feeds an activation is written inside that activation, unless the value is the memory state c.
    """
    cell = blueprint.cell
    terms = {f"W{leaf}": f"W{leaf} x" for leaf in range(cell.leaves)}
    terms |= {f"U{leaf}": f"U{leaf} h'" for leaf in range(cell.leaves)}
    activated = {inputs[0] for _, op, inputs in cell.equations if op not in FORMULAS} - {cell.memory}
    lines = []
    for name, op, inputs in cell.equations:
        formula = FORMULAS.get(op, op + "({})").format(*(terms.get(operand, operand) for operand in inputs))
        if name in activated:
            terms[name] = formula
        else:
            lines.append(f"{name} = {formula}")
    lines += [f"{state} = {name}" for state, name in {"c": cell.memory, "h": cell.hidden}.items() if state != name]
    decoder = "the embedding" if blueprint.tied else "a decoder"
    return "\n".join(
        [
            *lines,
            "",
            f"x is the input, and h' and c' are from the previous step. {LAYERS} layers of {blueprint.units:,} units "
            f"read an embedding of {blueprint.vocabulary:,} tokens, and {decoder} reads the last.",
        ]
    )


def _layers(layers: list[Layer]) -> str:
    rows = []
    for wires, layer in zip(_wiring(layers), layers, strict=True):
        inputs = (" + " if layer.merge == "sum" else ", ").join(layers[index].name for index in layer.inputs)
        rows.append([wires, layer.name, _operation(layer), layer.out_shape, f"{layer.params:,}", inputs])
    return table(["", "layer", "does", "output", "params", "reads"], rows)


def _operation(layer: Layer) -> str:
    if layer.op not in ("conv", "pool"):
        return layer.op
    stride = "" if layer.stride == (1, 1) else f" stride {layer.stride[0]}x{layer.stride[1]}"
    norm = "" if layer.batch_norm or layer.op == "pool" else ", no batch norm"
    return f"{layer.op} {layer.kernel[0]}x{layer.kernel[1]}{stride}{norm}"


def _wiring(layers: list[Layer]) -> list[str]:
    """Draw the connections between layers, as one string for each layer.

    Each output that is still needed has a column. In that column, `o` marks the layer that produces the output, `|`
    carries the output down, and `+` marks a layer that reads the output.
    """
    last_reader = {source: index for index, layer in enumerate(layers) for source in layer.inputs}
    lanes: list[int | None] = []
    rows = []
    for index, layer in enumerate(layers):
        marks = ["+" if lane in layer.inputs else " " if lane is None else "|" for lane in lanes]
        lanes = [None if lane is None or last_reader[lane] == index else lane for lane in lanes]
        if None not in lanes:
            lanes.append(None)
            marks.append(" ")
        free = lanes.index(None)
        lanes[free], marks[free] = index, "o"
        joined = [column for column, mark in enumerate(marks) if mark in "+o"]
        left, right = (" ".join(marks)[: 2 * joined[0]], " ".join(marks)[2 * joined[-1] + 1 :])
        rows.append(left + "-".join(marks[joined[0] : joined[-1] + 1]).replace(" ", "-") + right)
    return rows
