"""Drawing where an exported model finds the evidence for its answer, from model.onnx and with no torch."""

import re
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from nasflow.common.devices import thread_count
from nasflow.common.files import write_whole
from nasflow.data.decoding import UnreadableError, decode, glance
from nasflow.data.heatmaps import activation_map, as_overlay, occlusion_map
from nasflow.errors import InputError
from nasflow.model.classifier import model_input
from nasflow.model.given_images import Decoding
from nasflow.records.cards import ONNX_FILE
from nasflow.runtimes.layers import last_layer
from nasflow.runtimes.onnx_runtime import OnnxSession
from nasflow.search.trained.export_digests import checked_card, checked_file

SHIFTS = 4
MAX_SIDE = 1024
MIN_CELLS = 3  # A feature map with a shorter side than this says too little of where the evidence is.
SIGNATURE = "Software", "nasflow heatmap"  # This marks the files that a later run may replace.


class Heatmaps:
    """Writes one PNG file for each image into a folder."""

    def __init__(self, export: Path, folder: Path) -> None:
        card = checked_card(export)
        model, self.folder, self.names = checked_file(export, ONNX_FILE, card.get("sha256")), folder, set[str]()
        self.classes, self.decoding = card["classes"], Decoding.of(card["preprocessing"])
        layer = last_layer(onnx.load_from_string(model).graph)
        inner = [layer.feature_map, layer.weight, *layer.divisors] if layer and layer.feature_map else []
        self.session, self.weights = OnnxSession([model], thread_count(), inner=inner), None
        _, *found = self.session(np.zeros((1, *self.decoding.shape), np.float32))
        if found and found[0].ndim == 4 and min(found[0].shape[2:]) >= MIN_CELLS:
            self.weights = found[1] / np.prod(found[2:], 0)

    def heat(self, pixels: NDArray[np.uint8], answer: Mapping[str, Any]) -> NDArray[Any]:
        """Return the map of the predicted class, of the likeliest label or of the first number, at the input's size.

        A network that does not end in a mean over the image has no class activation map, and gets an occlusion map.
        """
        labels, image = answer.get("labels"), model_input([pixels])[0]
        name = max(labels, key=labels.get) if labels else answer.get("label", self.classes[0])
        contrast = np.eye(1, len(self.classes), self.classes.index(name), np.float32)[0]
        if "label" in answer:  # Only a logit's lead over the others is evidence for its class.
            contrast -= contrast.mean()
        if self.weights is None:
            return occlusion_map(lambda views: self.session(views)[0] @ contrast, image)
        weights = contrast @ self.weights
        return activation_map(lambda views: np.einsum("c,nchw->nhw", weights, self.session(views)[1]), image, SHIFTS)

    def write(self, name: str, pixels: NDArray[np.uint8], answer: Mapping[str, Any]) -> str:
        """Draw an image's heatmap over it, and return the path of the file."""
        shown = self._shown(name, pixels)
        photo = Image.fromarray(shown[..., :3] if shown.shape[2] >= 3 else shown[..., 0]).convert("RGBA")
        photo.alpha_composite(as_overlay(self.heat(pixels, answer), photo.size))
        (info := PngInfo()).add_text(*SIGNATURE)
        photo.convert("RGB").save(content := BytesIO(), "PNG", pnginfo=info)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            write_whole(path := self._free_path(name), content.getvalue())
        except OSError as error:
            raise InputError(f"cannot write to {self.folder}: {error.strerror}; give another folder") from error
        return str(path)

    def _shown(self, name: str, pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Return the photo in its own proportions or, if it came from no file, as the model saw it."""
        try:
            _, height, width = glance(Path(name)).shape
            scale = min(1, MAX_SIDE / max(height, width))
            size = max(1, round(height * scale)), max(1, round(width * scale))
            return decode(Path(name), (pixels.shape[2], *size), *self.decoding[1:])
        except UnreadableError:
            return pixels

    def _free_path(self, name: str) -> Path:
        """Name the file after the photo, with a number if that name is taken by anything but an older heatmap."""
        stem, number = re.sub(r"\s", "-", Path(name).stem)[:80], 1
        while True:
            path = self.folder / f"{stem}{f'-{number}' * (number > 1)}.png"
            if path.name.casefold() not in self.names and (not path.exists() or _is_heatmap(path)):
                self.names.add(path.name.casefold())
                return path
            number += 1


def _is_heatmap(path: Path) -> bool:
    with path.open("rb") as file:
        return "\0".join(SIGNATURE).encode() in file.read(200)
