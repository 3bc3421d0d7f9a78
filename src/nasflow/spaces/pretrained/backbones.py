"""Finding a backbone's weights, on the Hugging Face Hub or in a folder, and measuring its blocks."""

import logging
import os
from copy import deepcopy
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from pydantic import BaseModel, ValidationError
from safetensors import safe_open
from timm import models

from nasflow.common.files import STAND_INS, file_digest, stand_in
from nasflow.errors import InputError
from nasflow.spaces.module_size import measured
from nasflow.spaces.pretrained.network import backbone_network, pooled, stages_of
from nasflow.spaces.pretrained.pinned import Backbone, Block, NoWeightsError

WEIGHTS_FILE = "model.safetensors"  # no other weights format is read, since the others are pickles
CONFIG_FILE = "config.json"


class FolderConfig(BaseModel):
    """The config.json that timm writes beside a model's weights."""

    architecture: str
    model_args: dict[str, Any] = {}
    pretrained_cfg: dict[str, Any] = {}


def fetch_backbone(name: str) -> tuple[Backbone, Path]:
    """Find or download the weights for a timm name or a folder, and return the backbone's record with their path."""
    config, path, source = _located(name)
    defaults = models.get_pretrained_cfg(config.architecture)
    settings = (defaults.to_dict() if defaults else models.PretrainedCfg().to_dict()) | config.pretrained_cfg
    try:
        backbone = Backbone(
            name=name,
            architecture=config.architecture,
            arguments=config.model_args,
            source=source,
            licence=config.pretrained_cfg.get("license"),
            sha256=file_digest(path),
            mean=settings["mean"],
            std=settings["std"],
            fixed_size=settings["input_size"][1:] if settings["fixed_input_size"] else None,
        )
        network = _meta_network(backbone)
        _check_weights(network, path)
    except Exception as error:  # timm raises many types of exception for a wrong argument
        raise InputError(f"cannot use the backbone {name}: {' '.join(str(error).split())[:200]}") from error
    if type(network) is models.VisionTransformer:  # its position embedding is resampled to any size
        backbone.fixed_size, backbone.patch = None, network.patch_embed.patch_size[0]
    if isinstance(network, models.EfficientNet | models.MobileNetV3):
        widening = (
            network.conv_head if isinstance(network, models.EfficientNet) else [*network.blocks[-1].children()][-1]
        )
        backbone.keeps_bottleneck = all(getattr(each, "stride", 1) in (1, (1, 1)) for each in widening.modules())
    return backbone, path


def backbone_files(name: str) -> dict[str, dict[str, Path]]:
    """Return a backbone's folder or its address on the Hub, with the files that stand in for it."""
    _, path, source = _located(name)
    config = Path(source).expanduser() / CONFIG_FILE
    return {source: {WEIGHTS_FILE: path} | ({CONFIG_FILE: config} if config.is_file() else {})}


def _located(name: str) -> tuple[FolderConfig, Path, str]:
    """Return a backbone's configuration, the file of its weights, and where those came from."""
    if not os.path.isdir(folder := Path(os.path.expanduser(stand_in(name)))):  # noqa: PTH111, PTH112  # pathlib's versions can raise
        config = _registered_config(name, "a folder or a timm model")
        repository = config.pretrained_cfg.get("hf_hub_id")
        source = f"https://huggingface.co/{repository}"
        sent = STAND_INS.get(source)
        return config, Path(sent, WEIGHTS_FILE) if sent else _downloaded(name, repository), source
    config = _folder_config(folder)
    files = [folder / WEIGHTS_FILE] if (folder / WEIGHTS_FILE).is_file() else sorted(folder.glob("*.safetensors"))
    if len(files) != 1:
        raise InputError(f"the backbone {name} has {len(files)} .safetensors files; it needs one, {WEIGHTS_FILE}")
    return config, files[0], name


def measure_blocks(backbone: Backbone, sizes: dict[int, tuple[int, int]]) -> dict[int, list[list[Block]]]:
    """Count the parameters and multiply-adds of each block at each image size, on torch's meta device."""
    network, measurements = _meta_network(backbone), {}
    for side, size in sizes.items():
        size = backbone.own_size(size)
        activations = torch.zeros(1, len(backbone.mean), *size, device="meta")
        stages: list[list[Block]] = []
        try:
            for stage in stages_of(deepcopy(network), size, backbone.keeps_bottleneck):
                stages.append([])
                for position, block in enumerate(stage):
                    counts, output = measured(block, (activations,))
                    is_optional = position > 0 and output.shape == activations.shape
                    stages[-1].append(Block(**counts, features=pooled(output).shape[1], is_optional=is_optional))
                    activations = output
        except (RuntimeError, AssertionError) as error:
            reason = " ".join(str(error).split())[:200]
            raise InputError(f"{backbone.name} cannot read images of {size[0]}x{size[1]}: {reason}") from error
        measurements[side] = stages
    return measurements


def _meta_network(backbone: Backbone) -> Any:
    """Build the network on torch's meta device, where tensors have shapes but no values."""
    with torch.random.fork_rng([]):
        return backbone_network(backbone.architecture, backbone.arguments).to("meta").requires_grad_(False)


def _check_weights(network: Any, path: Path) -> None:
    with safe_open(path, "pt") as weights:
        shapes = {key: tuple(weights.get_slice(key).get_shape()) for key in weights.keys()}  # noqa: SIM118
    for key, tensor in network.state_dict().items():
        if shapes.get(key) != tensor.shape and not key.endswith("num_batches_tracked"):
            raise ValueError(f"{path.name} lacks the tensor {key} of shape {list(tensor.shape)}")


def _folder_config(folder: Path) -> FolderConfig:
    if not (path := folder / CONFIG_FILE).is_file():
        return _registered_config(folder.resolve().name, "a timm model, and the folder has no config.json")
    try:
        config = FolderConfig.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError, ValidationError):
        raise InputError(f'{path} must be timm\'s UTF-8 JSON, such as {{"architecture": "resnet18"}}') from None
    registered = _registered_config(config.architecture, f"a timm model, though {path} names it")
    return config.model_copy(update={"architecture": registered.architecture})


def _registered_config(name: str, expected: str) -> FolderConfig:
    """Look a model up in timm's registry. If it is unknown, the error says that the name is not `expected`."""
    name = name.removeprefix("timm/")
    try:
        settings = models.get_pretrained_cfg(name, allow_unregistered=False)
    except RuntimeError:
        nearest = get_close_matches(name, models.list_pretrained(), n=1)
        advice = f"; did you mean {nearest[0]!r}?" if nearest else ""
        raise InputError(f"the backbone {name[:200]!r} is not {expected}{advice}") from None
    assert settings
    return FolderConfig(architecture=name.partition(".")[0], pretrained_cfg=settings.to_dict())


def _downloaded(name: str, repository: str | None) -> Path:
    if not repository:
        raise NoWeightsError(f"timm has no weights for {name} on the Hugging Face Hub")
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        return Path(hf_hub_download(repository, WEIGHTS_FILE))
    except Exception as error:  # the Hub's errors and its HTTP library's have no common base class
        raise NoWeightsError(f"cannot download {name} ({' '.join(str(error).split())[:120]})") from error
