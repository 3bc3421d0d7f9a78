"""Turning the images that `predict` is given, as files, folders, PIL images or arrays, into a model's pixels."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from nasflow.data.decoding import Intensity, Size, UnreadableError, decode, fitted, on_scale
from nasflow.data.sources.walk import files_below, is_image
from nasflow.errors import InputError, NasflowError

OVERSHOOT = 0.05  # Floats from 0 to 1 may stray this far outside that range, as they do after a bicubic resize.
LEAST_BRIGHTEST = 8  # Other floats whose highest value is below this could be on either scale, and are refused.


class Decoding(NamedTuple):
    """How a model's images are decoded, in the order of the arguments of `decode` and `fitted`."""

    shape: Size
    intensity: Intensity | None
    decoder: int

    @classmethod
    def of(cls, preprocessing: Mapping[str, Any]) -> Self:
        shape = preprocessing["channels"], preprocessing["height"], preprocessing["width"]
        return cls(shape, preprocessing.get("intensity"), preprocessing.get("decoder", 1))


def given_pixels(
    inputs: Iterable[Any], decoding: Decoding, skipped: list[str]
) -> Iterator[tuple[str, NDArray[np.uint8]]]:
    """Yield each image's name and pixels. The reason why a file cannot be read is added to `skipped`."""
    for number, each in enumerate(single for given in inputs for single in _single_images(given)):
        name = f"image {number}"
        if isinstance(each, str):
            try:
                yield each, decode(Path(each), *decoding)
            except UnreadableError as error:
                skipped.append(f"cannot read the image {each}: {error}")
            except MemoryError as error:
                raise NasflowError(str(error)) from None
        elif isinstance(each, Image.Image):
            try:
                pixels = fitted(ImageOps.exif_transpose(each), *decoding)
            except (OSError, ValueError, ZeroDivisionError, AssertionError) as error:  # PIL reads its file only now.
                raise InputError(f"cannot read {name}: {str(error) or 'its file has been closed'}") from error
            yield os.fspath(getattr(each, "filename", "")) or name, pixels
        else:
            yield name, fitted(_as_image(each, name, decoding), *decoding)


def _single_images(given: Any) -> Iterable[Any]:
    """Return the images in a folder or in a batch, or else the one image."""
    if isinstance(given, Image.Image):
        return [given]
    if not isinstance(given, str | os.PathLike):
        if not hasattr(given, "__array__"):
            raise InputError(f"cannot label a {type(given).__name__}; give a path, a PIL image or an array")
        given = given.detach().cpu() if hasattr(given, "detach") else given  # A torch tensor may be on a GPU.
        given = given.float() if str(getattr(given, "dtype", "")) == "torch.bfloat16" else given
        return array if (array := np.asarray(given)).ndim == 4 else [array]
    if not os.path.isdir(given := os.path.expanduser(given)):  # noqa: PTH111, PTH112  # pathlib can raise an error
        return [os.fspath(given)]
    if images := [str(path) for path in files_below(Path(given))[0] if is_image(path)]:
        return images
    raise InputError(f"there are no images in {given}")


def _as_image(array: NDArray[Any], name: str, decoding: Decoding) -> Image.Image:
    if array.ndim == 3 and array.shape[0] == decoding.shape[0] and array.shape[2] > 4:
        array = array.transpose(1, 2, 0)
    if array.ndim not in (2, 3) or array.shape[2:] > (4,) or not array.size or array.dtype.kind not in "iufb":
        raise InputError(
            f"{name} is an array of {array.dtype} {array.shape}; give numbers of (height, width) or of "
            "(height, width, channel), or a batch with four axes"
        )
    array = array[..., 0] if array.shape[2:] == (1,) else array
    if array.dtype == np.uint8:
        return Image.fromarray(array)
    low, high = float(array.min()), float(array.max())
    is_unit = array.dtype.kind in "fb" and -OVERSHOOT <= low <= high <= 1 + OVERSHOOT
    if (intensity := decoding.intensity) and not (is_unit and intensity[1] >= LEAST_BRIGHTEST):
        return Image.fromarray(on_scale(array, intensity))
    if not is_unit and not (0 <= low <= high <= 255 and (high >= LEAST_BRIGHTEST or array.dtype.kind != "f")):
        raise InputError(f"{name} has values from {low:g} to {high:g}; give them from 0 to 1 or from 0 to 255")
    return Image.fromarray(on_scale(array, (0, 1 if is_unit else 255)))
