"""A space with a kind of layer that nasflow has never heard of, and no blueprint."""

from nasflow.spaces.base import SearchSpace
from nasflow.spaces.decisions import Decision


class GatedSpace(SearchSpace):
    widths: tuple[int, ...] = (2, 4, 8)
    scored_by: str = "training"

    def decisions(self, child):
        return [Decision("width", len(self.widths), 0)]

    def decode(self, values):
        return str(self.widths[values[0]])

    def evaluator(self, stage):
        return self.scored_by if stage == "search" else "training"

    def module(self, genotype, data, training):
        from torch import nn

        width, (channels, rows, columns) = int(genotype), data.image
        gated = [nn.Conv2d(channels, 2 * width, 3, padding=1), nn.BatchNorm2d(2 * width), nn.GLU(1)]
        return nn.Sequential(*gated, nn.Flatten(), nn.Linear(width * rows * columns, data.outputs))
