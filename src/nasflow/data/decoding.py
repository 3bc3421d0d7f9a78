"""Decoding an image file to pixels. Training and `predict` share this code."""

import warnings
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from nasflow.data.shapes import Shape

MAX_PIXELS = 80_000_000
MAX_FILE_BYTES = 2**28
# EPS is left out because Pillow would run an external program to decode it.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")
MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}  # Pillow's mode for each number of channels
SIDEWAYS = (5, 6, 7, 8)  # the EXIF orientations that swap an image's width and height

# Pillow warns about odd metadata, and about sizes that this module refuses anyway.
warnings.filterwarnings("ignore", module="PIL")


class UnreadableError(Exception):
    """An image file cannot be decoded. The message gives the reason."""

    pass


def native_shape(path: Path) -> Shape:
    """Return the image's shape, reading only its header. A grey image has one channel, and any other has three."""
    with _opened(path) as image:
        try:
            # Pillow already reports a TIFF's upright size. Without the check of `info`, getexif() would decode a whole
            # PNG to look for EXIF data.
            has_tags = image.format != "TIFF" and "exif" in image.info
            is_sideways = has_tags and image.getexif().get(ExifTags.Base.Orientation) in SIDEWAYS
        except Exception as error:
            raise UnreadableError(_reason(error)) from error
        width, height = image.size[::-1] if is_sideways else image.size
        return Shape(1 if Image.getmodebase(image.mode) == "L" else 3, height, width)


def decode(path: Path, shape: Shape) -> NDArray[np.uint8]:
    """Decode an image file, turn it upright by its EXIF orientation, and fit it to the shape."""
    with _opened(path) as image:
        try:
            image.draft(None, (2 * max(shape[1:]),) * 2)  # a large JPEG decodes several times faster at a smaller scale
            return fitted(ImageOps.exif_transpose(image), shape)
        except Exception as error:  # Pillow's decoders raise many types of exception
            raise UnreadableError(_reason(error)) from error


def fitted(image: Image.Image, shape: Shape) -> NDArray[np.uint8]:
    """Convert an image to an 8-bit array of (height, width, channel), stretched to the shape.

    Transparent areas become white, unless the shape has an alpha channel.
    """
    if image.mode.startswith("I") or image.mode == "F":
        values = np.asarray(image, np.float32)
        is_16_bit = image.mode.startswith("I;16") or values.max() > 255
        is_0_to_1 = image.mode == "F" and values.max() <= 1
        scale = 255 / 65535 if is_16_bit else 255 if is_0_to_1 else 1
        image = Image.fromarray(np.rint(values * scale).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data and shape.channels in (1, 3):
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert(MODES[shape.channels]).resize((shape.width, shape.height), Image.Resampling.BILINEAR)
    return np.asarray(image).reshape(shape.height, shape.width, shape.channels)


def _opened(path: Path) -> Image.Image:
    try:
        if not path.is_file():
            raise UnreadableError("there is no such file")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UnreadableError(f"it is over the limit of {MAX_FILE_BYTES // 2**20} MiB")
        Image.init()
        image = Image.open(path, formats=[name for name in FORMATS if name in Image.OPEN])
    except Image.DecompressionBombError as error:
        raise UnreadableError(f"it is over the limit of {MAX_PIXELS:,} pixels") from error
    except UnreadableError:
        raise
    except Exception as error:
        raise UnreadableError(_reason(error)) from error
    if image.width * image.height > MAX_PIXELS:
        image.close()
        raise UnreadableError(f"it is over the limit of {MAX_PIXELS:,} pixels")
    return image


def _reason(error: Exception) -> str:
    if isinstance(error, UnidentifiedImageError):
        return "it is not an image in a known format"
    return " ".join(str(getattr(error, "strerror", None) or error).split())[:100]
