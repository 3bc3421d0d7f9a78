"""Labels as a source writes them, and telling which kind of target they are."""

import ast
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from nasflow.common.labels import WHOLE_NUMBER, caseless, some
from nasflow.errors import InputError
from nasflow.targets import TARGETS

BETWEEN_COLUMNS = "|"  # The cells of several columns of labels are joined by this into one text.
EMPTY_LIST = "[]"
YES = {"1", "1.0", "1,0", "true", "yes", "y", "x"}
NO = {"0", "0.0", "0,0", "false", "no", "n"}
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
# A comma before exactly three digits may separate thousands, unless the number starts with 0.
DECIMAL_COMMA = re.compile(r"[-+]?(0,\d+|\d+,(\d{1,2}|\d{4,}))")
MEASURED = re.compile(r"[-+$€£]?\d*[.,]?\d+ ?[^\d\s]{0,5}")  # This matches a number with any unit.
MOSTLY_PAIRS = 0.75  # If this share of the cells has one comma, they are decimals. Lists vary more in length.
MOST = 0.9  # A column is of a kind if this share of its cells is. The other cells are then errors.
MIN_LISTS = 0.1  # Fewer lists than this share may be annotators who disagree about one class.
MANY_VALUES, FEW_EXAMPLES = 20, 4  # More integers than the first, each about as rare as the second, may be counts.


class Written(NamedTuple):
    """Each image's label as text, with the keys of `data` that say how to read it."""

    texts: Sequence[str]
    columns: Sequence[str] = ()  # These are the names of the table's columns of labels. Folders have none.
    separator: str | None = None
    is_exact: bool = False


class Reading(NamedTuple):
    """What a target makes of the written labels."""

    names: list[str]  # These name the network's outputs.
    values: Mapping[str, Any]  # This gives each text's class number, or its row of numbers.
    strata: Mapping[str, int]  # The splits get the images of each stratum in proportion.
    warnings: Sequence[str] = ()


class LabelError(InputError):
    """One label cannot be read. Whoever knows the label's row adds that to the message."""

    def __init__(self, text: str, reason: str) -> None:
        super().__init__(reason)
        self.text = text


def bracketed(text: str) -> list[str] | None:
    """Return the items of a list as JSON, Python or NumPy writes it, or None if the text is no such list."""
    if not (text.startswith("[") and text.endswith("]")):
        return None
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if not re.search(r"""['"] +['"]""", text):  # Python would join the strings of NumPy's ['a' 'b'].
            return [*map(str, ast.literal_eval(text))]
    quoted = [single or double for single, double in re.findall(r"""'([^']*)'|"([^"]*)\"""", text)]
    return quoted or [each for each in re.split(r"\s*[,;]\s*" if {*",;"} & {*text} else r"\s+", text[1:-1]) if each]


def listed(text: str, separator: str | None) -> list[str]:
    """Return the labels in a list, which is in brackets or else divided by the separator."""
    if (items := bracketed(text)) is None:
        items = text.split(separator) if separator else [text]
    return [*filter(None, map(str.strip, items))]


def is_flags(cells: Iterable[str]) -> bool:
    """Check whether every cell says yes or no."""
    return {*map(str.casefold, cells)} <= YES | NO


def read_labels(written: Written, kind: str | None, places: Mapping[str, str] = {}) -> tuple[str, Reading]:
    """Read labels as the given kind of target, or else as the kind that they look like. Return that kind too.

    `places` says where each text is written, for the error about a bad label.
    """
    spread = by_position(written.texts, kind == "number")
    if spread:
        columns = [*map(str, range(next(iter(spread.values())).count(BETWEEN_COLUMNS) + 1))]
        written = written._replace(texts=[spread[text] for text in written.texts], columns=columns, separator=None)
    kind = kind or guessed_kind(written)
    try:
        reading: Reading = TARGETS[kind].read(written)
    except LabelError as error:
        raise LabelError(error.text, f"{places.get(error.text, 'in the labels')}: {error}") from None
    if spread:
        values, strata = (
            {text: known[own] for text, own in spread.items()} for known in (reading.values, reading.strata)
        )
        reading = reading._replace(values=values, strata=strata)
    return kind, reading


