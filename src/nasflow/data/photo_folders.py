"""Folders of images by class, with or without folders for the splits."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from nasflow.data.files import split_named
from nasflow.data.images import Split
from nasflow.data.photos import Photo, Photos, class_key, tidied
from nasflow.errors import InputError

# With some that cannot be decoded, so that they are reported rather than passed over.
IMAGE = re.compile(
    r".*\.(jpe?g|jpe|jfif|png|bmp|gif|tiff?|webp|p[bgnp]m|jp2|avif|hei[cf])\s*", re.IGNORECASE | re.DOTALL
)
LITTER = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information", "lost+found"}

Parts = tuple[str, ...]


def files_below(root: Path) -> Iterator[Parts]:
    """Without the litter of operating systems and notebooks. Links are followed, but not round in circles."""

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}")

    for parent, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        here = Path(parent)
        above = {each.resolve() for each in (here, *here.parents)} if folders else set()
        folders[:] = sorted(name for name in folders if not _is_litter(name) and (here / name).resolve() not in above)
        parts = here.relative_to(root).parts
        yield from ((*parts, name) for name in sorted(names) if not _is_litter(name))


def is_image(name: str) -> bool:
    return bool(IMAGE.fullmatch(name))


def read(root: Path, images: list[Parts]) -> Photos | None:
    """None unless the images lie in at least two classes' folders."""
    depth = 0  # below any folders that only wrap the others
    while len(tops := {parts[depth] for parts in images if len(parts) > depth + 1}) == 1 and not split_named(*tops):
        depth += 1
    splits = {top: named for top in sorted(tops) if (named := split_named(top))}
    if "train" not in splits.values():
        if any(len(parts) > depth + 2 and parts[depth] in splits for parts in images):
            raise InputError(
                f"{root} has the folder {next(iter(splits))!r} but no train folder; put the classes in one"
            )
        splits = {}
    files: list[Photo] = []
    left_out: Counter[str] = Counter()
    for parts in images:
        split: Split | None = "train"
        inner = parts[depth:]
        if splits and inner:
            split, inner = splits.get(inner[0]), inner[1:]
        if split and len(inner) > 1:
            files.append(Photo(root.joinpath(*parts), inner[0], split))
        else:
            left_out[tidied("/".join(parts[:-1][: depth + 1]) or ".")] += 1
    if len({class_key(photo.label) for photo in files if photo.split == "train"}) < 2:
        return None
    reason = "they are in no class's folder" + " of train, val or test" * bool(splits)
    return Photos(root, files, [f"left out {n:,} images in {place!r}: {reason}" for place, n in left_out.items()])


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in LITTER
