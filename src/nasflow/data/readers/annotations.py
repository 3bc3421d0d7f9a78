"""Recognising the formats of labels and data sets that nasflow does not read, so that a refusal can name them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from nasflow.data.sources.files import read_start
from nasflow.errors import InputError

SNIFFED_FILES, SNIFFED_BYTES = 3, 4096  # This many files of each suffix in each folder are looked at.
# Each format has a pattern for a file's name, and one for the start of its content.
FORMATS = {
    "WebDataset's .cls labels": (r".*\.cls", ""),
    "COCO files that are over 100 MB or have no categories": (r".*\.json", r'"coco_url"\s*:'),
    "Pascal VOC annotations": (r".*\.xml", r"<annotation[\s>]"),
    "CVAT annotations": (r".*\.xml", r"<annotations[\s>]"),
    "YOLO annotations": (r".*\.txt", r"\A(?=.*\.)\d+( +[01]?\.\d+| +[01]){4,}(\s|$)"),
    "LabelMe annotations": (r".*\.json", r'"shapes"\s*:'),
    "VIA annotations": (r".*\.json", r'"_via_|"file_attributes"\s*:'),
    "Create ML annotations": (r".*\.json", r'(?s)"annotations?"\s*:.*"coordinates"\s*:'),
    "Datumaro annotations": (r".*\.json", r'"dm_format_version"|"categories"\s*:\s*\{'),
    "Supervisely annotations": (r".*\.json", r'(?s)"tags"\s*:.*"objects"\s*:'),
    "labels in a spreadsheet or a binary table": (r".*(label|annot).*\.(xlsx?|ods|mat|pkl|feather|parquet)", ""),
    "TFRecord files": (r".*\.tfrec(ords?)?(-\d+-of-\d+)?", ""),
    "Arrow files": (r".*\.arrow", ""),
    "HDF5 files": (r".*(train|data).*\.(h5|hdf5)", ""),
    "an LMDB database": (r"data\.mdb", ""),
    "RecordIO files": (r".*\.rec", ""),
}


def unread_format(files: Sequence[Path]) -> InputError | None:
    """Return an error that names the first of the files that is in one of the formats, or None if none is."""
    alike = defaultdict[tuple[Path, str], list[Path]](list)
    for path in files:
        alike[path.parent, path.suffix].append(path)
    for path in (path for own in alike.values() for path in own[:SNIFFED_FILES]):
        for format, (name, content) in FORMATS.items():
            if re.fullmatch(name, path.name.lower()) and re.search(content, start_of(path)):
                return InputError(
                    f"nasflow does not read {format}, such as {path}; "
                    "put the image files in a folder for each class, or list them in a CSV of path and label"
                )
    return None


def start_of(path: Path) -> str:
    """Return the ASCII characters at the start of a file, or nothing if it cannot be read."""
    try:
        return read_start(path, SNIFFED_BYTES).replace(b"\0", b"").decode("ascii", "ignore")
    except InputError:
        return ""
