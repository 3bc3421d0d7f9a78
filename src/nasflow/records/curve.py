"""Learning curves. They are packed as bytes, since parsing a long search's million epochs would take seconds."""

import math
import struct
from base64 import b64decode, b64encode
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator

POINT = struct.Struct("<Idd")  # A point is an epoch, a loss and a validation score. NaN stands for none.


@dataclass(slots=True)
class CurvePoint:
    """The training loss of one epoch, and its validation score if the epoch was scored."""

    epoch: int
    loss: float | None  # A command need not report its loss.
    validation: float | None = None

    def __str__(self) -> str:
        return f"epoch {self.epoch}" + ("" if self.loss is None else f": loss {self.loss:.4f}")


@dataclass(frozen=True, slots=True)
class Curve:
    """An immutable sequence of curve points, packed as bytes."""

    packed: bytes = b""

    def __len__(self) -> int:
        return len(self.packed) // POINT.size

    def __getitem__(self, index: int) -> CurvePoint:
        epoch, *values = POINT.unpack_from(self.packed, range(len(self))[index] * POINT.size)
        return CurvePoint(epoch, *(None if math.isnan(value) else value for value in values))

    def __iter__(self) -> Iterator[CurvePoint]:
        return map(self.__getitem__, range(len(self)))

    def extended(self, *points: CurvePoint) -> "Curve":
        packed = (
            POINT.pack(point.epoch, *(math.nan if value is None else value for value in (point.loss, point.validation)))
            for point in points
        )
        return Curve(self.packed + b"".join(packed))


# A pydantic field of this type holds a Curve, and is written to JSON as base64.
CurveField = Annotated[
    Curve,
    PlainValidator(lambda given: given if isinstance(given, Curve) else Curve(b64decode(str(given), validate=True))),
    PlainSerializer(lambda curve: b64encode(curve.packed).decode()),
]
