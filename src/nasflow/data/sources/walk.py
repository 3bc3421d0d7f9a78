"""Listing the files below a folder."""

import os
import re
from pathlib import Path

from nasflow.data.decoding import has_image_header
from nasflow.errors import InputError

IMAGE_SUFFIX = r"\.(jpe?g|jpe|jfif|png|bmp|gif|tiff?|webp|p[bgnp]m|jp2|avif|hei[cf])"
IMAGE = re.compile(rf".*{IMAGE_SUFFIX}\s*", re.IGNORECASE | re.DOTALL)
FILE_SUFFIX = re.compile(r"\.[a-zA-Z]{2,6}$")
JUNK_NAMES = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information", "lost+found"}
JUNK_NAMES |= {"thumbs.db", "desktop.ini"}
JUNK = "it is hidden, or belongs to the system or to a search"


def files_below(root: Path) -> tuple[list[Path], dict[Path, str]]:
    """Return the files below `root`, and the reason for each file or whole folder that is passed over."""

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}")

    files, skipped, followed = list[Path](), dict[Path, str](), {root.resolve()}
    for parent, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        here, has_images = Path(parent), any(map(IMAGE.fullmatch, names))
        for name in sorted([*folders, *names]):
            path = here / name
            if name.startswith(".") or name.lower() in JUNK_NAMES:
                skipped[path] = JUNK
            elif not path.is_dir():
                files.append(path)
            elif os.path.exists(path / "search.json") and (path / "snapshots").is_dir():  # noqa: PTH110
                skipped[path] = JUNK
            elif path.is_symlink():
                # A link to a sibling, or from among images to other data, would give that folder a second label.
                is_inward = (target := path.resolve()).is_relative_to(root.resolve())
                is_inward &= has_images or target.parent == here.resolve()
                if target in followed or is_inward or here.resolve().is_relative_to(target):
                    skipped[path] = "it links to a folder that is already read"
                else:
                    followed.add(target)
        folders[:] = sorted(name for name in folders if here / name not in skipped)
    return files, skipped


def is_image(path: Path) -> bool:
    """Check whether a file is named like an image or, if it has no usual suffix, starts like one."""
    return bool(IMAGE.fullmatch(path.name)) or (not FILE_SUFFIX.search(path.name) and has_image_header(path))
