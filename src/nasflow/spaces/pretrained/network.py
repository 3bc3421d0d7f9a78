"""An image classifier made of some of the blocks of a pretrained timm network.

This file needs only torch and timm, because an export's model.py is a copy of it.
"""

from collections.abc import Sequence
from typing import Any

import torch
from timm import models
from torch import Tensor, nn
from torch.nn import functional

# A backbone is divided into at most this many stages.
STAGES = 4
# A stage whose weights have this root mean square, as in ConvNeXt or MobileNet's last stage, needs no correction of its
# learning rate.
REFERENCE_WEIGHT_RMS = 0.07
# A network without batch norm, such as ConvNeXt or a transformer, is spoiled by more than this share of the usual rate.
RATE_WITHOUT_BATCH_NORM = 0.2


def backbone_network(architecture: str, arguments: dict[str, Any]) -> Any:
    """Build an untrained timm network with no classifier."""
    return models.model_entrypoint(architecture)(**arguments | {"pretrained": False, "num_classes": 0})


def stages_of(backbone: Any, size: Sequence[int], keeps_bottleneck: bool = False) -> list[list[nn.Module]]:
    """Split a timm network into stages of blocks, for images of this height and width.

    The stem belongs to the first block. A network of an unknown family is a single block. With `keeps_bottleneck`,
    the last block of a network like MobileNet also passes its input on.
    """
    stages: list[list[nn.Module]]
    if isinstance(backbone, models.ResNet):
        stem: nn.Module = nn.Sequential(backbone.conv1, backbone.bn1, backbone.act1, backbone.maxpool)
        stages = [list(backbone.get_submodule(f"layer{number + 1}").children()) for number in range(STAGES)]
    elif isinstance(backbone, models.ConvNeXt):
        convnext: Any = backbone
        stem = convnext.stem
        stages = [[nn.Sequential(each.downsample, each.blocks[0]), *each.blocks[1:]] for each in convnext.stages]
    elif isinstance(backbone, models.EfficientNet | models.MobileNetV3):
        stem, stages = nn.Sequential(backbone.conv_stem, backbone.bn1), _by_resolution(backbone.blocks)
        if isinstance(backbone, models.EfficientNet):
            stages[-1].append(nn.Sequential(backbone.conv_head, backbone.bn2))
        if keeps_bottleneck:
            stages[-1][-1] = WithInput(stages[-1][-1])
    elif type(backbone) is models.VisionTransformer and len(backbone.blocks) >= STAGES:
        blocks, stem = list(backbone.blocks), Tokens(backbone, size)
        stages = [blocks[len(blocks) * n // STAGES : len(blocks) * (n + 1) // STAGES] for n in range(STAGES)]
    else:
        return [[backbone]]
    stages[0][0] = nn.Sequential(stem, stages[0][0])
    return stages


def _by_resolution(groups: Any) -> list[list[nn.Module]]:
    """Merge timm's groups of blocks into stages, starting a stage at each group that halves the resolution.

    If that gives more than `STAGES` stages, the earliest ones are joined.
    """
    stages: list[list[nn.Module]] = [[]]
    for group in groups:
        if any(getattr(layer, "stride", 1) in (2, (2, 2)) for layer in group[0].modules()):
            stages.append([])
        stages[-1] += group
    first = max(1, len(stages) - STAGES + 1)
    return [[block for stage in stages[:first] for block in stage], *stages[first:]]


class WithInput(nn.Module):
    """A block whose input is joined to its output.

    The last block of a MobileNet widens its features for ImageNet's classes, and drops some that other data needs.
    """

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        self.block = block

    def forward(self, activations: Tensor) -> Tensor:
        return torch.cat([self.block(activations), activations], 1)


class Tokens(nn.Module):
    """The stem of a vision transformer, which turns an image into tokens.

    It is the transformer without its blocks, and with its position embedding resampled to the image size.
    """

    def __init__(self, transformer: Any, size: Sequence[int]) -> None:
        super().__init__()
        transformer.set_input_size(img_size=tuple(size))
        transformer.blocks = transformer.norm = transformer.fc_norm = transformer.attn_pool = nn.Identity()
        self.transformer = transformer

    def forward(self, image: Tensor) -> Tensor:
        tokens: Tensor = self.transformer.forward_features(image)
        return tokens


def pooled(activations: Tensor) -> Tensor:
    """Reduce a stage's output to one vector for each image."""
    if activations.ndim == 4:
        return activations.mean((2, 3))
    if activations.ndim == 3:  # a transformer's tokens, of which the first is usually the class token
        tokens = functional.layer_norm(activations, [int(activations.shape[2])])  # ONNX needs a constant here.
        return torch.cat([tokens[:, 0], tokens.mean(1)], 1)
    return activations


class Model(nn.Module):
    """The kept blocks of a backbone, and a linear classifier on their standardised features."""

    image_mean: Tensor
    image_std: Tensor
    feature_mean: Tensor
    feature_std: Tensor

    def __init__(
        self,
        backbone: nn.Module,
        kept: Sequence[str],
        input_size: Sequence[int],
        backbone_size: Sequence[int],
        mean: Sequence[float],
        std: Sequence[float],
        features: int,
        classes: int,
        keeps_bottleneck: bool = False,
    ) -> None:
        """Build the model. `kept` has a string of bits for each stage that is used, with 1 for each kept block."""
        super().__init__()
        self.input_size, self.backbone_size = tuple(input_size), tuple(backbone_size)
        self.frozen_stages, self.freezes_statistics = 0, False
        self.stages = nn.Sequential()
        for blocks, bits in zip(stages_of(backbone, backbone_size, keeps_bottleneck), kept, strict=False):
            self.stages.append(nn.Sequential(*(block for block, bit in zip(blocks, bits, strict=True) if bit == "1")))
        self.classifier = nn.Linear(features, classes)
        self.register_buffer("image_mean", torch.tensor(mean).view(-1, 1, 1))
        self.register_buffer("image_std", torch.tensor(std).view(-1, 1, 1))
        self.register_buffer("feature_mean", torch.zeros(features))
        self.register_buffer("feature_std", torch.ones(features))

    def forward(self, image: Tensor) -> Tensor:
        """Return logits for floats between 0 and 1 of shape (batch, channel, *input_size)."""
        return self.classified(self.pooled_features(image))

    def classified(self, features: Tensor) -> Tensor:
        logits: Tensor = self.classifier((features - self.feature_mean) / self.feature_std)
        return logits

    @property
    def has_class_maps(self) -> bool:
        return any(isinstance(layer, nn.Conv2d) for layer in self.stages[-1].modules()) and len(self.stages) > 1

    def class_maps(self, image: Tensor) -> Tensor:
        """Return each output's class activation map, whose mean is that output less a constant."""
        weight = self.classifier.weight / self.feature_std
        return functional.conv2d(self.stages(self.normalised(image)), weight[:, :, None, None])

    def put_head(self, mean: Tensor, std: Tensor, weight: Tensor, bias: Tensor) -> None:
        tensors = {"feature_mean": mean, "feature_std": std, "classifier.weight": weight, "classifier.bias": bias}
        self.load_state_dict(tensors, strict=False)

    def pooled_features(self, image: Tensor) -> Tensor:
        return pooled(self.stages(self.normalised(image)))

    def normalised(self, image: Tensor) -> Tensor:
        """Turn images into the backbone's input. A grey image is repeated in each of the backbone's channels."""
        # A training may feed crops that already have the size that it wants.
        if self.backbone_size != self.input_size and (not self.training or image.shape[2:] == self.input_size):
            image = functional.interpolate(image, self.backbone_size, mode="bilinear")
        return (image - self.image_mean) / self.image_std

    def freeze(self, stages: int, statistics: bool = False) -> None:
        """Freeze the first `stages` stages, but never the last, and if asked the batch-norm statistics of all."""
        self.frozen_stages, self.freezes_statistics = min(stages, len(self.stages) - 1), statistics
        self.stages[: self.frozen_stages].requires_grad_(False)

    def train(self, mode: bool = True) -> "Model":
        super().train(mode)
        self.stages[: None if self.freezes_statistics else self.frozen_stages].eval()
        return self

    @torch.no_grad()
    def rate_scales(self, decay: float) -> list[tuple[nn.Module, float]]:
        """List the parts from the classifier down, each with the factor by which its learning rate is multiplied.

        The factor shrinks by `decay` with each stage below the classifier. It is also proportional to the root mean
        square of the stage's weights, which differs tenfold among backbones.
        """
        scales: list[tuple[nn.Module, float]] = [(part, 1) for part in self.children() if part is not self.stages]
        has_batch_norm = any(isinstance(layer, nn.BatchNorm2d) for layer in self.modules())
        scale = (1 if has_batch_norm else RATE_WITHOUT_BATCH_NORM) / REFERENCE_WEIGHT_RMS
        for depth, stage in enumerate(reversed(list(self.stages)), 1):
            weights = torch.cat([tensor.flatten() for tensor in stage.parameters() if tensor.ndim > 1])
            scales.append((stage, scale * decay**depth * float(weights.square().mean().sqrt())))
        return scales