def by_position(texts: Iterable[str], are_numbers: bool = False) -> dict[str, str]:
    """If the texts are vectors such as [0, 1, 1] or [0.2, 0.8], return each as the cells of several columns."""
    lists = {text: bracketed(text) or [] for text in dict.fromkeys(texts)}
    items, lengths = {item for own in lists.values() for item in own}, {*map(len, lists.values())}
    if len(lengths) != 1 or max(lengths) < 2 or not all(NUMBER.fullmatch(item) or is_flags([item]) for item in items):
        return {}
    are_vectors = are_numbers or is_flags(items) or not all(map(WHOLE_NUMBER.fullmatch, items))
    return {text: BETWEEN_COLUMNS.join(own) for text, own in lists.items()} if are_vectors else {}


def guessed_kind(written: Written) -> str:
    """Name the target that the labels stand for, or raise an InputError if they may stand for several."""
    counts, total = Counter(written.texts), len(written.texts)
    if len(written.columns) > 1:
        cells = Counter(cell.casefold() for text in written.texts for cell in text.split(BETWEEN_COLUMNS))
        return "labels" if sum(cells[each] for each in {*YES, *NO, ""}) >= MOST * cells.total() else "number"
    lists = {text: items for text in counts if (items := bracketed(text)) is not None}
    several = sum(counts[text] for text, items in lists.items() if len(items) != 1)
    if written.separator or several >= MIN_LISTS * total:
        return "labels"
    if lists:
        raise _ambiguous(f"some labels are lists, such as {max(lists, key=len)[:60]}", "data.target: labels")
    numbers = [text for text in counts if NUMBER.fullmatch(text) or DECIMAL_COMMA.fullmatch(text)]
    if written.columns and sum(map(counts.__getitem__, numbers)) >= MOST * total:
        fractions = [text for text in numbers if not WHOLE_NUMBER.fullmatch(text) and float(text.replace(",", ".")) % 1]
        with_comma = [text for text in fractions if "," in text]
        # A list of class numbers, such as 1,2, looks like a decimal. A sign, or ",05" or ",125", rules out a list.
        is_decimal = any(re.search(r"^-|,(0\d|\d{3})", text) for text in with_comma)
        if fractions and (
            not with_comma or is_decimal or sum(counts[text] for text in with_comma) >= MOSTLY_PAIRS * total
        ):
            return "number"
        if fractions:
            cures = "data.target: number if it is a decimal, or data.label_separator: ',' if it is a list"
            raise InputError(f"the label {with_comma[0]} may be one number or two labels; set {cures}")
        if len(counts) > max(MANY_VALUES, total / FEW_EXAMPLES):
            raise _ambiguous(f"{total:,} labels are {len(counts):,} different integers", "data.target: number")
    measured = [text for text in counts if MEASURED.fullmatch(text) and not WHOLE_NUMBER.fullmatch(text)]
    if written.columns and len(measured) > max(MANY_VALUES, len(counts) / 2):
        raise _ambiguous(
            f"most labels are like {measured[0][:40]!r}, but not all are plain numbers", "data.target: number"
        )
    if combined := _combined([*counts], ";|" if written.columns else ""):
        cure = f"data.label_separator: {combined[0]!r}"
        raise _ambiguous(f"labels such as {some(combined[1], 3)} seem to list several", cure)
    return "class"


def _combined(texts: Sequence[str], telling: str) -> tuple[str, list[str]] | None:
    """Return a separator and the texts that it divides into several labels, if any texts look so.

    A `telling` separator is sign enough. Any other must divide texts into parts that recur.
    """
    whole = {*map(caseless, texts)}
    for separator in ";|,+/& ":
        parts = {text: [*filter(None, map(caseless, text.split(separator)))] for text in texts}
        words, lengths = {word for own in parts.values() for word in own}, {*map(len, parts.values())}
        are_reused = len(lengths) > 1 and len(words) < len(whole)
        found = [
            repr(text[:60])
            for text, own in parts.items()
            if own[1:] and (separator in telling or are_reused or whole.issuperset(own))
        ]
        if found:
            return separator, found
    return None


def _ambiguous(sign: str, cure: str) -> InputError:
    return InputError(f"{sign}; set {cure} if they are meant so, or data.target: class if each is one class")
