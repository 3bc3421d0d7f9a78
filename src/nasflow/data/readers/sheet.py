"""Reading a table's header and rows from CSV, JSON or a list with spaces, allowing for the quirks of spreadsheets."""

import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from nasflow.common.settings import unknown
from nasflow.data.sources.files import decode, read_start, split_named
from nasflow.data.sources.walk import IMAGE, IMAGE_SUFFIX
from nasflow.errors import InputError

MAX_BYTES = 100_000_000
DELIMITERS = ",;\t|"
HEADER_WITHIN = 20  # the header is looked for in this many first rows
JSON_START = re.compile(r"""\s*(\[\s*)?\{\s*"[^"\n]*"\s*:""")
# A line of a list starts with a path, which may hold spaces if it has an image's suffix.
LISTED = re.compile(rf"\s*([^{DELIMITERS}]*?{IMAGE_SUFFIX})( +[^ {DELIMITERS}].*)?\s*", re.IGNORECASE)
NUMBER = re.compile(r"[-+]?\d*\.?\d+([eE][-+]?\d+)?")
LAST_ROW = "\N{OBJECT REPLACEMENT CHARACTER}"  # This row is appended, so that a quote that swallows it is noticed.

csv.field_size_limit(max(MAX_BYTES, csv.field_size_limit()))  # A cell may hold a whole mask.


class Absent(str):
    """The empty cell of a JSON record that lacks a key or has null for it, which differs from an empty text."""


class Row(NamedTuple):
    """The cells of a row, with its line number for error messages."""

    line: int
    cells: list[str]


