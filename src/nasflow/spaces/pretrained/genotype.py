"""The text form of a network in the pretrained space, such as `resnet18.a1_in1k@96:11-10-11`."""

import re
import reprlib
from typing import NamedTuple

from nasflow.errors import InputError
from nasflow.spaces.choices.text import SEPARATOR

MIN_SIZE, MAX_SIZE = 32, 1024
FORM = re.compile(r"([\w.+-]{1,200})@([0-9]{1,4})(?::(1[01]{0,99}(?:-1[01]{0,99}){0,7}))?")


class Genotype(NamedTuple):
    """A parsed genotype: a backbone, the shorter side of its input images, and the blocks that it keeps.

    `kept` has a string for each stage, with 1 for a kept block and 0 for a dropped block. Stages beyond the end of
    `kept` are dropped. An empty `kept`, as in `resnet18.a1_in1k@96`, stands for the whole backbone.
    """

    backbone: str
    size: int
    kept: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.backbone}@{self.size}:{'-'.join(self.kept)}".removesuffix(":")

    @classmethod
    def parse(cls, text: str) -> "Genotype":
        if not (match := FORM.fullmatch("".join(text.partition(SEPARATOR)[0].split()))):
            raise InputError(
                f"bad pretrained genotype {reprlib.repr(text)}: give the backbone and the size, as in "
                "'resnet18.a1_in1k@96', and if you like a bit for each block, as in 'resnet18.a1_in1k@96:11-10-11'; "
                "a stage's first block is always kept"
            )
        if not MIN_SIZE <= int(match[2]) <= MAX_SIZE:
            raise InputError(f"the size in a pretrained genotype must be from {MIN_SIZE} to {MAX_SIZE}")
        return cls(match[1], int(match[2]), tuple(match[3].split("-")) if match[3] else ())
