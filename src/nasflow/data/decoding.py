"""Decoding one image file to pixels. Training and `predict` share this code, so it needs only numpy and Pillow."""

import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import ExifTags, Image, ImageFile, ImageOps, ImageSequence, UnidentifiedImageError

# A model must be given images as it was trained on them, so model.json records this as `preprocessing.decoder`, and a
# model without that key has version 1. Version 1 lays every image on white, keeps only the upper 8 bits of 16-bit
# colour, and reads the first of several pages.
DECODER = 2

MAX_PIXELS = 80_000_000
MAX_FILE_BYTES = 2**28
STRIP_PIXELS = 4_000_000  # A larger image is converted in strips of this size, and by one thread at a time.
# EPS is left out because Pillow would run an external program to decode it.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF", "HEIF")
MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}  # Pillow's mode for each number of channels
SIDEWAYS = (5, 6, 7, 8)  # the EXIF orientations that swap an image's width and height
THUMBNAIL = (3, 12, 12)
STUCK_SHARE = 0.005  # This share of an image's brightest pixels, and of its darkest, is left out of its range.
GROUNDS = (255, 0, 128)  # A transparent image is laid on the first of these greys that hides little of it.
MIN_CONTRAST, MAX_HIDDEN_SHARE = 32, 0.25
LARGE_IMAGES = Lock()

Intensity = tuple[float, float]  # the values that stand for black and for white
Size = tuple[int, int, int]  # channels, height and width

# Pillow warns about odd metadata, and about sizes that this module refuses anyway.
warnings.filterwarnings("ignore", module="PIL")


class UnreadableError(Exception):
    """An image file cannot be decoded. The message gives the reason."""


class Glance(NamedTuple):
    """What is needed of each image before the data's size, intensity scale and splits can be chosen."""

    shape: Size  # A grey image has one channel, and any other has three.
    thumbnail: bytes
    intensity: Intensity | None  # This is the range of the values, if they have more than 8 bits.
    has_nan: bool


def decode(path: Path, shape: Size, intensity: Intensity | None = None, decoder: int = DECODER) -> NDArray[np.uint8]:
    """Decode an image file, turn it upright by its EXIF orientation, and fit it to the shape."""
    with _opened(path) as image, _loaded(path, image, shape, decoder) as (_, low_bytes):
        return fitted(_scaled_colour(image, low_bytes, intensity), shape, intensity, decoder)


