"""A runtime that runs a file with the onnx package's own evaluator."""

import onnx
from onnx.reference import ReferenceEvaluator

from nasflow.runtimes.base import Runtime


class ReferenceSession:
    description = "ONNX's reference"

    def __init__(self, files, threads, provider="", inner=()):
        graph = (model := onnx.load_from_string(files[0])).graph
        self.evaluator, self.names = ReferenceEvaluator(model), [graph.output[0].name, *inner]
        self.input_shape, self.output_shape = (
            [side.dim_value for side in port.type.tensor_type.shape.dim[1:]]
            for port in (graph.input[0], graph.output[0])
        )

    def __call__(self, images):
        return self.evaluator.run(self.names, {"image": images})


class ReferenceRuntime(Runtime):
    session = ReferenceSession

    def require(self, quantises=False):
        pass
