"""The index of labelled image files that every layout is read into, and the account of the files that are left out."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from nasflow.common.labels import caseless, some, tidied
from nasflow.data.images import Split
from nasflow.data.sources.walk import JUNK
from nasflow.errors import InputError

# Files that are left out for these reasons are listed by `nasflow data`, but get no warning.
UNRELATED = "it is not part of the data"
BEYOND_LIMIT = "it is beyond data.limit or data.validation"
UNLABELLED = re.compile(
    r"[\d_ -]*(un-?(labell?ed|label|sorted|annotated|sup)|to[-_ ]?label)([-_ ]?(images|photos|data))?"
)
MAX_NAMED = 20  # A warning names at most this many files or folders.
MIN_SUSPECT = 10  # A held-out split of this many images is suspect if they all have one label.


class Photo(NamedTuple):
    """An image file with its label, the split that the source gives it, and any group that must stay in one split."""

    path: Path
    label: str
    split: Split = "train"
    group: str = ""
    subfolders: tuple[str, ...] = ()  # the folders between the class's folder and the file


@dataclass
class Index:
    """One reading of a folder: its labelled images, and the reason for each file that the reading leaves out."""

    photos: list[Photo] = field(default_factory=list)
    left_out: dict[Path, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    columns: Sequence[str] = ()  # These name the table's columns of labels.
    rows: dict[str, str] = field(default_factory=dict)  # This says where each label is first written, for errors.

    def check(self, exact_labels: bool, is_for_training: bool = True) -> None:
        """Drop repeated entries, and the images whose labels are placeholders, whatever the layout was."""
        if repeats := len(self.photos) - len(photos := list(dict.fromkeys(self.photos))):
            self.warnings.append(f"{repeats:,} rows repeat an earlier row, and count once")
        for label in [] if exact_labels else sorted({photo.label for photo in photos}):
            if UNLABELLED.fullmatch(caseless(label)):
                reason = f"{tidied(label)!r} means that it has no label; data.exact_labels makes that a class"
                self.left_out |= {photo.path: reason for photo in photos if photo.label == label}
                photos = [photo for photo in photos if photo.label != label]
        if not photos:
            raise InputError("no image has a label; give each class a folder, or add a CSV of path and label")
        trained = {caseless(photo.label) for photo in photos if photo.split == "train"}
        for split in ("validation", "test"):
            own = [photo for photo in photos if photo.split == split]
            if len(labels := {caseless(photo.label) for photo in own}) != 1:
                continue
            if labels - trained:
                reason = f"every {split} image is labelled {min(labels)!r}, which is no class, so they are unlabelled"
                self.left_out |= dict.fromkeys((photo.path for photo in own), reason)
                photos = [photo for photo in photos if photo.split != split]
            elif len(own) >= MIN_SUSPECT and is_for_training and not exact_labels:
                raise InputError(
                    f"every {split} image has the label {min(labels)!r}, which may be a placeholder; remove those "
                    "labels or images, or set data.exact_labels if the labels are true"
                )
        self.photos = photos


def shown(path: Path, root: Path) -> str:
    return tidied((path.relative_to(root) if path.is_relative_to(root) else path).as_posix())


def left_out_warnings(left_out: Mapping[str, str]) -> Iterator[str]:
    """Yield a warning for each reason, which counts the files and names them or, if they are many, their folders."""
    by_reason = defaultdict(list)
    for name, reason in left_out.items():
        by_reason[reason].append(name)
    reasons = [reason for reason in by_reason if reason not in (JUNK, UNRELATED, BEYOND_LIMIT)]
    for reason in reasons[:MAX_NAMED]:
        if len(names := by_reason[reason]) > MAX_NAMED // 2:
            folders = Counter(name.rpartition("/")[0] or "." for name in names)
            names = [f"{count:,} in {folder}/" for folder, count in folders.most_common()]
        count = len(by_reason[reason])
        yield f"left out {count:,} file{'s' * (count > 1)} ({reason}): {some(names, MAX_NAMED)}"
    if reasons[MAX_NAMED:]:
        yield "more files were left out for other reasons; `nasflow data --json` lists them all"
