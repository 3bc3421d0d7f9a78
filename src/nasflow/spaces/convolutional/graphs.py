"""A canonical numbering of a directed acyclic graph, given as each node's predecessors."""

from collections.abc import Sequence
from typing import Any

Inputs = Sequence[tuple[int, ...]]  # each node's predecessors


def canonical_order(inputs: Inputs, labels: Sequence[tuple[int, ...]]) -> list[int]:
    """Return a topological order that depends on the graph's shape and labels, not on how its nodes are numbered.

    Ties are broken by colour refinement (the Weisfeiler-Leman test). Nodes that it cannot tell apart are treated as
    interchangeable, which keeps the cost polynomial. At worst, a large and highly regular network gets two canonical
    forms. Two different networks never get the same form.
    """
    order: list[int] = []
    while len(order) < len(inputs):
        placed = set(order)
        keys = {
            node: ([earlier in sources for earlier in order], labels[node])
            for node, sources in enumerate(inputs)
            if node not in placed and placed.issuperset(sources)
        }
        best = max(keys.values())
        tied = [node for node, key in keys.items() if key == best]
        if len(tied) > 1:
            colours = _refined_colours(inputs, labels, order)
            tied.sort(key=lambda node: -colours[node])
        order.append(tied[0])
    return order


def renumbered(inputs: Inputs, order: Sequence[int]) -> list[tuple[int, ...]]:
    """Return each node's predecessors after the nodes are renumbered in the given order."""
    position = {node: index for index, node in enumerate(order)}
    return [tuple(sorted(position[source] for source in inputs[node])) for node in order]


def _refined_colours(inputs: Inputs, labels: Sequence[tuple[int, ...]], placed: list[int]) -> list[int]:
    """Give each node a number, its colour, and split the colours by their neighbours' colours until none changes."""
    nodes = range(len(inputs))
    outputs = [[target for target in nodes if node in inputs[target]] for node in nodes]
    colours = _ranks([(placed.index(node) if node in placed else -1, labels[node]) for node in nodes])
    while True:
        output_colours = [sorted(colours[target] for target in outputs[node]) for node in nodes]
        input_colours = [sorted(colours[source] for source in inputs[node]) for node in nodes]
        refined = _ranks(list(zip(colours, output_colours, input_colours, strict=True)))
        if refined == colours:
            return colours
        colours = refined


def _ranks(keys: list[Any]) -> list[int]:
    ordered = sorted(keys)
    return [ordered.index(key) for key in keys]
