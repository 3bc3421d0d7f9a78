"""ResNet-18, the baseline network that a search's winner is compared with."""

from torch import nn
from torchvision.models import resnet18

from nasflow.data.shapes import Shape

LARGE_SIDE = 64  # images with a side longer than this get the ImageNet stem


def standard_network(image: Shape, classes: int) -> nn.Module:
    """Build an untrained ResNet-18.

    Small images get the usual CIFAR stem, since the ImageNet stem would shrink them to a few pixels.
    """
    model: nn.Module = resnet18(num_classes=classes)
    is_large = max(image.height, image.width) > LARGE_SIDE
    model.conv1 = nn.Conv2d(image.channels, 64, *((7, 2, 3) if is_large else (3, 1, 1)), bias=False)
    nn.init.kaiming_normal_(model.conv1.weight, mode="fan_out")
    if not is_large:
        model.maxpool = nn.Identity()
    return model
