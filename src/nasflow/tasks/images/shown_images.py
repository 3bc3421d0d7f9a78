"""Picking the test images that the report shows, and drawing their thumbnails and heatmaps."""

from base64 import b64encode
from collections.abc import Sequence
from io import BytesIO
from typing import Any

import torch
from PIL import Image

from nasflow.data.heatmaps import activation_map, as_overlay
from nasflow.records.trial import ShownImage
from nasflow.targets.base import Array, Verdict, wrong_rows
from nasflow.tasks.images.batches import DeviceImages
from nasflow.tasks.images.settings import ImageTraining

MOST_WRONG, MOST_RIGHT = 24, 6
THUMBNAIL_SIDE, HEATMAP_SIDE = 192, 24


def shown_images(
    verdicts: Sequence[Verdict], images: DeviceImages, network: Any, settings: ImageTraining
) -> tuple[list[ShownImage], list[ShownImage]]:
    """Return the most confident mistakes, and the first right answers that differ from each other."""

    @torch.inference_mode()
    def heatmap(pixels: torch.Tensor, output: int) -> str:
        def maps(views: Array) -> Array:
            batch = torch.from_numpy(views).to(images.device, memory_format=torch.channels_last)
            found: Array = network.class_maps(batch)[:, output].cpu().numpy()
            return found

        image = images.prepared(pixels[None].to(images.device), settings, at_random=False)[0].cpu().numpy()
        return encoded(as_overlay(activation_map(maps, image, shifts=3), (HEATMAP_SIDE,) * 2), "PNG")

    def shown(row: int) -> ShownImage:
        label, predicted, _, _, probability, output = verdicts[row]
        return ShownImage(
            row=row,
            label=label,
            predicted=predicted,
            probability=probability,
            thumbnail=encoded(thumbnail(images.pixels[row].cpu().numpy(), THUMBNAIL_SIDE), "JPEG"),
            heatmap=heatmap(images.pixels[row], output) if getattr(network, "has_class_maps", False) else "",
        )

    right = {each.label: row for row, each in reversed([*enumerate(verdicts)]) if not each.is_wrong}
    return [*map(shown, wrong_rows(verdicts)[:MOST_WRONG])], [*map(shown, sorted(right.values())[:MOST_RIGHT])]


def thumbnail(pixels: Array, side: int) -> Image.Image:
    image = Image.fromarray(pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0])
    image.thumbnail((side, side))
    return image


def encoded(image: Image.Image, form: str) -> str:
    image.save(file := BytesIO(), form, quality=80)
    return b64encode(file.getvalue()).decode()
