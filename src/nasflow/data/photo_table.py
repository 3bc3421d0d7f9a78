"""Reading a CSV file that lists images' paths and labels."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath

from nasflow.data.files import split_in, split_named
from nasflow.data.photo_folders import Parts, files_below, is_image
from nasflow.data.photos import Photo, Photos, class_key
from nasflow.data.sheet import Sheet
from nasflow.errors import InputError

SUFFIXES = (".csv", ".tsv")
MAX_PATH_LENGTH = 1000
# These are the recognised column names, in groups that are tried in order. A table with two columns from one group is
# ambiguous and is refused, unless one of them is `path` or `label`.
PATH_COLUMNS = [
    ("path", "file", "filename", "file_name", "filepath", "file_path", "image", "image_path", "image_name", "img"),
    ("image_id", "id", "name"),
]
LABEL_COLUMNS = [("label", "labels"), ("class", "class_name", "category", "target")]
SPLIT_COLUMNS = [("split", "set", "subset")]


def read(tables: list[Path]) -> Photos:
    """Read the images' paths and labels from tables. If there are several tables, each file's name gives its split."""
    photos = Photos(tables[0].parent, [])
    for table in tables:
        sheet = Sheet(table, *[name for names in (*PATH_COLUMNS, *LABEL_COLUMNS) for name in names])
        paths, labels, splits = (_column(sheet, groups) for groups in (PATH_COLUMNS, LABEL_COLUMNS, SPLIT_COLUMNS))
        table_split = split_in(table.stem) if len(tables) > 1 else "train"
        assert table_split
        if labels is None and table_split == "test":
            photos.warnings.append(f"left out {table.name}, which has no labels")
            continue
        if paths is None or labels is None:
            missing = "path" if paths is None else "label"
            raise InputError(f"{table} has no column named {missing}; its columns are {', '.join(sheet.names[:20])}")
        finder, unlabelled = _Finder(table), 0
        for index, (row, path, label) in enumerate(zip(sheet.rows, paths, labels, strict=True)):
            if "\n" in path + label:
                raise InputError(f"{table} has a quote that is never closed, before line {row.line}")
            if not path or not label:
                unlabelled += 1
            elif split := (split_named(splits[index]) if splits and splits[index] else table_split):
                photos.files.append(Photo(finder.find(path, row.line), label, split))
            else:
                raise InputError(f"line {row.line} of {table} has an unknown split; use train, validation or test")
        if unlabelled:
            photos.warnings.append(f"left out {unlabelled:,} rows of {table.name} that lack a path or a label")
    if not photos.files:
        raise InputError(f"{tables[0]} has no rows with both a path and a label")
    return photos


def _column(sheet: Sheet, groups: Sequence[tuple[str, ...]]) -> list[str] | None:
    """Return the cells of the column that the earliest group of names matches, or None if no group matches."""
    for names in groups:
        present = [name for name in names if name in sheet.names]
        if len(present) > 1 and present[0] not in ("path", "label"):
            raise InputError(
                f"{sheet.path} has the columns {' and '.join(present)}; name the one to use {groups[0][0]}"
            )
        if present:
            return sheet.column(present[0])
    return None


class _Finder:
    """Finds the image file that a row of a table names.

    The path is first tried as written, relative to the table's folder. If there is no such file, that folder is
    searched for the one image whose path ends with the same file name and folders.
    """

    def __init__(self, table: Path) -> None:
        self.table, self.folder = table, table.parent

    def find(self, written: str, line: int) -> Path:
        path = self.folder / written.replace("\\", "/")
        if len(written) > MAX_PATH_LENGTH or "\0" in written:
            raise InputError(f"line {line} of {self.table} does not hold a path")
        if path.is_file():
            return path
        # Paths are compared backwards: the file's name first, and then each folder above it.
        parts = [class_key(part) for part in PurePosixPath(written.replace("\\", "/")).parts[::-1] if part != ".."]
        candidates = [
            candidate
            for candidate in self._by_name.get(parts[0] if parts else "", [])
            if all(part == class_key(folder) for part, folder in zip(parts[1:], candidate[-2::-1], strict=False))
        ]
        if len(candidates) > 1:
            places = " or ".join("/".join(candidate) for candidate in candidates[:2])
            raise InputError(f"line {line} of {self.table} names {written!r}, which may be {places}; give its folder")
        return self.folder.joinpath(*candidates[0]) if candidates else path

    @cached_property
    def _by_name(self) -> dict[str, list[Parts]]:
        """The images below the table's folder, indexed by file name both with and without the extension."""
        images = defaultdict(list)
        for parts in files_below(self.folder):
            if is_image(name := class_key(parts[-1])):
                images[name].append(parts)
                images[name.rpartition(".")[0]].append(parts)
        return images
