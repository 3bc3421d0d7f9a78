"""Reading a table of images' paths and labels."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from os.path import isfile, normpath
from pathlib import Path
from urllib.parse import unquote

from nasflow.common.labels import as_whole_number, caseless, numbered_classes, some, tidied
from nasflow.data.images import Split
from nasflow.data.index import Index, Photo
from nasflow.data.readers.sheet import NUMBER, Absent, Sheet, folded
from nasflow.data.settings import Data
from nasflow.data.sources.files import split_in, split_named
from nasflow.data.sources.walk import IMAGE, files_below, is_image
from nasflow.errors import InputError
from nasflow.targets.reading import BETWEEN_COLUMNS, EMPTY_LIST, NO, YES, bracketed, by_position, is_flags, listed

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
BOX_COLUMNS = 4
MAX_CONFLICT_SHARE = 0.1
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


def listed_images(path: Path) -> list[Path]:
    """Return the image that each row of a table names, in the table's order."""
    finder = Finder(path.parent, lambda: [*filter(is_image, files_below(path.parent)[0])])
    if not (table := Table(path, finder, Data(source=str(path)))).path_column:
        raise table.no_labels()
    rows = zip(table.sheet.rows, table.sheet.column(table.path_column), strict=True)
    return [table.file(written, "", table.split, row.line) for row, written in rows if written]


