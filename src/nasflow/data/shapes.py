"""The dimensions of the data, which a network's size depends on."""

from typing import NamedTuple


class Shape(NamedTuple):
    """The size of an image or of a feature map."""

    channels: int
    height: int
    width: int

    def __str__(self) -> str:
        return f"{self.height}x{self.width}x{self.channels}"


class Dimensions(NamedTuple):
    """What a space needs to know about the data in order to build a network."""

    outputs: int  # the number of classes, or the size of the vocabulary
    image: Shape | None = None
