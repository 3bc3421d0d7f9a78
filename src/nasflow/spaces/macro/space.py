"""Zoph and Le's convolutional space (2017): each layer's filters, and the earlier layers that feed it."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from nasflow.data.shapes import Dimensions
from nasflow.spaces.convolutional.blueprint import Blueprint, odd_kernel
from nasflow.spaces.convolutional.graphs import canonical_order, renumbered
from nasflow.spaces.convolutional.space import ConvolutionalSpace
from nasflow.spaces.decisions import Decision
from nasflow.spaces.macro.genotype import MAX_DEPTH, MAX_FILTERS, MAX_STRIDE, Convolution, Network, parse

# This maps each option of the `predict` setting to the switch that stands for it in a genotype.
SWITCH_OF = {"batch_norm": "nobn", "contrast_norm": "lcn", "pooling": "pool"}


class MacroSpace(ConvolutionalSpace):
    """The space of convolutional networks in which each layer chooses its filters and its skip connections.

    The depth can grow as the search goes on.
    """

    kind: Literal["macro"] = "macro"
    depth: int = Field(6, ge=1, le=MAX_DEPTH)
    grow_by: int = Field(2, ge=0)
    grow_every: int = Field(1600, ge=1)
    max_depth: int = Field(20, ge=1, le=MAX_DEPTH)
    filter_sizes: list[Annotated[int, AfterValidator(odd_kernel)]] = Field([1, 3, 5, 7], min_length=1)
    filters: list[Annotated[int, Field(ge=1, le=MAX_FILTERS)]] = Field([24, 36, 48, 64], min_length=1)
    strides: list[Annotated[int, Field(ge=1, le=MAX_STRIDE)]] = Field([1], min_length=1)
    rates: list[Annotated[float, Field(ge=1e-12, le=1e6)]] = Field([])
    predict: list[Literal["batch_norm", "contrast_norm", "pooling"]] = Field([])
    block: int = Field(1, ge=1, le=8)
    pool_at: list[Annotated[int, Field(ge=1)]] = Field([])
    added_filters: int = Field(0, ge=0, le=MAX_FILTERS)

    def decisions(self, child: int) -> list[Decision]:
        grown = self.depth + self.grow_by * (child // self.grow_every)
        decisions = [Decision("rate", len(self.rates), 0)] if self.rates else []
        for layer in range(max(self.depth, min(grown, self.max_depth))):
            name = f"layer{layer + 1}"
            decisions += [Decision(f"{name}.{key}", len(options), layer) for key, options in self._choices().items()]
            decisions += [Decision(f"{name}.from{source + 1}", 2, layer, source) for source in range(layer)]
        return decisions

    def decode(self, values: Sequence[int]) -> str:
        choices, remaining = self._choices(), list(reversed(values))
        network = Network([], [], self.rates[remaining.pop()] if self.rates else None)
        while remaining:
            chosen = {key: options[remaining.pop()] for key, options in choices.items()}
            network.inputs.append(tuple(source for source in range(len(network.layers)) if remaining.pop()))
            network.layers.append(Convolution(**chosen))
        return str(network)

    def format_genotype(self, genotype: str) -> str:
        return str(parse(genotype))

    def canonical(self, genotype: str) -> str:
        layers, inputs, rate = parse(genotype)
        # `pool_at` refers to layers by number, so reordering the layers would change the network.
        order = range(len(layers)) if self.pool_at else canonical_order(inputs, layers)
        return str(Network([layers[index] for index in order], renumbered(inputs, order), rate))

    def training_of(self, genotype: str) -> dict[str, Any]:
        return {"lr": parse(genotype).rate} if "@" in genotype else {}

    def blueprint(self, genotype: str, data: Dimensions) -> Blueprint:
        layers, inputs, _ = parse(genotype)
        network = Blueprint(data)
        maps = _FeatureMaps(network, network.downsample(self.downsample))
        blocks: list[list[int]] = []
        for layer, sources in zip(layers, inputs, strict=True):
            block_inputs = [output for source in sources for output in blocks[source]]
            blocks.append(self._add_block(maps, layer, block_inputs, blocks))
        consumed = {source for sources in inputs for source in sources}
        unread = [output for index, block in enumerate(blocks) if index not in consumed for output in block]
        network.classifier(network.average(maps.current(unread)), data.outputs)
        return network

    def _add_block(
        self, maps: "_FeatureMaps", layer: Convolution, inputs: list[int], earlier: list[list[int]]
    ) -> list[int]:
        """Add the block of convolutions for one layer of the genotype, and return the indices of its outputs.

        Each convolution reads the block's inputs and the block's earlier convolutions. All the convolutions are outputs
        of the block.
        """
        network = maps.network
        block: list[int] = []
        kernel, stride = (layer.height, layer.width), (layer.stride_height, layer.stride_width)
        filters = layer.filters + self.added_filters
        for number in range(len(earlier) * self.block + 1, (len(earlier) + 1) * self.block + 1):
            sources = maps.current([*(inputs or [maps.image]), *block])
            last = network.conv(str(number), sources, filters, kernel, stride, "concat", batch_norm=not layer.nobn)
            if layer.lcn:
                last = network.contrast(f"{number}.lcn", last)
            if layer.pool:
                last = network.pool(f"{number}.pool", last, 2)
            block.append(maps.add(last))
            if number in self.pool_at:
                maps.poolings += 1
        return block

    def _choices(self) -> dict[str, list[int]]:
        choices = {"height": self.filter_sizes, "width": self.filter_sizes, "filters": self.filters}
        if self.strides != [1]:
            choices |= {"stride_height": self.strides, "stride_width": self.strides}
        return choices | {switch: [0, 1] for name, switch in SWITCH_OF.items() if name in self.predict}


class _FeatureMaps:
    """Tracks the feature maps built so far, and pools them on demand to the current resolution.

    The resolution halves after each layer listed in `pool_at`. A skip connection that crosses such a layer must be
    pooled too, or concatenation would zero-pad the other inputs back to the larger size.
    """

    def __init__(self, network: Blueprint, image: int) -> None:
        self.network, self.image = network, image
        self.poolings = 0  # how many of the `pool_at` layers have been passed
        # For each feature map's layer, `latest` holds its most pooled copy and the value of `poolings` for that copy.
        self.latest = {image: (image, 0)}

    def add(self, layer: int) -> int:
        self.latest[layer] = (layer, self.poolings)
        return layer

    def current(self, maps: list[int]) -> list[int]:
        """Return the layers that give these feature maps at the current resolution, adding poolings where needed."""
        for layer in maps:
            copy, poolings_done = self.latest[layer]
            for _ in range(poolings_done, self.poolings):
                copy = self.network.pool(f"{self.network.layers[copy].name}.pool", copy, 2)
            self.latest[layer] = (copy, self.poolings)
        return [self.latest[layer][0] for layer in maps]
