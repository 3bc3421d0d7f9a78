"""A family of small convolutional networks. nasflow calls `build` for each set of choices."""

from torch import nn

ACTIVATIONS = {"relu": nn.ReLU, "gelu": nn.GELU}


def build(choices, shape, classes):
    channels, height, width = shape
    layers = []
    for _ in range(choices["blocks"]):
        layers += [
            nn.Conv2d(channels, choices["width"], 3, padding=1),
            nn.BatchNorm2d(choices["width"]),
            ACTIVATIONS[choices["activation"]](),
        ]
        channels = choices["width"]
    if choices["head"] == "pooled":
        return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes))
    head = nn.Linear(channels * height * width, classes)
    return nn.Sequential(*layers, nn.Flatten(), nn.Dropout(choices["dropout"]), head)
