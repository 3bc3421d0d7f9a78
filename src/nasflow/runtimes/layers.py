"""Finding a network's layers in its ONNX graph: the last linear one, the pooling before it, and the sensitive ones."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

AFTER_LAST_LAYER = {"Add", "Mul", "Identity", "Cast"}
BEFORE_LAST_LAYER = {"Sub", "Div", "Flatten", "Reshape", "Squeeze", "Identity"}
POOLS = {"ReduceMean", "GlobalAveragePool"}


class LastLayer(NamedTuple):
    """The names of the tensors around a network's last linear layer."""

    features: str  # This is the layer's input.
    pooled: str  # This is that input before it is standardised.
    weight: str  # This has a row for each output.
    bias: str
    feature_map: str | None  # If the features are the spatial mean of a tensor, this is that tensor.
    divisors: list[str]  # These divide that mean on its way to the layer.


def last_layer(graph: onnx.GraphProto) -> LastLayer | None:
    """Return the layer that gives the outputs, or None if that is not a plain linear layer."""
    layer = next(
        (node for node in _upstream(graph, graph.output[0].name) if node.op_type not in AFTER_LAST_LAYER), None
    )
    if not (layer and layer.op_type == "Gemm" and len(layer.input) == 3):
        return None
    if not any(each.name == "transB" and each.i for each in layer.attribute):
        return None
    pooled, feature_map, divisors = layer.input[0], None, list[str]()
    for node in _upstream(graph, layer.input[0]):
        if node.op_type not in BEFORE_LAST_LAYER:
            feature_map = node.input[0] if node.op_type in POOLS else None
            break
        pooled = node.input[0]
        divisors += node.input[1:] if node.op_type == "Div" else []
    return LastLayer(layer.input[0], pooled, layer.input[1], layer.input[2], feature_map, divisors)


def with_last_layer(model: bytes, weight: NDArray[Any], bias: NDArray[Any]) -> bytes:
    """Return the ONNX file with other weights in its last layer."""
    graph = (loaded := onnx.load_from_string(model)).graph
    layer = next(node for node in _upstream(graph, graph.output[0].name) if node.op_type == "Gemm")
    # The old weights may be shared with another layer that had equal values, so the new ones get names of their own.
    old, layer.input[1:] = {*layer.input[1:]}, ["refitted_weight", "refitted_bias"]
    used = {name for node in graph.node for name in node.input}
    for unused in [each for each in graph.initializer if each.name in old - used]:
        graph.initializer.remove(unused)
    graph.initializer.extend(map(numpy_helper.from_array, (weight, bias), layer.input[1:]))
    return bytes(loaded.SerializeToString())


def sensitive_layers(graph: onnx.GraphProto) -> list[str]:
    """Name the nodes that stay in floats: the image's normalisation, and everything from the last pooling on.

    They cost little, and they lose the most precision.
    """
    nodes = [node for node in graph.node if node.op_type not in ("Constant", "Identity")]
    first_convolution = next((at for at, node in enumerate(nodes) if node.op_type == "Conv"), 0)
    layer = last_layer(graph)
    start = layer and (layer.feature_map or layer.features)
    tail = max((at for at, node in enumerate(nodes) if start in node.input), default=len(nodes))
    return [node.name for node in [*nodes[:first_convolution], *nodes[tail:]]]


def depthwise_layers(graph: onnx.GraphProto) -> list[str]:
    return [node.name for node in graph.node if any(each.name == "group" and each.i > 1 for each in node.attribute)]


def _upstream(graph: onnx.GraphProto, tensor: str) -> Iterator[onnx.NodeProto]:
    """Yield the node that gives a tensor, then the node that gives its first input, and so on."""
    producers = {name: node for node in graph.node for name in node.output}
    while node := producers.get(tensor):
        yield node
        tensor = node.input[0] if node.input else ""
