"""Running images through a cut-down network, and sharing that work among networks that begin with the same blocks."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from nasflow.spaces.pretrained.network import Model, pooled

BATCH = 16  # small enough for a batch's activations to stay in a CPU's cache
STATISTICS_IMAGES, STATISTICS_BATCH = 128, 64
# Each stage's output is rounded to this type whether or not it is kept, so a score never depends on what was kept.
KEPT_TYPE = torch.bfloat16

Images = Callable[[slice], Tensor]  # gives a range of the probe's images, as a network's input


@torch.no_grad()
def retake_statistics(network: Model, images: Images, count: int, pulse: Callable[[], None]) -> None:
    """Measure the batch-norm statistics on the first `count` images, since blocks and sizes have changed them."""
    layers = [layer for layer in network.eval().modules() if isinstance(layer, nn.BatchNorm2d)]
    momenta, count = [layer.momentum for layer in layers], min(count, STATISTICS_IMAGES)
    for layer in layers:
        layer.reset_running_stats()
        layer.train().momentum = None  # a plain average over the batches
    for start in range(0, max(1, count - 1) if layers else 0, STATISTICS_BATCH):  # a batch needs two images
        pulse()
        network(images(slice(start, min(count, start + STATISTICS_BATCH))))
    for layer, momentum in zip(layers, momenta, strict=True):
        layer.eval().momentum = momentum


class Pooled(NamedTuple):
    """The key of a stage's pooled output, where a bare prefix is the key of its whole output."""

    prefix: Hashable


class SharedFeatures:
    """The outputs of the stages that this worker has run lately, up to a number of bytes."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.kept: OrderedDict[Hashable, list[Tensor]] = OrderedDict()  # the least recently used first

    @torch.no_grad()
    def features(
        self, network: Model, prefixes: Sequence[Hashable], images: Images, count: int, pulse: Callable[[], None]
    ) -> Tensor:
        """Return the pooled features of `count` images. `prefixes` names the network up to the end of each stage."""
        if known := self._get(Pooled(prefixes[-1])):
            return torch.cat(known)
        done = max((number + 1 for number, prefix in enumerate(prefixes[:-1]) if prefix in self.kept), default=0)
        shared = self._get(prefixes[done - 1]) if done else None
        new: dict[Hashable, list[Tensor]] = {}
        room = self.max_bytes // 2  # the rest is for what earlier networks left
        for batch, start in enumerate(range(0, count, BATCH)):
            pulse()
            activations = shared[batch].float() if shared else network.normalised(images(slice(start, start + BATCH)))
            outputs = {}
            for prefix, stage in zip(prefixes[done:], network.stages[done:], strict=True):
                outputs[prefix] = stage(activations).to(KEPT_TYPE)
                activations = outputs[prefix].float()
                new.setdefault(Pooled(prefix), []).append(pooled(activations))
            for prefix, output in reversed(outputs.items()):  # the deepest stages save the most and take the least
                if not batch and (size := output[0].nbytes * count) <= room:
                    new[prefix], room = [], room - size
                if prefix in new:
                    new[prefix].append(output)
        self.kept |= new
        self._evict()
        return torch.cat(new[Pooled(prefixes[-1])])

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
