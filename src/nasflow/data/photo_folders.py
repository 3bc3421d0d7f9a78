"""Folders of images by class, with or without folders for the splits."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from nasflow.data.files import split_in, split_named
from nasflow.data.images import Split
from nasflow.data.photos import Photo, Photos, class_key, tidied
from nasflow.errors import InputError

# This includes some formats that cannot be decoded, so that such files are reported rather than silently skipped.
IMAGE = re.compile(
    r".*\.(jpe?g|jpe|jfif|png|bmp|gif|tiff?|webp|p[bgnp]m|jp2|avif|hei[cf])\s*", re.IGNORECASE | re.DOTALL
)
JUNK_NAMES = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information", "lost+found"}

Parts = tuple[str, ...]


def files_below(root: Path) -> Iterator[Parts]:
    """Yield the relative path of every file below `root`, as a tuple of its parts.

    Search stores and the junk files of operating systems and notebooks are skipped. Symbolic links are followed unless
    they form a cycle.
    """

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}")

    for parent, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        if "search.json" in names and "snapshots" in folders:  # a store may lie inside the data's folder
            folders.clear()
            continue
        here = Path(parent)
        above = {each.resolve() for each in (here, *here.parents)} if folders else set()
        folders[:] = sorted(name for name in folders if not _is_junk(name) and (here / name).resolve() not in above)
        parts = here.relative_to(root).parts
        yield from ((*parts, name) for name in sorted(names) if not _is_junk(name))


def is_image(name: str) -> bool:
    return bool(IMAGE.fullmatch(name))


def read(root: Path, images: list[Parts]) -> Photos | None:
    """Label the images by their folders. Return None unless the training images lie in at least two class folders."""
    above_splits = _above_splits(root, images)
    above = _wrappers(images) if above_splits is None else above_splits
    tops = {parts[len(above)] for parts in images if len(parts) > len(above) + 1}
    if above_splits is None and _are_splits(root, tops, images, len(above)):
        return None
    files: list[Photo] = []
    left_out: Counter[str] = Counter()
    for parts in images:
        split: Split | None = "train"
        inner = parts[len(above) :] if parts[: len(above)] == above else ()
        if above_splits is not None and inner:
            split, inner = split_in(inner[0]), _inside_split(inner)
        if split and len(inner) > 1:
            files.append(Photo(root.joinpath(*parts), inner[0], split))
        else:
            left_out[tidied("/".join(parts[:-1][: len(above) + 1]) or ".")] += 1
    if len({class_key(photo.label) for photo in files if photo.split == "train"}) < 2:
        return None
    reason = "they are in no class's folder" + " of train, val or test" * (above_splits is not None)
    return Photos(root, files, [f"left out {n:,} images in {place!r}: {reason}" for place, n in left_out.items()])


def _above_splits(root: Path, images: list[Parts]) -> Parts | None:
    """Return the path of the folder that contains the split folders, or None if there are no splits.

    A training split is recognised by the class folders inside it, since a class may also be called `train`.
    """
    classes: dict[Parts, set[str]] = defaultdict(set)
    for folder in {parts[:-1] for parts in images}:
        at = next((at for at, name in enumerate(folder) if split_in(name) == "train"), None)
        if at is not None and len(inner := _inside_split((*folder[at:], ""))) > 1:
            classes[folder[:at]].add(class_key(inner[0]))
    found = sorted(above for above, below in classes.items() if len(below) > 1)
    if len(found) > 1:
        places = ", ".join(str(root.joinpath(*above)) for above in found[:5])
        raise InputError(f"{root} holds several data sets ({places}); set data.source to a folder with only one")
    return found[0] if found else None


def _inside_split(parts: Parts) -> Parts:
    """Return the part of the path below the split's folder.

    Unpacking often doubles that folder, as in train/train/cat.
    """
    return parts[2:] if len(parts) > 3 and split_in(parts[1]) == split_in(parts[0]) else parts[1:]


def _wrappers(images: list[Parts]) -> Parts:
    above: Parts = ()
    while len(tops := {parts[len(above)] for parts in images if len(parts) > len(above) + 1}) == 1:
        above = (*above, *tops)
    return above


def _are_splits(root: Path, tops: set[str], images: list[Parts], depth: int) -> bool:
    """Return whether the folders that look like classes are really splits, with their labels stored elsewhere."""
    others = {top for top in tops if split_named(top) in ("validation", "test")}
    if "train" not in map(split_in, tops) and any(
        len(parts) > depth + 2 and parts[depth] in others for parts in images
    ):
        raise InputError(
            f"{root} has the folder {min(others)!r} but no train folder; put the class folders in a folder named train"
        )
    return len(set(filter(None, map(split_in, tops)))) > 1


def _is_junk(name: str) -> bool:
    return name.startswith(".") or name.lower() in JUNK_NAMES
