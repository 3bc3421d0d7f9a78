"""Reading a table of images' paths and labels."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from os.path import isfile, normpath
from pathlib import Path
from urllib.parse import unquote

from nasflow.data.files import split_in, split_named
from nasflow.data.images import Split
from nasflow.data.index import Index, Photo
from nasflow.data.labels import as_whole_number, caseless, some
from nasflow.data.settings import Data
from nasflow.data.sheet import Sheet, folded
from nasflow.data.walk import IMAGE
from nasflow.errors import InputError

SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json")
# These are the recognised column names, in groups that are tried in order. A table with two columns from one group is
# ambiguous and is refused, unless one of them is `path` or `label`.
PATH_COLUMNS = [
    ("path", "file", "filename", "file_name", "filepath", "file_path", "image", "image_path", "image_name", "img"),
    ("image_id", "id", "name"),
]
LABEL_COLUMNS = [("label", "labels"), ("class", "class_name", "category", "target"), ("choice", "choices")]
SPLIT_COLUMNS = [("split",), ("set", "subset", "partition", "usage")]
# R, pandas, Excel and SQL write these for a missing value. `None` and `Na` may well be classes.
MISSING = {"NA", "N/A", "n/a", "NaN", "nan", "#N/A", "NULL", "null", "<NA>", "\\N", "?"}
SAMPLED_ROWS = 50  # A column holds paths if most of this many cells, spread over the table, name images.


class Finder:
    """Finds the image file that a cell of a table names."""

    def __init__(self, root: Path, images: Callable[[], list[Path]]) -> None:
        self.root, self.images = root, images

    def candidates(self, written: str, folder: Path) -> list[Path]:
        """Return the file at the path as written, or else the images whose paths end in the same way."""
        if isfile(path := folder / written.replace("\\", "/")):  # noqa: PTH113  # pathlib can raise an error
            return [Path(normpath(path))]
        # Label Studio writes URLs, and puts a prefix before the name of each uploaded file.
        from_url = unquote(written).replace("?d=", "")
        for text in dict.fromkeys([written, from_url, re.sub(r".*/upload/\d+/[0-9a-f]{8}-", "", from_url)]):
            name, *parents = [
                caseless(part) for part in re.split(r"[/\\]", text)[::-1] if part not in ("", ".", "..")
            ] or [""]
            named = self._by_name.get(name, [])
            if found := [path for path, own in named if all(a == b for a, b in zip(parents, own, strict=False))]:
                return found
        return []

    @cached_property
    def _by_name(self) -> dict[str, list[tuple[Path, list[str]]]]:
        """The images by file name, with and without the suffix, each with its folders from the innermost outwards."""
        images = defaultdict(list)
        for path in self.images():
            entry = path, [*map(caseless, path.parts[len(self.root.parts) : -1][::-1])]
            for name in {caseless(path.name), caseless(path.stem)}:
                images[name].append(entry)
        return images


class Table:
    """A table, with the columns that hold its paths and its labels if it has them."""

    def __init__(self, path: Path, finder: Finder, settings: Data) -> None:
        self.path, self.finder, self.settings, self.warnings = path, finder, settings, list[str]()
        given = filter(None, [settings.path_column, settings.label_column])
        known = [*given, *(name for names in (*PATH_COLUMNS, *LABEL_COLUMNS) for name in names)]
        self.sheet = Sheet(path, *known, encoding=settings.encoding, warnings=self.warnings)
        self.split = split_in(path.stem) or split_named(path.parent.name)
        self.path_column = settings.path_column or self._path_column()
        if self.path_column and len(names := self.sheet.names) == 2:
            first_path = self.sheet.header[names.index(self.path_column)] if self.path_column in names else ""
            if first_path and folded(first_path) not in known and finder.candidates(first_path, path.parent):
                self.sheet.give_header(["path" if name == self.path_column else "label" for name in names])
                self.path_column = "path"

    def _path_column(self) -> str | None:
        """Find the column that names the images. A column with suffixes is surer than a row number that fits too."""
        for fits in (partial(self._holds_paths, with_suffix=True), self._holds_paths):
            named = self._named(PATH_COLUMNS, "path_column", fits)
            if name := named or next(filter(fits, filter(None, self.sheet.names)), None):
                return name
        return None

    def _label_column(self) -> str | None:
        return self.settings.label_column or self._named(LABEL_COLUMNS, "label_column")

    @cached_property
    def others(self) -> dict[str, list[str]]:
        """The cells of each column apart from the paths, by the column's name as it was written."""
        paths = self.sheet.column(self.path_column or "")
        columns = zip(self.sheet.header, zip(*(row.cells for row in self.sheet.rows), strict=False), strict=False)
        return {name: [*cells] for name, cells in columns if name and any(cells) and [*cells] != paths}

    def labels(self, may_be_sole: bool) -> list[str] | None:
        """Return each row's label: from a named column, one-hot columns or, if allowed, the only other column."""
        if name := self._label_column():
            cells = self.sheet.column(name)
            # The rest of a line in a list may as well be a credit or a box, which seldom repeats.
            is_doubtful = (
                self.sheet.is_list and len({*cells}) > max(2, len(cells) / 2) and self.split in (None, "train")
            )
            return cells if any(cells) and not is_doubtful else None
        others = {
            name: cells for name, cells in self.others.items() if name not in (self.settings.group_column, "Unlabeled")
        }
        if len(others) > 1 and all({*cells} <= {"0", "1", "0.0", "1.0"} for cells in others.values()):
            return [
                "|".join(name for name, cell in zip(others, row, strict=True) if cell[0] == "1")
                for row in zip(*others.values(), strict=True)
            ]
        if may_be_sole and len(others) == 1 and 1 < len({*(cells := others[min(others)])}) <= len(cells) / 2:
            self.warnings.append(f"the labels are from {min(others)!r}, the only other column of {self.path.name}")
            return cells
        return None

    def labels_from(self, by_folder: Index) -> list[str] | None:
        """Return the label that each row's image has by its folder, if the folders give labels and no splits."""
        if not by_folder.photos or any(photo.split != "train" for photo in by_folder.photos):
            return None
        labels = {photo.path: photo.label for photo in by_folder.photos}
        rows = zip(self.sheet.rows, self.sheet.column(self.path_column or ""), strict=True)
        return [labels.get(self._file(written, "", None, row.line), "") for row, written in rows]

    def no_labels(self) -> InputError:
        columns = some([name[:40] for name in self.sheet.names if name], 20)
        if not self.sheet.rows:
            return InputError(f"{self.path} has no rows")
        if not self.path_column:
            return InputError(f"no column of {self.path} names images that are there; its columns are {columns}")
        if self.sheet.is_list:
            return InputError(f"{self.path} lists images, but not with labels; write a path and a label on each line")
        if name := self._label_column():
            return InputError(f"the column {name!r} of {self.path} is empty")
        return InputError(f"{self.path} has no column named label; set data.label_column to one of {columns}")

    def index(self, labels: Sequence[str], is_one_split: bool) -> Index:
        """List the table's images. With `is_one_split`, the table's name or folder gives their split."""
        sheet, index, blank = self.sheet, Index(warnings=self.warnings), [""] * len(labels)
        split_column = self._named(
            SPLIT_COLUMNS, fits=lambda name: name == "split" or any(map(split_in, sheet.column(name)))
        )
        splits, groups = (sheet.column(name) if name else blank for name in (split_column, self.settings.group_column))
        for (line, _), written, label, split, group in zip(
            sheet.rows, sheet.column(self.path_column or ""), labels, splits, groups, strict=True
        ):
            if not (own := split_in(split) if split else (is_one_split and self.split) or "train"):
                raise InputError(f"line {line} of {self.path} has an unknown split; use train, validation or test")
            if not written:
                index.left_out[self.path.with_name(f"{self.path.name}:{line}")] = "the row has no path"
                continue
            file = self._file(written, label, own if split else self.split, line)
            if not label or (label in MISSING and not self.settings.exact_labels):
                index.left_out[file] = f"its row of {self.path.name} has no label"
            else:
                index.photos.append(Photo(file, label, own, caseless(as_whole_number(group)) * (group not in MISSING)))
        return index

    def _file(self, written: str, label: str, split: Split | None, line: int) -> Path:
        def folders(path: Path) -> tuple[str, ...]:
            return path.parts[len(self.finder.root.parts) : -1]

        found = self.finder.candidates(written, self.path.parent)
        # A bare name in a training row never means a file in test/, which often has the same names.
        if split == "train" and not re.search(r"[/\\]", written):
            found = [path for path in found if "test" not in map(split_named, folders(path))]
        # Among files of one name, a row means the one in its table's folder, its split's folder or its label's folder.
        for fits in (
            lambda path: path.is_relative_to(self.path.parent),
            lambda path: (split or "train") in map(split_in, folders(path)),
            lambda path: caseless(path.parent.name) == caseless(label),
        ):
            found = [*filter(fits, found)] or found if found[1:] else found
        if found[1:]:
            raise InputError(
                f"line {line} of {self.path} names {written!r}, which may be {found[0]} or {found[1]}; give its folder"
            )
        return found[0] if found else self.path.parent / written.replace("\\", "/")[:1000]

    def _holds_paths(self, name: str, with_suffix: bool = False) -> bool:
        cells = [row.cells[self.sheet.names.index(name)] for row in self.sheet.rows]
        sample = [cell for cell in cells[:: len(cells) // SAMPLED_ROWS + 1] if cell]
        found = {
            cell
            for cell in sample
            if (IMAGE.fullmatch(cell) or not with_suffix) and self.finder.candidates(cell, self.path.parent)
        }
        return len(found) > len({*sample}) / 2 and len(found) > len(sample) / 4

    def _named(
        self, groups: Sequence[tuple[str, ...]], key: str = "", fits: Callable[[str], bool] = bool
    ) -> str | None:
        """Return the fitting column that the earliest group of names matches, or None if no group matches."""
        for names in groups:
            present = [name for name in names if name in self.sheet.names and fits(name)]
            if len(present) > 1 and present[0] not in ("path", "label"):
                advice = f"set data.{key} to one of them" if key else "rename one"
                raise InputError(f"{self.path} has the columns {' and '.join(present)}; {advice}")
            if present:
                return present[0]
        return None
