"""Computing a network's outputs for a split's images once, and sharing them among workers through the store."""

import hashlib
import random
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from nasflow.common.sigterm import Terminated
from nasflow.data.images import Split
from nasflow.store.base import Store
from nasflow.tasks.images.batches import DeviceImages
from nasflow.tasks.images.settings import ImageTraining
from nasflow.training.hooks import CheckpointHooks
from nasflow.training.weights import pack_tensors, unpack_tensors

FOLDER = "features"
BATCH = 16  # small enough for a batch's activations to stay in a CPU's cache
CHUNK = 128  # This many images' outputs make one stored object.

Encode = Callable[[Tensor], Tensor]  # This maps images with values from 0 to 1 to one vector for each image.


class Encoder(NamedTuple):
    """A network whose outputs are stored. It is loaded only if some are missing."""

    identity: str  # This differs between any two networks whose outputs differ.
    load: Callable[[], tuple[Encode, tuple[int, ...]]]  # This returns the network and its input's height and width.


@torch.no_grad()
def stored_outputs(
    store: Store, encoder: Encoder, images: DeviceImages, split: Split, count: int, hooks: CheckpointHooks
) -> Tensor:
    """Return the encoder's outputs for a split's first `count` images, computing those that the store lacks.

    A damaged chunk is computed again. The chunks are taken in a random order, so that workers that start together
    divide the work. That order changes no result.
    """
    folder, load = f"{FOLDER}/{hashlib.sha256(encoder.identity.encode()).hexdigest()[:16]}", cache(encoder.load)
    starts, chunks = range(0, count, CHUNK), {}
    for start in random.Random().sample(starts, len(starts)):
        hooks.pause()
        if not (chunk := unpack_tensors(store.get(key := f"{folder}/{split}-{start:07d}.safetensors") or b"")):
            if hooks.is_ending():
                raise Terminated
            with torch.random.fork_rng([]):
                encode, size = load()
            view, outputs = images.unnormalised(size), []
            for pixels in view.pixels[start : start + CHUNK].split(BATCH):
                hooks.pulse()
                outputs.append(encode(view.prepared(pixels.to(view.device), ImageTraining(), at_random=False)))
            hooks.pause()
            store.put(key, pack_tensors(chunk := {"outputs": torch.cat(outputs).half()}))
        chunks[start] = chunk["outputs"].to(images.device)
    return torch.cat([chunks[start] for start in starts])[:count]
