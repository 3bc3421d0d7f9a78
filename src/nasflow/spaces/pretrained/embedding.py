"""The joined features of whole pretrained backbones, for probes that belong to no search."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file

from nasflow.data.shapes import Dimensions, Shape
from nasflow.spaces.base import SearchSpace
from nasflow.spaces.pretrained.features import BATCH
from nasflow.spaces.pretrained.network import Model, backbone_network
from nasflow.spaces.pretrained.pinning import Wishes, pinned_space
from nasflow.spaces.pretrained.space import PretrainedSpace

# Two unlike backbones make fewer of the same mistakes. These take about a minute for 1,000 photos on one core.
BACKBONES, SIDE = ["convnext_tiny.fb_in22k", "mobilenetv3_large_100.ra_in1k"], 128


class Embedder:
    """Runs the backbones that a spec's space names, at its largest size, or else the default ones."""

    def __init__(self, given: SearchSpace, image: Shape, size: tuple[int, int] | None) -> None:
        backbones, sizes = (given.backbones, given.sizes) if isinstance(given, PretrainedSpace) else (None, None)
        side = max(sizes) if sizes else None if size else SIDE
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        wanted = PretrainedSpace(backbones=backbones or BACKBONES, sizes=[side] if side else None)
        space, files, _ = pinned_space(wanted, None, image, Wishes(size, True, False, True))
        self.networks = []
        for (genotype, *_), backbone in zip(space.stock_networks(), space.pins.backbones.values(), strict=True):
            (network := backbone_network(backbone.architecture, backbone.arguments)).load_state_dict(
                load_file(files[backbone.key]), strict=False
            )
            model = Model(network, **space.model_arguments(genotype, Dimensions(1, image)))
            self.networks.append(model.eval().to(self.device, memory_format=torch.channels_last))  # type: ignore[call-overload]
        self.shape = Shape(image.channels, *self.networks[0].input_size)

    @torch.no_grad()
    def features(self, images: Iterator[NDArray[np.uint8]]) -> NDArray[Any]:
        """Return a row for each image. Each backbone's features have length 1, so that they all count alike."""
        rows = []
        while batch := [*islice(images, BATCH)]:
            inputs = torch.from_numpy(np.stack(batch)).to(self.device).permute(0, 3, 1, 2) / 255
            own = [torch.nn.functional.normalize(each.pooled_features(inputs)) for each in self.networks]
            rows.append(torch.cat(own, 1).cpu().numpy())
        return np.concatenate(rows) if rows else np.zeros((0, 0), np.float32)
