"""Drawing a network or a recurrent cell as boxes and arrows in SVG."""

from collections import defaultdict
from statistics import fmean
from typing import NamedTuple

from markupsafe import Markup

from nasflow.spaces.cell.equations import FORMULAS, PREVIOUS_CELL, Cell, LanguageBlueprint
from nasflow.spaces.convolutional.blueprint import Blueprint

# These sizes are in pixels. GAP separates rows, and ARC scales how far an edge that skips rows curves outwards.
BOX_HEIGHT, GAP, PADDING, ARC, LETTER = 22, 14, 8, 14, 7
# These are the fill colours by `Box.kind`. A recurrent cell borrows "conv" for its leaves and "image" for its output.
FILLS = {"conv": "#dbeafe", "pool": "#fef3c7", "image": "#e5e7eb", "memory": "#fde2d4"}
OTHER_FILL = "#dcfce7"


class Box(NamedTuple):
    """One node of a diagram. `inputs` holds the indexes of the boxes that feed it."""

    label: str
    kind: str
    inputs: list[int]


def diagram(blueprint: Blueprint | LanguageBlueprint) -> Markup:
    """Return an SVG of the architecture, with one row of boxes for each depth."""
    boxes = _layer_boxes(blueprint) if isinstance(blueprint, Blueprint) else _cell_boxes(blueprint.cell)
    widths = [LETTER * len(box.label) + 2 * PADDING for box in boxes]
    depths: list[int] = []
    rows: dict[int, list[int]] = defaultdict(list)
    for number, box in enumerate(boxes):
        depths.append(max((depths[source] + 1 for source in box.inputs), default=0))
        rows[depths[-1]].append(number)
    xs: dict[int, float] = {}
    for _, row in sorted(rows.items()):
        row.sort(key=lambda number: fmean([xs[source] for source in boxes[number].inputs] or [0]))
        left = -(sum(widths[number] + PADDING for number in row) - PADDING) / 2
        for number in row:
            xs[number], left = left + widths[number] / 2, left + widths[number] + PADDING
    pitch = BOX_HEIGHT + GAP * (1 if isinstance(blueprint, Blueprint) else 2)
    ys = [PADDING + depth * pitch for depth in depths]
    half_width, marks = max(abs(xs[number]) + widths[number] / 2 for number in xs), []
    for target, box in enumerate(boxes):
        for source in box.inputs:
            if (span := depths[target] - depths[source]) == 1:
                path = f"M{xs[source]:g} {ys[source] + BOX_HEIGHT}L{xs[target]:g} {ys[target]}"
            else:  # The edge skips rows, so it curves around their boxes on the nearer side.
                side = 1 if xs[source] + xs[target] > 0 or (xs[source] + xs[target] == 0 and source % 2) else -1
                start, end = (
                    (xs[number] + side * widths[number] / 2, ys[number] + BOX_HEIGHT / 2) for number in (source, target)
                )
                between = [number for depth in range(depths[source], depths[target] + 1) for number in rows[depth]]
                bulge = max(side * xs[number] + widths[number] / 2 for number in between) + ARC * (1 + span**0.7)
                path = "M{0:g} {1:g}C{4:g} {1:g} {4:g} {3:g} {2:g} {3:g}".format(*start, *end, side * bulge)
                half_width = max(half_width, bulge)
            marks.append(Markup(f'<path d="{path}" fill="none" stroke="#7b8794" stroke-opacity="0.7"/>'))
    for number, box in enumerate(boxes):
        place = (
            f'x="{xs[number] - widths[number] / 2:g}" y="{ys[number]}" width="{widths[number]}" height="{BOX_HEIGHT}"'
        )
        marks.append(Markup(f'<rect {place} rx="5" fill="{FILLS.get(box.kind, OTHER_FILL)}" stroke="#9aa5b1"/>'))
        marks.append(Markup('<text x="{:g}" y="{}">{}</text>').format(xs[number], ys[number] + 15, box.label))
    width, height = 2 * (half_width + PADDING), max(ys) + BOX_HEIGHT + PADDING
    return Markup(
        '<svg role="img" aria-label="The architecture" viewBox="{:g} 0 {:g} {}" width="{:g}" font-size="12" '
        'text-anchor="middle" fill="#3e4c59">{}</svg>'
    ).format(-width / 2, width, height, width, Markup().join(marks))


def _layer_boxes(blueprint: Blueprint) -> list[Box]:
    boxes = []
    for layer in blueprint.layers:
        shape = layer.out_shape
        label = f"{layer.op} {shape if shape.height * shape.width > 1 else shape.channels}"
        if layer.op == "conv":
            stride = "" if layer.stride == (1, 1) else f" /{layer.stride[0]}x{layer.stride[1]}"
            label = f"{layer.kernel[0]}x{layer.kernel[1]}, {shape.channels}{stride}"
        boxes.append(Box(label, layer.op, list(layer.inputs)))
    return boxes


def _cell_boxes(cell: Cell) -> list[Box]:
    """Return the boxes of a recurrent cell.

    A binary operation shares a box with the activation that follows it, unless its result is the memory state c.
    """
    boxes: list[Box] = []
    numbers: dict[str, int] = {}
    for name, op, inputs in cell.equations:
        if op not in FORMULAS and inputs[0] != cell.memory:
            numbers[name] = number = numbers[inputs[0]]
            boxes[number] = boxes[number]._replace(label=f"{boxes[number].label} {op}")
        else:
            sources = [numbers[operand] for operand in inputs if operand in numbers]
            label = f"{op} c'" if PREVIOUS_CELL in inputs else op
            numbers[name] = len(boxes)
            boxes.append(Box(label, "memory" if PREVIOUS_CELL in inputs else "node" if sources else "conv", sources))
    memory = boxes[numbers[cell.memory]]
    boxes[numbers[cell.memory]] = Box(f"{memory.label} → c", "memory", memory.inputs)
    return [*boxes, Box("h", "image", [numbers[cell.hidden]])]
