"""Reading a table's header and rows from CSV, JSON or a list of paths, allowing for the quirks of spreadsheets."""

import csv
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from nasflow.common.settings import unknown
from nasflow.data.files import decode, read_start
from nasflow.data.walk import IMAGE_SUFFIX
from nasflow.errors import InputError

MAX_BYTES = 100_000_000
DELIMITERS = ",;\t|"
HEADER_WITHIN = 20  # the header is looked for in this many first rows
JSON_START = re.compile(r"""\s*(\[\s*)?\{\s*"[^"\n]*"\s*:""")
# A line of a list is a path and perhaps a label. The path may hold spaces if it has an image's suffix.
LISTED = re.compile(rf"\s*(?P<path>[^,;\t]*?{IMAGE_SUFFIX}|[^\s,;]+)(\s+(?P<label>.*?))?\s*", re.IGNORECASE)
LAST_ROW = "\N{OBJECT REPLACEMENT CHARACTER}"  # This row is appended, so that a quote that swallows it is noticed.

csv.field_size_limit(max(MAX_BYTES, csv.field_size_limit()))  # A cell may hold a whole mask.


class Row(NamedTuple):
    """The cells of a row, with its line number for error messages."""

    line: int
    cells: list[str]


class Sheet:
    """A table's column names and rows, with its form, header and delimiter detected automatically."""

    def __init__(self, path: Path, *known: str, encoding: str | None = None, warnings: list[str] | None = None) -> None:
        """Read the file. The delimiter and the header row that give the most `known` column names are chosen."""
        self.path = path
        if len(content := read_start(path, MAX_BYTES + 1)) > MAX_BYTES:
            raise InputError(
                f"{path} is over the limit of {MAX_BYTES // 10**6} MB; drop the columns that are not needed"
            )
        text = decode(content, path, encoding, warnings)
        lines = [*filter(str.strip, text.splitlines())] if path.suffix.lower() == ".txt" else []
        has_header = bool(lines) and any(
            folded(cell) in map(folded, known) for cell in re.split(f"[{DELIMITERS}]", lines[0])
        )
        listed = (
            [] if has_header or JSON_START.match(text) else [LISTED.fullmatch(line) for line in lines if line[0] != "#"]
        )
        self.is_list = bool(listed) and all(listed)
        if self.is_list:
            self.header = ["path", "label"]
            self.rows = [Row(at, [each["path"], each["label"] or ""]) for at, each in enumerate(listed, 1) if each]
        else:
            self.header, self.rows = (
                self._json(text) if JSON_START.match(text) else self._csv(text, {*map(folded, known)})
            )
        self.names = [*map(folded, self.header)]

    def give_header(self, names: list[str]) -> None:
        """Name the columns of a table that has no header, whose first row was taken for one."""
        self.rows.insert(0, Row(1, self.header))
        self.header = self.names = names

    def column(self, name: str) -> list[str]:
        if (name := folded(name)) not in self.names:
            raise InputError(f"{self.path}: {unknown('column', name, [each[:40] for each in self.names[:30]])}")
        if self.names.count(name) > 1:
            raise InputError(f"{self.path} has more than one column {name!r}; rename the others")
        position = self.names.index(name)
        return [row.cells[position] for row in self.rows]

    def _csv(self, text: str, known: set[str]) -> tuple[list[str], list[Row]]:
        candidates = []
        for delimiter in DELIMITERS:
            with suppress(InputError):  # quotes may make no sense under the wrong delimiter
                for position, (_, cells) in enumerate(islice(self._rows(text, delimiter), HEADER_WITHIN)):
                    names = {folded(cell) for cell in cells if cell}
                    candidates.append((len(names & known) * (len(names) > 1), len(names), delimiter, position))
        _, _, delimiter, start = max(candidates, key=lambda each: (each[0], each[0] or each[1]), default=(0, 0, ",", 0))
        *rows, last = islice(self._rows(f"{text}\n{LAST_ROW}", delimiter), start, None)
        if last.cells != [LAST_ROW]:
            raise InputError(f"{self.path} has a quote that is never closed, after line {rows[-1].line if rows else 0}")
        header = rows[0].cells if rows else []
        rows = [row for row in rows if row.cells != header]  # concatenated files repeat the header
        for line, cells in rows:
            if any(cells[len(header) :]):
                raise InputError(
                    f"line {line} of {self.path} has {len(cells)} cells but the header has {len(header)}; "
                    f"put quotes around a value that holds {delimiter!r}"
                )
            cells += [""] * (len(header) - len(cells))
        return header, rows

    def _rows(self, text: str, delimiter: str) -> Iterator[Row]:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        try:
            for cells in reader:
                if any(cells := [cell.strip() for cell in cells]):
                    yield Row(reader.line_num, cells)
        except csv.Error as error:
            raise InputError(f"line {reader.line_num} of {self.path} is not CSV: {error}; check its quotes") from None

    def _json(self, text: str) -> tuple[list[str], list[Row]]:
        """Read a JSON array of objects, or an object on each line. A key at any depth is a column."""
        try:
            lines = (line for line in text.split("\n") if line.strip())
            records = [*map(_leaves, json.loads(text) if text.lstrip().startswith("[") else map(json.loads, lines))]
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{self.path} is not a table: neither a JSON array of rows nor JSON Lines ({error})"
            ) from None
        header = list(dict.fromkeys(key for record in records for key in record))[:1000]
        return header, [Row(at, ["|".join(each.get(key, ())) for key in header]) for at, each in enumerate(records, 1)]


def folded(name: str) -> str:
    """Normalise a column name to lower case, with underscores for spaces."""
    return "_".join(name.casefold().split())


def _leaves(value: Any, key: str = "") -> dict[str, dict[str, None]]:
    """Return the distinct values under each key of a JSON value. Label Studio's guesses and drafts are left out."""
    if not isinstance(value, dict | list):
        return {} if value is None else {key: {str(value).strip(): None}}
    leaves: dict[str, dict[str, None]] = {}
    for name, inner in value.items() if isinstance(value, dict) else ((key, each) for each in value):
        for leaf, texts in _leaves(None if name in ("predictions", "drafts") else inner, name).items():
            if leaf == name or isinstance(value, list) or leaf not in value:  # An outer key hides an inner one.
                leaves.setdefault(leaf, {}).update(texts)
    return leaves
