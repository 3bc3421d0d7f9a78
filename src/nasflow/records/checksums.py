"""The checksum that every stored object carries inside itself, so that it stays valid JSON or safetensors.

The checksum is the first key of a JSON record, or the only metadata of a safetensors header. It is the CRC-32 of all
the bytes that follow it.
"""

import re
import zlib
from collections.abc import Iterable

BLANK = {"crc32": "00000000"}  # An object is serialised with this placeholder, which `with_checksum` then overwrites.
# This finds the checksum at the start of a JSON record, or after the 8-byte header length of a safetensors file.
CHECKSUM = re.compile(rb'(?:\{|.{8}\{"__metadata__":\{)"crc32":"(.{8})"', re.DOTALL)


def with_checksum(start: bytes, rest: Iterable[bytes] = ()) -> bytes:
    """Fill in the blank checksum of an object. A large object may be given as its `start` and its other chunks."""
    match = CHECKSUM.match(start)
    assert match, "the object was written without the blank checksum"
    return start[: match.start(1)] + _crc(match, rest) + start[match.end(1) :]


def is_damaged(start: bytes, rest: Iterable[bytes] = ()) -> bool:
    """Check whether an object differs from its checksum. Objects of format 3 have no checksum, and pass."""
    match = CHECKSUM.match(start)
    return match is not None and match[1] != _crc(match, rest)


def _crc(match: re.Match[bytes], rest: Iterable[bytes]) -> bytes:
    crc = zlib.crc32(memoryview(match.string)[match.end(1) :])
    for chunk in rest:
        crc = zlib.crc32(chunk, crc)
    return b"%08x" % crc
