"""Computing a network's features for a linear probe, with a cache for networks that begin with the same blocks."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import NamedTuple

import torch
from torch import Tensor

from nasflow.errors import NasflowError
from nasflow.records.trial import FEATURES_FOLDER
from nasflow.spaces.pretrained.network import Model, pooled
from nasflow.spaces.pretrained.space import CUTS
from nasflow.store.base import Store
from nasflow.training.hooks import CheckpointHooks
from nasflow.training.weights import pack_tensors, unpack_tensors

BATCH = 16  # small enough for a batch's activations to stay in a CPU's cache
# Each stage's output is rounded to this type even if it is not cached, so a score never depends on the cache's state.
CACHE_DTYPE = torch.bfloat16
MAX_STORED_OBJECTS, MAX_STORED_BYTES = 150, 2**24  # These bound a search's features in the store, and each one's size.

Images = Callable[[slice], Tensor]  # a function that returns a slice of the probe's images as a network's input


class Pooled(NamedTuple):
    """The cache key of a stage's pooled output. The unwrapped `prefix` is the key of the stage's full output."""

    prefix: Hashable


class SharedFeatures:
    """A least-recently-used cache of the outputs of backbone stages, which holds at most `max_bytes`.

    Pooled outputs are small, so they also go to the store, where the search's other workers find them.
    """

    def __init__(self, max_bytes: int, store: Store) -> None:
        self.max_bytes, self.store = max_bytes, store
        self.kept: OrderedDict[Hashable, list[Tensor]] = OrderedDict()  # the least recently used first

    @torch.no_grad()
    def features(
        self, network: Model, prefixes: list[Hashable], images: Images, count: int, hooks: CheckpointHooks
    ) -> Tensor:
        """Return the pooled features of `count` images, starting from the deepest stage output that is cached.

        `prefixes` has a cache key for each stage, which identifies the network from its input to the end of that stage.
        """
        if known := self._get(Pooled(prefixes[-1])):
            return torch.cat(known)
        hooks.pause()
        if (stored := self._read(prefixes[-1])) is not None:
            return stored.to(network.image_mean.device)
        cached_stages = max(
            (number + 1 for number, prefix in enumerate(prefixes[:-1]) if prefix in self.kept), default=0
        )
        cached_outputs = self._get(prefixes[cached_stages - 1]) if cached_stages else None
        new_entries: dict[Hashable, list[Tensor]] = {}
        room = self.max_bytes // 2  # one network may fill only half the cache, so that earlier entries survive
        for batch, start in enumerate(range(0, count, BATCH)):
            hooks.pulse()
            activations = (
                cached_outputs[batch].float()
                if cached_outputs
                else network.normalised(images(slice(start, start + BATCH)))
            )
            outputs = {}
            for prefix, stage in zip(prefixes[cached_stages:], network.stages[cached_stages:], strict=True):
                outputs[prefix] = stage(activations).to(CACHE_DTYPE)
                activations = outputs[prefix].float()
                new_entries.setdefault(Pooled(prefix), []).append(pooled(activations))
            # Cache the deepest stages first, since their outputs are the smallest and save the most computation. The
            # first batch decides which stages fit.
            for prefix, output in reversed(outputs.items()):
                if not batch and (size := output[0].nbytes * count) <= room:
                    new_entries[prefix], room = [], room - size
                if prefix in new_entries:
                    new_entries[prefix].append(output)
        self.kept |= new_entries
        self._evict()
        hooks.pause()
        self._share(
            {
                each: new_entries[Pooled(each)]
                for each in prefixes[max(cached_stages, min(CUTS) - 1) : -1] + prefixes[-1:]
            }
        )
        hooks.pulse()
        return torch.cat(new_entries[Pooled(prefixes[-1])])

    def shared_part(self, key: Hashable, compute: Callable[[], Tensor], hooks: CheckpointHooks) -> Tensor:
        """Return a tensor that another worker has stored under the key, or else compute it and store it."""
        hooks.pause()
        if (stored := self._read(key)) is not None:
            return stored
        features = compute().cpu()
        hooks.pause()
        with suppress(NasflowError):  # Another worker can compute them again.
            self._write(key, features)
        return features

    def _share(self, pooled_outputs: dict[Hashable, list[Tensor]]) -> None:
        with suppress(NasflowError):  # Another worker can compute them again.
            if len(self.store.keys(FEATURES_FOLDER)) < MAX_STORED_OBJECTS:
                for prefix, batches in pooled_outputs.items():
                    if (features := torch.cat(batches)).nbytes <= MAX_STORED_BYTES:
                        self._write(prefix, features)

    def _read(self, key: Hashable) -> Tensor | None:
        stored = unpack_tensors(self.store.get(_stored_key(key)) or b"")
        return stored["features"] if stored else None

    def _write(self, key: Hashable, features: Tensor) -> None:
        self.store.put(_stored_key(key), pack_tensors({"features": features}))

    def _evict(self) -> None:
        """Forget the least recently used outputs until the rest fit. Pooled outputs are small, so they go last."""
        sizes = {key: sum(batch.nbytes for batch in batches) for key, batches in self.kept.items()}
        excess = sum(sizes.values()) - self.max_bytes
        for key in sorted(sizes, key=lambda key: isinstance(key, Pooled)):
            if excess > 0:
                excess -= sizes[key]
                del self.kept[key]

    def _get(self, key: Hashable) -> list[Tensor] | None:
        if key in self.kept:
            self.kept.move_to_end(key)
        return self.kept.get(key)


def _stored_key(prefix: Hashable) -> str:
    return f"{FEATURES_FOLDER}/{hashlib.sha256(repr(prefix).encode()).hexdigest()}.safetensors"
