"""Serialising tensors for the store, as safetensors with a checksum."""

from collections import Counter
from collections.abc import Mapping

from safetensors import SafetensorError
from safetensors import torch as safetensors
from torch import Tensor

from nasflow.errors import DamagedError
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


def read_weights(store: Store, key: str) -> dict[str, Tensor]:
    if (weights := unpack_tensors(store.get(key) or b"")) is None:
        raise DamagedError(f"{store.location}/{key} is missing or damaged")
    return weights
