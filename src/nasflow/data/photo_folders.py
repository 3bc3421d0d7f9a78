"""Reading images that are sorted into a folder for each class, with or without folders for the splits."""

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

Parts = tuple[str, ...]  # a relative path, as the names of its components


def files_below(root: Path) -> Iterator[Parts]:
    """Yield the relative path of every file below `root`, as a tuple of its parts.

    The folders in which nasflow stores searches are skipped, as are the junk files of operating systems and notebooks.
    Symbolic links are followed unless they form a cycle.
    """

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}")

    for parent, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        if "search.json" in names and "snapshots" in folders:  # this folder is a search's store, not data
            folders.clear()
            continue
        here = Path(parent)
        ancestors = {folder.resolve() for folder in (here, *here.parents)} if folders else set()
        folders[:] = sorted(name for name in folders if not _is_junk(name) and (here / name).resolve() not in ancestors)
        parts = here.relative_to(root).parts
        yield from ((*parts, name) for name in sorted(names) if not _is_junk(name))


def is_image(name: str) -> bool:
    return bool(IMAGE.fullmatch(name))


def read(root: Path, images: list[Parts]) -> Photos | None:
    """Label the images by their folders. Return None unless the training images lie in at least two class folders."""
    splits_parent = _parent_of_splits(root, images)
    prefix = _wrapper_folders(images) if splits_parent is None else splits_parent
    top_folders = {parts[len(prefix)] for parts in images if len(parts) > len(prefix) + 1}
    if splits_parent is None and _are_splits(root, top_folders, images, len(prefix)):
        return None
    files: list[Photo] = []
    left_out: Counter[str] = Counter()
    for parts in images:
        split: Split | None = "train"
        inner = parts[len(prefix) :] if parts[: len(prefix)] == prefix else ()
        if splits_parent is not None and inner:
            split, inner = split_in(inner[0]), _inside_split(inner)
        if split and len(inner) > 1:
            files.append(Photo(root.joinpath(*parts), inner[0], split))
        else:
            left_out[tidied("/".join(parts[:-1][: len(prefix) + 1]) or ".")] += 1
    if len({class_key(photo.label) for photo in files if photo.split == "train"}) < 2:
        return None
    reason = "they are in no class's folder" + ("" if splits_parent is None else " of train, val or test")
    return Photos(
        root, files, [f"left out {count:,} images in {place!r}: {reason}" for place, count in left_out.items()]
    )


def _parent_of_splits(root: Path, images: list[Parts]) -> Parts | None:
    """Return the path of the folder that contains the split folders, or None if there are no splits.

    A training split is recognised by the class folders inside it, since a class may also be called `train`.
    """
    classes: dict[Parts, set[str]] = defaultdict(set)
    for folder in {parts[:-1] for parts in images}:
        depth = next((index for index, name in enumerate(folder) if split_in(name) == "train"), None)
        if depth is not None and len(inner := _inside_split((*folder[depth:], ""))) > 1:
            classes[folder[:depth]].add(class_key(inner[0]))
    parents = sorted(prefix for prefix, below in classes.items() if len(below) > 1)
    if len(parents) > 1:
        places = ", ".join(str(root.joinpath(*prefix)) for prefix in parents[:5])
        raise InputError(f"{root} holds several data sets ({places}); set data.source to a folder with only one")
    return parents[0] if parents else None


def _inside_split(parts: Parts) -> Parts:
    """Return the part of the path below the split's folder.

    A repeated split folder, as in train/train/cat, is skipped too, since unpacking an archive often creates one.
    """
    return parts[2:] if len(parts) > 3 and split_in(parts[1]) == split_in(parts[0]) else parts[1:]


def _wrapper_folders(images: list[Parts]) -> Parts:
    """Return the path down to the first folder that does not have exactly one subfolder with images."""
    prefix: Parts = ()
    while len(top_folders := {parts[len(prefix)] for parts in images if len(parts) > len(prefix) + 1}) == 1:
        prefix = (*prefix, *top_folders)
    return prefix


def _are_splits(root: Path, top_folders: set[str], images: list[Parts], depth: int) -> bool:
    """Return whether the folders that look like classes are really splits, with their labels stored elsewhere."""
    heldout = {top for top in top_folders if split_named(top) in ("validation", "test")}
    if "train" not in map(split_in, top_folders) and any(
        len(parts) > depth + 2 and parts[depth] in heldout for parts in images
    ):
        raise InputError(
            f"{root} has the folder {min(heldout)!r} but no train folder; put the class folders in a folder named train"
        )
    return len(set(filter(None, map(split_in, top_folders)))) > 1


def _is_junk(name: str) -> bool:
    return name.startswith(".") or name.lower() in JUNK_NAMES