class Sheet:
    """A table's column names and rows, with its form, header and delimiter detected automatically."""

    def __init__(
        self,
        path: Path,
        *known: str,
        encoding: str | None = None,
        warnings: list[str] | None = None,
        names_image: Callable[[str], bool] = lambda _: False,
    ) -> None:
        """Read the file. The delimiter and the header row that give the most `known` column names are chosen.

        If the first row has a cell that `names_image`, there is no header, and the columns are named 1, 2 and so on.
        """
        self.path, self.known, self.names_image = path, {*map(folded, known)}, names_image
        if len(content := read_start(path, MAX_BYTES + 1)) > MAX_BYTES:
            raise InputError(
                f"{path} is over the limit of {MAX_BYTES // 10**6} MB; drop the columns that are not needed"
            )
        text, self.is_coco = decode(content, path, encoding, warnings), False
        self.is_json = bool(JSON_START.match(text))
        header, self.rows = self._json(text) if self.is_json else self._delimited(text)
        self.has_header = bool(header)
        self.header = header or [str(at + 1) for at in range(max((len(row.cells) for row in self.rows), default=0))]
        self.names = [*map(folded, self.header)]
        for _, cells in self.rows:
            cells += [""] * (len(self.header) - len(cells))

    def column(self, name: str) -> list[str]:
        if (name := folded(name)) not in self.names:
            raise InputError(f"{self.path}: {unknown('column', name, [each[:40] for each in self.names[:30]])}")
        if self.names.count(name) > 1:
            raise InputError(f"{self.path} has more than one column {name!r}; rename the others")
        position = self.names.index(name)
        return [row.cells[position] for row in self.rows]

    def _delimited(self, text: str) -> tuple[list[str], list[Row]]:
        lines = [*islice(filter(str.strip, io.StringIO(text, newline=None)), 3 * HEADER_WITHIN)]
        is_spaced = sum(bool(LISTED.fullmatch(line)) or not {*line} & {*DELIMITERS} for line in lines) > len(lines) / 2
        delimiter = " " if is_spaced else max(DELIMITERS, key=lambda each: self._best_header(text, each))
        rows = [*self._spaced_rows(text)] if is_spaced else self._closed_rows(text, delimiter)
        top = [cells for _, cells in rows[:HEADER_WITHIN]]
        start = max(range(len(top)), key=lambda at: self._header_score(top[at]), default=0)
        first = next((at for at, cells in enumerate(top) if any(map(self.names_image, cells))), None)
        if first is not None and first <= start and self._header_score(top[start])[0] < 2:
            # A row that names an image is data, so only a row above it can be the header.
            above = [at for at in range(first) if self._header_score(top[at])[1] > 1]
            if not above:
                return [], _with_whole_labels(rows[first:]) if is_spaced else rows[first:]
            start = above[-1]
        header = top[start] if top else []
        rows = [row for row in rows[start:] if row.cells != header]  # concatenated files repeat the header
        for line, cells in rows:
            if is_spaced and len(header) == 2:
                cells[1:] = [" ".join(cells[1:])]
            if any(cells[len(header) :]):
                raise InputError(
                    f"line {line} of {self.path} has {len(cells)} cells but the header has {len(header)}; "
                    f"put quotes around a value that holds {delimiter!r}"
                )
        return header, rows

    def _header_score(self, cells: list[str]) -> tuple[int, int]:
        """Rank a row as a header: by its known names or, if it has none, by its number of names."""
        names = {folded(cell) for cell in cells if cell}
        count = len(names & self.known) * (len(names) > 1)
        return count, 2 if count else len(names)

    def _best_header(self, text: str, delimiter: str) -> tuple[int, int]:
        scores = [(0, 0)]
        with suppress(InputError):  # quotes may make no sense under the wrong delimiter
            scores += (self._header_score(cells) for _, cells in islice(self._rows(text, delimiter), HEADER_WITHIN))
        return max(scores)

    def _spaced_rows(self, text: str) -> Iterator[Row]:
        """Split lines at white space, but not within quotes or within the path of an image that is there."""
        for number, line in enumerate(io.StringIO(text, newline=None), 1):
            listed = LISTED.fullmatch(line)
            path = [listed[1]] if listed and " " in listed[1] and self.names_image(listed[1]) else []
            rest = line[listed.end(1) :] if listed and path else line
            cells = [*path, *(cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+', rest))]
            if cells and not line.startswith("#"):
                yield Row(number, cells)

    def _closed_rows(self, text: str, delimiter: str) -> list[Row]:
        *rows, last = self._rows(f"{text}\n{LAST_ROW}", delimiter)
        if last.cells != [LAST_ROW]:
            raise InputError(f"{self.path} has a quote that is never closed, after line {rows[-1].line if rows else 0}")
        return rows

    def _rows(self, text: str, delimiter: str) -> Iterator[Row]:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        try:
            for cells in reader:
                if any(cells := [cell.strip() for cell in cells]):
                    yield Row(reader.line_num, cells)
        except csv.Error as error:
            raise InputError(f"line {reader.line_num} of {self.path} is not CSV: {error}; check its quotes") from None

    def _json(self, text: str) -> tuple[list[str], list[Row]]:
        """Read COCO's labels, a JSON array of objects, or an object on each line. A key at any depth is a column."""
        try:
            whole, end = json.JSONDecoder().raw_decode(text := text.strip())
            if end < len(text):
                whole = [json.loads(line) for line in text.split("\n") if line.strip()]
            self.is_coco = isinstance(whole, dict) and whole.keys() >= {"images", "annotations", "categories"}
            records = [
                *map(_leaves, self._coco(whole) if self.is_coco else whole if isinstance(whole, list) else [whole])
            ]
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{self.path} is not a table: neither a JSON array of rows nor JSON Lines ({error})"
            ) from None
        header = list(dict.fromkeys(key for record in records for key in record))[:1000]
        return header, [Row(at, [_cell(each.get(key)) for key in header]) for at, each in enumerate(records, 1)]

    def _coco(self, document: dict[str, Any]) -> list[dict[str, Any]]:
        """Return a row for each annotation, and one without a label for each image that has none."""
        try:
            names = {each["id"]: each["name"] for each in document["categories"]}
            labels = defaultdict[Any, dict[str, None]](dict)
            for each in document["annotations"]:
                labels[each["image_id"]][names[each["category_id"]]] = None
            return [
                {"path": image["file_name"], "label": label}
                for image in document["images"]
                for label in labels.get(image["id"], [""])
            ]
        except (KeyError, TypeError) as error:
            raise InputError(f"{self.path} is COCO, but gives no category for each image ({error!r})") from None


def _with_whole_labels(rows: list[Row]) -> list[Row]:
    """Join the words after each line's first cell into one label, apart from any columns of numbers or of splits."""

    def is_column(at: int) -> bool:
        return all(len(own) > 1 and (NUMBER.fullmatch(own[at]) or split_named(own[at])) for own in words)

    if any(IMAGE.fullmatch(cell) for row in rows for cell in row.cells[1:]):  # The path is not the first cell.
        return rows
    words, before, after = [row.cells[1:] for row in rows], list[list[str]](), list[list[str]]()
    while is_column(-1):
        after.insert(0, [own.pop() for own in words])
    while is_column(0):
        before.append([own.pop(0) for own in words])
    columns = zip(*before, map(" ".join, words), *after, strict=True)
    return [Row(row.line, [row.cells[0], *cells]) for row, cells in zip(rows, columns, strict=True)]


def folded(name: str) -> str:
    """Normalise a column name to lower case, with underscores for spaces."""
    return "_".join(name.casefold().split())


def _cell(values: Collection[str] | None) -> str:
    """Write the values that a JSON record has under one key as a cell. Any number but one becomes a list."""
    if values is None:
        return Absent()
    return "".join(values) if len(values) == 1 else json.dumps([*values], ensure_ascii=False)


def _leaves(value: Any, key: str = "") -> dict[str, dict[str, None]]:
    """Return the distinct values under each key of a JSON value. Label Studio's guesses and drafts are left out."""
    if not isinstance(value, dict | list):
        return {} if value is None else {key: {str(value).strip(): None}}
    if isinstance(value, list) and value[1:] and all(isinstance(each, int | float) for each in value):
        return {key: {json.dumps(value): None}}  # This may be a vector, whose repeats count.
    leaves: dict[str, dict[str, None]] = {key: {}} if value == [] else {}
    for name, inner in value.items() if isinstance(value, dict) else ((key, each) for each in value):
        for leaf, texts in _leaves(None if name in ("predictions", "drafts") else inner, name).items():
            if leaf == name or isinstance(value, list) or leaf not in value:  # An outer key hides an inner one.
                leaves.setdefault(leaf, {}).update(texts)
    return leaves
