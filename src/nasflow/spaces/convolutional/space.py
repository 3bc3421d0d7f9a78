"""The base of the spaces whose networks are built from a blueprint of layers."""

from abc import abstractmethod
from typing import TYPE_CHECKING

from pydantic import Field

from nasflow.data.shapes import Dimensions
from nasflow.spaces.base import SearchSpace
from nasflow.spaces.convolutional.blueprint import Blueprint
from nasflow.tasks.images.settings import ImageTraining

if TYPE_CHECKING:
    from torch import nn


class ConvolutionalSpace(SearchSpace):
    """A space of image classifiers that start with optional strided convolutions."""

    # This is how many times the image is halved before the searched layers. By default its size decides.
    downsample: int | None = Field(None, ge=0, le=8)

    @abstractmethod
    def blueprint(self, genotype: str, data: Dimensions) -> Blueprint: ...

    def module(self, genotype: str, data: Dimensions, training: ImageTraining) -> "nn.Module":
        from nasflow.spaces.convolutional.network import ConvNet

        return ConvNet(self.blueprint(genotype, data), training.bn_epsilon)