class Table:
    """A table, with the columns that hold its paths and its labels if it has them."""

    def __init__(self, path: Path, finder: Finder, settings: Data) -> None:
        self.path, self.finder, self.settings, self.warnings = path, finder, settings, list[str]()
        given = filter(None, [settings.path_column, *settings.label_columns])
        known = [*given, *(name for names in (*PATH_COLUMNS, *LABEL_COLUMNS) for name in names)]
        self.sheet = Sheet(
            path,
            *known,
            encoding=settings.encoding,
            warnings=self.warnings,
            names_image=lambda cell: folded(cell) not in known and bool(finder.candidates(cell, path.parent)),
        )
        self.name = f"the COCO file {path.name}" if self.sheet.is_coco else path.name
        self.split = split_in(path.stem) or split_named(path.parent.name)
        self.path_column = settings.path_column or self._path_column()
        self.label_columns: list[str] = []  # `labels` fills this in.

    def _path_column(self) -> str | None:
        """Find the column that names the images. A column with suffixes is surer than a row number that fits too."""
        for fits in (partial(self._holds_paths, with_suffix=True), self._holds_paths):
            named = self._named(PATH_COLUMNS, "path_column", fits)
            if name := named or next(filter(fits, filter(None, self.sheet.names)), None):
                return name
        return None

    def _label_column(self) -> str | None:
        if self.settings.label_column or self.sheet.has_header:
            return next(iter(self.settings.label_columns), None) or self._named(LABEL_COLUMNS, "label_column")
        names = [name for name in self.others if name not in (self._split_column(), self.settings.group_column)]
        if len(names) == 1 + BOX_COLUMNS:  # A box of four numbers may come before or after the label.
            numbers = {name for name in names if all(map(NUMBER.fullmatch, filter(None, self.others[name])))}
            names = [name for name in (names[0], names[-1]) if numbers >= {*names} - {name}] or names
        elif len(names) > 1:
            return None
        if len(names) > 1 or self.split in (None, "train"):  # Mostly unique values are credits, ids or boxes.
            names = [name for name in names if len({*self.others[name]}) <= max(2, len(self.sheet.rows) / 2)]
        names = [name for name in names if len({*self.others[name]}) > 1] or names
        return names[0] if len(names) == 1 else None

    def _split_column(self) -> str | None:
        if not self.sheet.has_header:
            return next((name for name, cells in self.others.items() if all(map(split_named, cells))), None)
        return self._named(
            SPLIT_COLUMNS, fits=lambda name: name == "split" or any(map(split_in, self.sheet.column(name)))
        )

    @cached_property
    def others(self) -> dict[str, list[str]]:
        """The cells of each column apart from the paths, by the column's name as it was written."""
        paths = self.sheet.column(self.path_column or "")
        columns = zip(self.sheet.header, zip(*(row.cells for row in self.sheet.rows), strict=False), strict=False)
        return {name: [*cells] for name, cells in columns if name and any(cells) and [*cells] != paths}

    def labels(self) -> list[str] | None:
        """Return each row's label as text, which is empty if the row is unlabelled, or None if there are no labels."""
        if self.settings.label_columns[1:]:
            return self._from_columns(
                {self._as_written(name): self.sheet.column(name) for name in self.settings.label_columns}
            )
        if name := self._label_column():
            if not any(cells := self.sheet.column(name)):
                return None
            self.label_columns = [self._as_written(name)]
            return self._with_blanks_filled(cells)
        others = {
            name: cells
            for name, cells in self.others.items()
            if name not in (self.settings.group_column, "Unlabeled") and folded(name) != self._split_column()
        }
        are_flags = len(others) > 1 and all({*cells} <= {"0", "1", "0.0", "1.0"} for cells in others.values())
        if not (are_flags and self.sheet.has_header):
            return None
        has_several = any(sum(cell in YES for cell in row) > 1 for row in zip(*others.values(), strict=True))
        return self._from_columns(others, None if has_several else "class")

    def _with_blanks_filled(self, cells: list[str]) -> list[str]:
        """Read an empty cell among lists or ticks as "no label holds", unless the column spells that out elsewhere."""
        written = {*cells} - {"", *MISSING}
        has_lists = self._has_lists() or (not self.settings.target and any(bracketed(cell) for cell in written))
        if not has_lists or EMPTY_LIST in written or by_position(written):
            return cells
        blank = EMPTY_LIST if not is_flags(written) else "" if {*map(str.casefold, written)} & NO else "0"
        return [cell if cell or isinstance(cell, Absent) else blank for cell in cells]

    def _from_columns(self, columns: dict[str, list[str]], target: str | None = None) -> list[str]:
        """Join each row's cells into its label or, for one class, name the column that the row marks."""
        rows = [["" if cell in MISSING else cell for cell in row] for row in zip(*columns.values(), strict=True)]
        if (self.settings.target or target) == "class":
            marked = [[name for name, cell in zip(columns, row, strict=True) if cell.casefold() in YES] for row in rows]
            for (line, _), names in zip(self.sheet.rows, marked, strict=True):
                if names[1:]:
                    raise InputError(
                        f"line {line} of {self.path} marks {' and '.join(names[:2])}; set data.target: labels"
                    )
            return ["".join(names) for names in marked]
        self.label_columns, written = [*columns], {cell.casefold() for own in columns.values() for cell in own}
        if (
            self.settings.target != "number"
            and written & YES
            and not written & NO
            and is_flags(written - {"", *map(str.casefold, MISSING)})
        ):
            rows = [
                [cell or "0" for cell in row] for row in zip(*columns.values(), strict=True)
            ]  # Only ticks are written.
        return [BETWEEN_COLUMNS.join(row) if {*row} - {"", *MISSING} else "" for row in rows]

    def _as_written(self, name: str) -> str:
        self.sheet.column(name)  # This refuses an unknown name.
        return tidied(self.sheet.header[self.sheet.names.index(folded(name))])

    def labels_from(self, by_folder: Index) -> list[str] | None:
        """Return the label that each row's image has by its folder, if the folders give labels and no splits."""
        if not by_folder.photos or any(photo.split != "train" for photo in by_folder.photos):
            return None
        labels = {photo.path: photo.label for photo in by_folder.photos}
        rows = zip(self.sheet.rows, self.sheet.column(self.path_column or ""), strict=True)
        return [labels.get(self.file(written, "", None, row.line), "") for row, written in rows]

    def no_labels(self) -> InputError:
        columns = some([name[:40] for name in self.sheet.names if name], 20)
        if not self.sheet.rows:
            return InputError(f"{self.path} has no rows")
        if not self.path_column:
            return InputError(f"no column of {self.path} names images that are there; its columns are {columns}")
        if name := self._label_column():
            return InputError(f"the column {name!r} of {self.path} is empty")
        if not self.others:
            return InputError(f"{self.path} lists images, but not with labels; write a path and a label on each line")
        if not self.sheet.has_header:
            columns = some([f"{name} ({cells[0][:40]})" for name, cells in self.others.items()], 20)
            return InputError(f"{self.path} has no header; set data.label_column to the labels' column among {columns}")
        columns = some([folded(name)[:40] for name in self.others if folded(name) != self._split_column()], 20)
        return InputError(f"{self.path} has no column named label; set data.label_column to one of {columns}")

    def index(self, labels: Sequence[str], is_one_split: bool) -> Index:
        """List the table's images. With `is_one_split`, the table's name or folder gives their split."""
        sheet, index, blank = self.sheet, Index(warnings=self.warnings, columns=self.label_columns), [""] * len(labels)
        splits, groups = (
            sheet.column(name) if name else blank for name in (self._split_column(), self.settings.group_column)
        )
        for (line, _), written, label, split, group in zip(
            sheet.rows, sheet.column(self.path_column or ""), labels, splits, groups, strict=True
        ):
            if not (own := split_in(split) if split else (is_one_split and self.split) or "train"):
                raise InputError(f"line {line} of {self.path} has an unknown split; use train, validation or test")
            if not written:
                index.left_out[self.path.with_name(f"{self.path.name}:{line}")] = "the row has no path"
                continue
            file = self.file(written, label, own if split else self.split, line)
            if not label or (label in MISSING and not self.settings.exact_labels):
                index.left_out[file] = f"its row of {self.path.name} has no label"
            else:
                index.photos.append(Photo(file, label, own, caseless(as_whole_number(group)) * (group not in MISSING)))
                index.rows.setdefault(label, f"{'record' if sheet.is_json else 'line'} {line} of {self.path}")
        self._join_rows(index) if self._has_lists() else self._leave_out_conflicts(index)
        return index

    def _has_lists(self) -> bool:
        return bool(self.settings.label_separator) or (self.settings.target == "labels" and not self.label_columns[1:])

    def _join_rows(self, index: Index) -> None:
        """Give an image that has several rows, as in COCO, the list of all their labels."""
        rows = defaultdict[Photo, dict[str, None]](dict)
        for photo in index.photos:
            rows[photo._replace(label="")][photo.label] = None
        if is_flags({photo.label for photo in index.photos}):
            return self._leave_out_conflicts(index)
        separator = self.settings.label_separator
        index.photos = [
            photo._replace(
                label=json.dumps([item for label in own for item in listed(label, separator)])
                if len(own) > 1
                else min(own)
            )
            for photo, own in rows.items()
        ]

    def _leave_out_conflicts(self, index: Index) -> None:
        """Leave out the images whose rows give them several classes, or refuse the table if they are many."""
        _, numbers = numbered_classes((photo.label for photo in index.photos), self.settings.exact_labels, [])
        counts = Counter(path for path, _ in {(photo.path, numbers[photo.label]) for photo in index.photos})
        several = {path for path, count in counts.items() if count > 1}
        if len(several) > MAX_CONFLICT_SHARE * len(counts):
            raise InputError(
                f"{self.name} gives several labels to {len(several):,} of its {len(counts):,} images, such as "
                f"{min(several)}; give each image one row, or set data.target: labels if several may hold"
            )
        index.left_out |= dict.fromkeys(sorted(several), f"{self.name} gives it several labels")
        index.photos = [photo for photo in index.photos if photo.path not in several]

    def file(self, written: str, label: str, split: Split | None, line: int) -> Path:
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