def fitted(
    image: Image.Image, shape: Size, intensity: Intensity | None = None, decoder: int = DECODER
) -> NDArray[np.uint8]:
    """Convert an image to an 8-bit array of (height, width, channel), stretched to the shape.

    Transparent areas are filled, unless the shape has an alpha channel. If the values have more than 8 bits and no
    `intensity` is given, their own maximum tells the scale.
    """
    channels, height, width = shape
    if _is_deep(image) and not intensity:
        brightest = float(np.nanmax(np.asarray(image)))
        intensity = (
            0,
            65535 if "16" in image.mode or brightest > 255 else 1 if image.mode == "F" and brightest <= 1 else 255,
        )
    ground = _ground(image) if decoder > 1 and image.has_transparency_data and not _is_deep(image) else 255
    narrow, rows = Image.new(MODES[channels], (width, image.height)), max(1, STRIP_PIXELS // image.width)
    for top in range(0, image.height, rows):
        strip = image.crop((0, top, image.width, min(top + rows, image.height))) if rows < image.height else image
        if intensity and _is_deep(image):
            strip = Image.fromarray(on_scale(np.asarray(strip), intensity))
        if strip.has_transparency_data and channels in (1, 3):
            strip = Image.alpha_composite(Image.new("RGBA", strip.size, (ground,) * 3), strip.convert("RGBA"))
        narrow.paste(strip.convert(narrow.mode).resize((width, strip.height), Image.Resampling.BILINEAR), (0, top))
    return np.asarray(narrow.resize((width, height), Image.Resampling.BILINEAR)).reshape(height, width, channels)


def on_scale(values: ArrayLike, intensity: Intensity) -> NDArray[np.uint8]:
    """Convert values to 8 bits, given those of black and white. A value that is not a number becomes black."""
    scaled = (np.asarray(values, np.float32) - intensity[0]) * (255 / (intensity[1] - intensity[0] or 1))
    pixels: NDArray[np.uint8] = np.rint(np.nan_to_num(scaled)).clip(0, 255).astype(np.uint8)
    return pixels


def has_image_header(path: Path) -> bool:
    with suppress(UnreadableError), _opened(path):
        return True
    return False


def glance(path: Path, decoder: int = DECODER) -> Glance:
    with _opened(path) as image:
        size, intensity, has_nan = image.size, None, False
        with _loaded(path, image, THUMBNAIL, decoder) as (was_sideways, low_bytes):
            if low_bytes or _is_deep(image):
                values = _joined(_sample(image), _sample(low_bytes)) if low_bytes else np.asarray(_sample(image))
                has_nan = not (finite := np.isfinite(values)).all()
                if not finite.any():
                    raise UnreadableError("none of its pixels is a number")
                low, high = np.quantile(values[finite], [STUCK_SHARE, 1 - STUCK_SHARE], method="nearest").tolist()
                intensity = (low, high) if low < high else (float(values[finite].min()), float(values[finite].max()))
            width, height = size[::-1] if was_sideways else size
            shape = (1 if Image.getmodebase(image.mode) == "L" else 3, height, width)
            thumbnail = fitted(_scaled_colour(image, low_bytes, intensity), THUMBNAIL, intensity, decoder)
            return Glance(shape, thumbnail.tobytes(), intensity, has_nan)


def _ground(image: Image.Image) -> int:
    """Choose the grey on which a transparent image is laid, so that a white drawing stays as visible as a black one."""
    brightness, opacity = np.asarray(_sample(image).convert("RGBA").convert("LA")).reshape(-1, 2).T
    visible = np.bincount(brightness, opacity, 256)
    hidden = {ground: visible[abs(np.arange(256) - ground) < MIN_CONTRAST].sum() for ground in GROUNDS}
    return min(GROUNDS, key=lambda ground: max(hidden[ground], MAX_HIDDEN_SHARE * visible.sum()))


def _sample(image: Image.Image) -> Image.Image:
    """Return about `STRIP_PIXELS` of the image's pixels, or all of a smaller image's."""
    step = max(1, round((image.width * image.height / STRIP_PIXELS) ** 0.5))
    return image.resize((image.width // step or 1, image.height // step or 1), Image.Resampling.NEAREST)


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith("I") or image.mode == "F"


def _low_bytes(path: Path, image: ImageFile.ImageFile) -> Image.Image | None:
    """Return the lower 8 bits of a file of 16-bit colour, or None for any other file.

    Pillow keeps only the upper byte of each value. It keeps the lower one if it is told the opposite byte order.
    """
    tiles = []
    for tile in image.tile:
        layout, *rest = tile.args if isinstance(tile.args, tuple) and tile.args else (tile.args,)
        if not (match := re.fullmatch(r"(RGB[AX]?;16)([BLN])", str(layout))):
            return None
        swapped = match[1] + ("B" if match[2] == "L" or (match[2], sys.byteorder) == ("N", "little") else "L")
        tiles.append(tile._replace(args=(swapped, *rest) if rest else swapped))
    if not tiles:
        return None
    with Image.open(path, formats=_formats()) as again:
        again.tile = tiles
        return ImageOps.exif_transpose(again)


def _joined(high_bytes: Image.Image, low_bytes: Image.Image) -> NDArray[Any]:
    high, low = (np.asarray(each)[..., :3] for each in (high_bytes, low_bytes))
    return np.asarray(high.astype(np.uint16) << 8 | low)


def _scaled_colour(image: Image.Image, low_bytes: Image.Image | None, intensity: Intensity | None) -> Image.Image:
    """Return 16-bit colour as 8 bits on the intensity scale, and any other image as it is."""
    if not (low_bytes and intensity):
        return image
    scaled = Image.fromarray(on_scale(np.arange(2**16), intensity)[_joined(image, low_bytes)])
    if image.mode == "RGBA":
        scaled.putalpha(image.getchannel("A"))
    return scaled


def _has_further_pages(image: Image.Image) -> bool:
    """Check whether a file is a stack or an animation. A preview, a mask or a phone's depth map is no further page."""
    if image.format in ("MPO", "HEIF") or not getattr(image, "is_animated", False):
        return False
    if image.format != "TIFF":
        return True
    width = image.width
    pages = sum(
        not page.getexif().get(ExifTags.Base.NewSubfileType, 0) & 0b101 and page.width > width / 2
        for page in ImageSequence.Iterator(image)
    )
    image.seek(0)
    return pages > 1


@cache
def _formats() -> list[str]:
    with suppress(ImportError):  # An export runs without this package, and then reads everything but HEIC.
        from pi_heif import register_heif_opener  # Loading the decoders would slow every command's start.

        register_heif_opener()
    Image.init()
    return [name for name in FORMATS if name in Image.OPEN]


@contextmanager
def _loaded(
    path: Path, image: ImageFile.ImageFile, shape: Size, decoder: int
) -> Iterator[tuple[bool, Image.Image | None]]:
    """Decode an image and turn it upright. Yield whether that swapped its width and height, and its `_low_bytes`."""
    if decoder > 1 and _has_further_pages(image):
        raise UnreadableError("it has several pages or frames; save each as a file of its own")
    image.draft(None, (2 * max(shape[1:]),) * 2)  # a large JPEG decodes several times faster at a smaller scale
    with LARGE_IMAGES if image.width * image.height > 4 * STRIP_PIXELS else nullcontext():
        low_bytes = _low_bytes(path, image) if decoder > 1 else None
        was_sideways = image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in SIDEWAYS
        ImageOps.exif_transpose(image, in_place=True)
        yield was_sideways, low_bytes
        image.close()


@contextmanager
def _opened(path: Path) -> Iterator[ImageFile.ImageFile]:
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
        raise MemoryError(f"there is too little memory to decode {path}; free some, or shrink the image") from None
    except Image.DecompressionBombError:
        raise UnreadableError(f"it is over the limit of {MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise UnreadableError("it is not an image in a known format") from None
    except Exception as error:  # Pillow's decoders raise many types of exception.
        reason = " ".join(str(getattr(error, "strerror", None) or error).split())[:100]
        raise UnreadableError(reason.partition(" (")[0] or type(error).__name__) from None
