import pytest

from nasflow.runtimes import graphs
from nasflow.runtimes import timing as stopwatch
from nasflow.runtimes.requests import Timing


class MadeUpDevice:
    """Stands in for exporting and timing. A network takes 1 ms per million multiply-adds, times its `surprise`."""

    def __init__(self):
        self.load, self.timed, self.surprise = 1.0, [], lambda genotype: 1.0
        self.in_int8 = lambda genotype: 0.5

    def network_onnx(self, spec, dimensions, genotype, precision="float"):
        self.timed.append(genotype)
        size = {"multiply_adds": 1e8} if genotype == "resnet18" else spec.space.size(genotype, dimensions)
        return str(
            size["multiply_adds"] / 1e6 * self.surprise(genotype) * self.in_int8(genotype) ** (precision == "int8")
        ).encode()

    def time_model(self, runtime, model, *_):
        return Timing(ms=float(model) * self.load, reference_ms=self.load, machine="made up")


@pytest.fixture
def device(monkeypatch):
    made_up = MadeUpDevice()
    monkeypatch.setattr(graphs, "network_onnx", made_up.network_onnx)
    monkeypatch.setattr(graphs, "reference_onnx", lambda: b"reference")
    monkeypatch.setattr(stopwatch, "time_model", made_up.time_model)
    return made_up
