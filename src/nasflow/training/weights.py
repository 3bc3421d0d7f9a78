"""Serialising tensors for the store, as safetensors with a checksum."""

from collections import Counter
from collections.abc import Mapping

import torch
from safetensors import SafetensorError
from safetensors import torch as safetensors
from torch import Tensor

from nasflow.errors import DamagedError
from nasflow.records.cards import INT8_FILE
from nasflow.records.checksums import BLANK, is_damaged, with_checksum
from nasflow.store.base import Store


def pack_tensors(tensors: Mapping[str, Tensor]) -> bytes:
    """Serialise the tensors as safetensors with a checksum."""
    uses = Counter(each.untyped_storage().data_ptr() for each in tensors.values())
    # safetensors refuses tensors that share memory, as tied weights do, so those are copied.
    separate = {
        name: each.to("cpu", copy=uses[each.untyped_storage().data_ptr()] > 1).contiguous()
        for name, each in tensors.items()
    }
    return with_checksum(safetensors.save(separate, BLANK))


def unpack_tensors(content: bytes) -> dict[str, Tensor] | None:
    """Return the tensors, or None if the object is damaged."""
    try:
        return None if is_damaged(content) else safetensors.load(content)
    except SafetensorError:
        return None


def unpack_weights(content: bytes) -> dict[str, Tensor] | None:
    """Return a network's weights without any int8 file beside them, or None if the object is damaged."""
    if (tensors := unpack_tensors(content)) is not None:
        tensors.pop(INT8_FILE, None)
    return tensors


def read_weights(store: Store, key: str) -> dict[str, Tensor]:
    if (weights := unpack_weights(store.get(key) or b"")) is None:
        raise DamagedError(f"{store.location}/{key} is missing or damaged")
    return weights


def with_int8(weights: Mapping[str, Tensor], model: bytes) -> dict[str, Tensor]:
    """Add an int8 file to the weights as a tensor of bytes, so that both are stored, checked and deleted as one."""
    return {**weights, INT8_FILE: torch.frombuffer(bytearray(model), dtype=torch.uint8)}


def read_int8(store: Store, key: str) -> bytes:
    if INT8_FILE not in (tensors := unpack_tensors(store.get(key) or b"") or {}):
        raise DamagedError(f"{store.location}/{key} is missing or damaged")
    return tensors[INT8_FILE].numpy().tobytes()
