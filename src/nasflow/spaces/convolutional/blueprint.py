"""A convolutional network as a list of layers, from which its size, drawing and torch module are derived."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, log2, prod
from typing import Literal

from nasflow.data.shapes import Dimensions, Shape

Merge = Literal["sum", "concat"]
IMAGE = 0  # the index of the layer that stands for the input
# By default, images with a side longer than this are downsampled to about REDUCED_SIDE pixels.
LARGEST_UNREDUCED_SIDE = 64
REDUCED_SIDE = 32
STEM_WIDTHS = (16, 32)  # the output channels of the first downsampling convolution, and of the later ones


@dataclass(frozen=True)
class Layer:
    """One layer of a blueprint: its operation, the indices of its inputs, and its input and output shapes."""

    name: str
    op: Literal["image", "conv", "contrast", "pool", "average", "dense", "classifier"]
    inputs: tuple[int, ...]
    in_shape: Shape  # the shape after the inputs are merged
    out_shape: Shape
    merge: Merge = "sum"
    kernel: tuple[int, int] = (1, 1)
    stride: tuple[int, int] = (1, 1)
    dropout: float = 0.0
    padded: bool = True
    batch_norm: bool = False

    @property
    def identifier(self) -> str:
        """The layer's name in an exported model.py."""
        return ("layer" if self.name[0].isdigit() else "") + self.name.replace(".", "_")

    @property
    def weights(self) -> int:
        """The number of weights, not counting biases and batch norm."""
        if self.op == "conv":
            return self.in_shape.channels * self.out_shape.channels * prod(self.kernel)
        return prod(self.in_shape) * self.out_shape.channels if self.op in ("dense", "classifier") else 0

    @property
    def params(self) -> int:
        has_bias = self.op in ("conv", "dense", "classifier")
        per_channel = 2 if self.batch_norm else int(has_bias)  # batch norm has a scale and a shift
        return self.weights + per_channel * self.out_shape.channels


class Blueprint:
    """A convolutional network as a list of layers, described without torch.

    Each building method adds a layer and returns its index.
    """

    def __init__(self, data: Dimensions) -> None:
        assert data.image
        self.layers = [Layer("image", "image", (), data.image, data.image)]

    def exported_name(self, key: str) -> str:
        """Return the name that an export gives to a tensor of the torch module, such as "layers.3.0.weight"."""
        _, index, rest = key.split(".", 2)
        return f"{self.layers[int(index) + 1].identifier}.{rest}"

    def conv(
        self,
        name: str,
        inputs: Sequence[int],
        filters: int,
        kernel: tuple[int, int],
        stride: tuple[int, int] = (1, 1),
        merge: Merge = "sum",
        *,
        padded: bool = True,
        batch_norm: bool = True,
    ) -> int:
        """Add a convolution with optional batch norm and a ReLU. An input smaller than the kernel is always padded."""
        in_shape = self._merged(inputs, merge)
        padded = padded or in_shape.height < kernel[0] or in_shape.width < kernel[1]
        height, width = in_shape[1:] if padded else (in_shape.height - kernel[0] + 1, in_shape.width - kernel[1] + 1)
        out_shape = Shape(filters, ceil(height / stride[0]), ceil(width / stride[1]))
        return self._add(
            Layer(name, "conv", tuple(inputs), in_shape, out_shape, merge, kernel, stride, 0.0, padded, batch_norm)
        )

    def downsample(self, halvings: int | None) -> int:
        """Add `halvings` strided convolutions after the image, and return the last layer's index.

        By default a large image is reduced to about `REDUCED_SIDE`, the size that the spaces were designed for.
        """
        last, side = IMAGE, max(self.layers[IMAGE].out_shape[1:])
        if halvings is None:
            halvings = round(log2(side / REDUCED_SIDE)) if side > LARGEST_UNREDUCED_SIDE else 0
        for number in range(halvings):
            last = self.conv(f"down{number + 1}", [last], STEM_WIDTHS[min(number, 1)], (3, 3), (2, 2))
        return last

    def contrast(self, name: str, source: int) -> int:
        """Add a local contrast normalisation."""
        shape = self.layers[source].out_shape
        return self._add(Layer(name, "contrast", (source,), shape, shape))

    def pool(self, name: str, source: int, size: int) -> int:
        """Add a max pooling with a window of `size` and a stride of 2."""
        in_shape = self.layers[source].out_shape
        out_shape = Shape(in_shape.channels, ceil(in_shape.height / 2), ceil(in_shape.width / 2))
        return self._add(Layer(name, "pool", (source,), in_shape, out_shape, kernel=(size, size), stride=(2, 2)))

    def average(self, inputs: Sequence[int]) -> int:
        """Add a global average pooling of the concatenated inputs."""
        in_shape = self._merged(inputs, "concat")
        return self._add(Layer("average", "average", tuple(inputs), in_shape, Shape(in_shape.channels, 1, 1), "concat"))

    def dense(self, name: str, source: int, units: int, dropout: float) -> int:
        in_shape = self.layers[source].out_shape
        return self._add(Layer(name, "dense", (source,), in_shape, Shape(units, 1, 1), dropout=dropout))

    def classifier(self, source: int, classes: int) -> int:
        return self._add(
            Layer("classifier", "classifier", (source,), self.layers[source].out_shape, Shape(classes, 1, 1))
        )

    def size(self) -> dict[str, int]:
        """Count the parameters, the convolutions and their weights, and the multiply-adds for one image."""
        convolutions = [layer for layer in self.layers if layer.op == "conv"]
        return {
            "params": sum(layer.params for layer in self.layers),
            "convolutions": len(convolutions),
            "conv_weights": sum(layer.weights for layer in convolutions),
            "multiply_adds": sum(
                layer.weights * layer.out_shape.height * layer.out_shape.width for layer in self.layers
            ),
        }

    def _merged(self, inputs: Sequence[int], merge: Merge) -> Shape:
        channels, heights, widths = zip(*(self.layers[index].out_shape for index in inputs), strict=True)
        return Shape(sum(channels) if merge == "concat" else channels[0], max(heights), max(widths))

    def _add(self, layer: Layer) -> int:
        self.layers.append(layer)
        return len(self.layers) - 1


def odd_kernel(size: int) -> int:
    """Check that a kernel size is odd and in range, and return it. Only an odd kernel can be padded evenly."""
    if size % 2 == 0 or not 1 <= size <= 31:
        raise ValueError(f"a filter size must be odd and from 1 to 31, not {size}")
    return size
