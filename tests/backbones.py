"""Tiny untrained backbones and easy photos, so that the pretrained space is tested with no download."""

import json

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_file

from nasflow.spaces.pretrained.network import backbone_network

FAMILIES = {
    "resnet": ("resnet18", {"channels": [8, 8, 16, 16], "layers": [1, 2, 3, 2], "zero_init_last": False}),
    "convnext": ("convnext_atto", {"dims": [8, 8, 16, 16], "depths": [1, 2, 3, 2], "ls_init_value": 0.5}),
    "mobilenet": ("mobilenetv3_small_050", {}),
    "efficientnet": ("test_efficientnet", {}),
    "vit": ("vit_tiny_patch16_224", {"embed_dim": 12, "depth": 8}),
    "mobilenet4": ("mobilenetv4_conv_small_035", {}),
    "dinov2": ("vit_small_patch14_dinov2", {"embed_dim": 12, "depth": 4, "img_size": 56}),
    "uncut": ("test_byobnet", {}),
    "fixed": ("pit_ti_224", {}),
}


def backbone_folder(parent, family):
    architecture, arguments = FAMILIES[family]
    if not (folder := parent / family).exists():
        folder.mkdir(parents=True)
        torch.manual_seed(0)
        save_file(backbone_network(architecture, arguments).state_dict(), folder / "model.safetensors")
        config = {"architecture": architecture, "model_args": arguments, "pretrained_cfg": {"license": "mit"}}
        (folder / "config.json").write_text(json.dumps(config))
    return str(folder)


def photo_folder(folder, size=(64, 48), mode="RGB", count=16, noise=20):
    """Three classes of noisy stripes. `size` is the width and the height."""
    rng, (rows, columns) = np.random.default_rng(0), np.mgrid[: size[1], : size[0]]
    for split in ("train", "val", "test"):
        for name, position in {"across": rows, "down": columns, "plain": 0 * rows}.items():
            (folder / split / name).mkdir(parents=True)
            for number in range(count if split == "train" else count // 2):
                stripes = 128 + 70 * np.sin(position / 3 + rng.uniform(0, 6))
                pixels = rng.normal(stripes[..., None], noise, (*rows.shape, 3)).clip(0, 255).astype(np.uint8)
                Image.fromarray(pixels).convert(mode).save(folder / split / name / f"{number}.png")
    return str(folder)
