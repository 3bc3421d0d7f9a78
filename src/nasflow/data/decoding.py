"""Decoding an image file to pixels. Training and `predict` share this code."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from nasflow.data.shapes import Shape
from nasflow.errors import NasflowError

MAX_PIXELS = 80_000_000
MAX_FILE_BYTES = 2**28
STRIP_PIXELS = 4_000_000  # A larger image is converted in strips of this size, and by one thread at a time.
# EPS is left out because Pillow would run an external program to decode it.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF", "HEIF")
MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}  # Pillow's mode for each number of channels
SIDEWAYS = (5, 6, 7, 8)  # the EXIF orientations that swap an image's width and height
THUMBNAIL = Shape(3, 12, 12)
STUCK_SHARE = 0.005  # This share of an image's brightest pixels, and of its darkest, is left out of its range.
LARGE_IMAGES = Lock()

Intensity = tuple[float, float]  # the values that stand for black and for white

# Pillow warns about odd metadata, and about sizes that this module refuses anyway.
warnings.filterwarnings("ignore", module="PIL")


class UnreadableError(Exception):
    """An image file cannot be decoded. The message gives the reason."""


class Glance(NamedTuple):
    """What is needed of each image before the data's size, intensity scale and splits can be chosen."""

    shape: Shape  # A grey image has one channel, and any other has three.
    thumbnail: bytes
    intensity: Intensity | None  # This is the range of the values, if they have more than 8 bits.
    has_nan: bool


def has_image_header(path: Path) -> bool:
    with suppress(UnreadableError), _opened(path):
        return True
    return False


def glance(path: Path) -> Glance:
    with _opened(path) as image:
        size, intensity, has_nan = image.size, None, False
        with _loaded(image, THUMBNAIL) as was_sideways:
            if _is_deep(image):
                step = max(1, round((image.width * image.height / STRIP_PIXELS) ** 0.5))
                values = np.asarray(
                    image.resize((image.width // step or 1, image.height // step or 1), Image.Resampling.NEAREST)
                )
                has_nan = not (finite := np.isfinite(values)).all()
                if not finite.any():
                    raise UnreadableError("none of its pixels is a number")
                low, high = np.quantile(values[finite], [STUCK_SHARE, 1 - STUCK_SHARE], method="nearest").tolist()
                intensity = (low, high) if low < high else (float(values[finite].min()), float(values[finite].max()))
            width, height = size[::-1] if was_sideways else size
            shape = Shape(1 if Image.getmodebase(image.mode) == "L" else 3, height, width)
            return Glance(shape, fitted(image, THUMBNAIL, intensity).tobytes(), intensity, has_nan)


def decode(path: Path, shape: Shape, intensity: Intensity | None = None) -> NDArray[np.uint8]:
    """Decode an image file, turn it upright by its EXIF orientation, and fit it to the shape."""
    with _opened(path) as image, _loaded(image, shape):
        return fitted(image, shape, intensity)


def fitted(image: Image.Image, shape: Shape, intensity: Intensity | None = None) -> NDArray[np.uint8]:
    """Convert an image to an 8-bit array of (height, width, channel), stretched to the shape.

    Transparent areas become white, unless the shape has an alpha channel. If the values have more than 8 bits and no
    `intensity` is given, their own maximum tells the scale.
    """
    if _is_deep(image) and not intensity:
        brightest = float(np.nanmax(np.asarray(image)))
        intensity = (
            0,
            65535 if "16" in image.mode or brightest > 255 else 1 if image.mode == "F" and brightest <= 1 else 255,
        )
    narrow, rows = Image.new(MODES[shape.channels], (shape.width, image.height)), max(1, STRIP_PIXELS // image.width)
    for top in range(0, image.height, rows):
        strip = image.crop((0, top, image.width, min(top + rows, image.height))) if rows < image.height else image
        if intensity and _is_deep(image):
            strip = Image.fromarray(on_scale(np.asarray(strip), intensity))
        if strip.has_transparency_data and shape.channels in (1, 3):
            strip = Image.alpha_composite(Image.new("RGBA", strip.size, "white"), strip.convert("RGBA"))
        narrow.paste(
            strip.convert(narrow.mode).resize((shape.width, strip.height), Image.Resampling.BILINEAR), (0, top)
        )
    resized = narrow.resize((shape.width, shape.height), Image.Resampling.BILINEAR)
    return np.asarray(resized).reshape(shape.height, shape.width, shape.channels)


def on_scale(values: ArrayLike, intensity: Intensity) -> NDArray[np.uint8]:
    """Convert values to 8 bits, given those of black and white. A value that is not a number becomes black."""
    scaled = (np.asarray(values, np.float32) - intensity[0]) * (255 / (intensity[1] - intensity[0] or 1))
    pixels: NDArray[np.uint8] = np.rint(np.nan_to_num(scaled)).clip(0, 255).astype(np.uint8)
    return pixels


@cache
def _formats() -> list[str]:
    from pi_heif import register_heif_opener  # Loading the decoders would slow every command's start.

    register_heif_opener()
    Image.init()
    return [name for name in FORMATS if name in Image.OPEN]


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith("I") or image.mode == "F"


@contextmanager
def _loaded(image: Image.Image, shape: Shape) -> Iterator[bool]:
    """Decode an image and turn it upright. Yield whether that swapped the width and the height that it reported."""
    image.draft(None, (2 * max(shape[1:]),) * 2)  # a large JPEG decodes several times faster at a smaller scale
    with LARGE_IMAGES if image.width * image.height > 4 * STRIP_PIXELS else nullcontext():
        was_sideways = image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in SIDEWAYS
        ImageOps.exif_transpose(image, in_place=True)
        yield was_sideways
        image.close()


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    """Open an image's header, and turn any fault of the file within the block into an UnreadableError."""
    try:
        if not os.path.isfile(path):  # noqa: PTH113  # pathlib can raise an error
            raise UnreadableError("there is no such file")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UnreadableError(f"it is over the limit of {MAX_FILE_BYTES // 2**20} MiB")
        with Image.open(path, formats=_formats()) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except MemoryError:  # Skipping the file would make the data depend on the memory that happened to be free.
        raise NasflowError(f"there is too little memory to decode {path}; free some, or shrink the image") from None
    except Image.DecompressionBombError:
        raise UnreadableError(f"it is over the limit of {MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise UnreadableError("it is not an image in a known format") from None
    except Exception as error:  # Pillow's decoders raise many types of exception.
        reason = " ".join(str(getattr(error, "strerror", None) or error).split())[:100]
        raise UnreadableError(reason.partition(" (")[0] or type(error).__name__) from None
