"""Choosing between the readings of a folder of images: by its tables or by its subfolders."""

import os
import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from nasflow.common.labels import some
from nasflow.data.index import UNRELATED, Index, shown
from nasflow.data.readers import photo_folders
from nasflow.data.readers.annotations import start_of, unread_format
from nasflow.data.readers.photo_table import SUFFIXES, Finder, Table
from nasflow.data.settings import Data
from nasflow.data.sources.files import split_in, split_named
from nasflow.data.sources.walk import files_below, is_image
from nasflow.errors import InputError

MAX_TABLES = 12  # A folder with more .txt or .json files than this holds notes on single images.
OTHER_TABLES = (".xlsx", ".xls", ".ods", ".parquet", ".mat", ".pkl", ".feather")
TABLE_FOLDER = re.compile(
    r"meta(data)?|annotations?|lists?|splits?|labels?", re.IGNORECASE
)  # Its images lie beside it.
NOT_AN_IMAGE = "it is not an image in a known format"
CHOOSE = "set data.layout to table for the first reading, or to folders for the second"


def read_folder(root: Path, images: list[Path], others: list[Path], settings: Data) -> Index:
    """Read a folder's images by its tables or by its subfolders, and account for every file."""
    wants_table = settings.layout == "table" or bool(
        settings.path_column or settings.label_column or settings.group_column
    )
    try:
        by_folder, no_folders = photo_folders.read(root, images, settings.layout), None
    except InputError as error:
        by_folder, no_folders = Index(), error
    notes = {path: UNRELATED if path.parent == root else NOT_AN_IMAGE for path in others}
    notes |= {path: "a table is read only as CSV or JSON" for path in others if path.suffix.lower() in OTHER_TABLES}
    tables, errors, doubts = _labelled_tables(root, images, others, settings, by_folder, notes)
    try:
        may_doubt = not tables and settings.layout not in ("folders", "classes")
        if may_doubt and (doubt := unread_format(others) or next(iter(doubts), None)):
            raise doubt
        index = _read_tables(root, tables, notes) if tables else by_folder
    except InputError as error:
        if classes := some(sorted({photo.label for photo in by_folder.photos})):
            raise InputError(f"{error}, or set data.layout to folders only if {classes} are the classes") from None
        raise
    if not tables and (wants_table or no_folders):
        raise next(iter(errors), no_folders or InputError(f"{root} has no table that names its images"))
    if tables and by_folder.photos and not wants_table and not _prefers_table(root, index, by_folder, [*tables]):
        index = by_folder
        notes |= {table.path: "the folders give the labels, and not this table" for table in tables}
    return _accounted(index, images, notes, settings)


def read_table(path: Path, settings: Data) -> Index:
    """Read the images that one table lists, and account for the other files in the folder that holds them all."""
    root = path.parent.parent if TABLE_FOLDER.fullmatch(path.parent.name) else path.parent
    table = Table(path, Finder(root, lambda: [*filter(is_image, files_below(root)[0])]), settings)
    if not table.path_column or not (labels := table.labels()):
        raise unread_format([path]) or table.no_labels()
    index = _read_tables(root, {table: labels}, {})
    folder = Path(os.path.commonpath([photo.path.parent for photo in index.photos]))
    # Images that lie all over the disk do not make the whole disk part of the data.
    is_near = folder.is_dir() and folder.is_relative_to(path.parent.parent) and folder != path.parent.parent
    files, skipped = files_below(folder) if is_near else ([], {})
    images = [*filter(is_image, files)]
    return _accounted(index, images, dict.fromkeys({*files} - {*images, path}, UNRELATED) | skipped, settings)


def _labelled_tables(
    root: Path, images: list[Path], others: list[Path], settings: Data, by_folder: Index, notes: dict[Path, str]
) -> tuple[dict[Table, list[str]], list[InputError], list[InputError]]:
    """Return the tables that label the images, the errors of the others, and the errors of those that may hold labels.

    The reason why a table is not used is added to `notes`.
    """
    finder, stems = Finder(root, lambda: images), {path.stem for path in images if not split_named(path.stem)}
    crowd = Counter((path.parent, path.suffix) for path in others)
    tables, errors, doubts = dict[Table, list[str]](), list[InputError](), list[InputError]()
    for path in others:
        is_table, may_be_note = path.suffix.lower() in SUFFIXES, path.suffix.lower() in (".txt", ".json")
        is_note = may_be_note and (crowd[path.parent, path.suffix] > MAX_TABLES or path.stem in stems)
        # Beside class folders, a text file is a list only if its name says so. A licence names the images too.
        is_list = path.suffix.lower() == ".txt" and (
            not by_folder.photos or split_in(path.stem) or "label" in path.stem.lower()
        )
        if is_note or not (is_table or is_list):
            continue
        if settings.layout in ("folders", "classes") or re.search("submission", path.name, re.IGNORECASE):
            notes[path] = UNRELATED if settings.layout else "it is a sample submission, whose labels are made up"
            continue
        try:
            table = Table(path, finder, settings)
            labels = table.labels() if table.path_column else None
            if table.path_column and table.split and not table.others:  # A list of paths alone gives only the split.
                labels = table.labels_from(by_folder)
        except InputError as error:
            errors += [error] * is_table
            doubts += [error] * _mentions_images(path, images)
            notes |= {path: str(error).replace(str(path), "it")} if is_table else {}
            continue
        if labels:
            tables[table] = labels
        elif table.path_column and (table.split == "test" or not table.others):
            notes[path] = "it has no column of labels" if table.others else "it has no labels"
        elif table.path_column or is_table:
            errors.insert(0 if table.path_column else len(errors), table.no_labels())
            notes[path] = str(table.no_labels()).replace(str(path), "it")
            is_doubtful = _may_hold_labels(table, by_folder) if table.path_column else _mentions_images(path, images)
            doubts += [table.no_labels()] * is_doubtful
    return tables, errors, doubts


def _mentions_images(path: Path, images: list[Path]) -> bool:
    """Check whether a file that cannot be read as a table names several of the images near its start."""
    return len({*re.findall(r"[\w.-]+", start_of(path))} & {image.name for image in images}) > 1


def _may_hold_labels(table: Table, by_folder: Index) -> bool:
    """Check whether a table has a column that could be the labels, while nothing confirms that the folders are."""
    in_class_folder = any(photo.path.parent == table.path.parent for photo in by_folder.photos)
    if not by_folder.photos or in_class_folder or any(photo.split != "train" for photo in by_folder.photos):
        return False
    columns = [cells for cells in table.others.values() if 1 < len({*cells}) <= len(cells) / 3]
    try:
        return bool(columns) and not any(_agree(table.index(cells, False), by_folder) for cells in columns)
    except InputError:  # The table's rows do not tell the images apart, so it cannot label them.
        return False


def _read_tables(root: Path, tables: dict[Table, list[str]], notes: dict[Path, str]) -> Index:
    """Read one table, or several if each is for a split or a folder of its own."""
    used = [table for table in tables if table.split] if any(table.split == "train" for table in tables) else [*tables]
    places = {(table.path.parent, table.split) for table in used}
    if len(places) < len(used) or (
        len({table.path.name for table in used}) > 1
        and not any(table.split == "train" for table in used)
        and sum(not table.split for table in used) != 1
    ):
        raise InputError(
            f"{root} has several tables ({some([shown(table.path, root) for table in used])}); give one's path"
        )
    # If one table's columns of 0 and 1 are several labels, so are those of the others, and in the same order.
    if columns := next((table.label_columns for table in used if table.label_columns[1:]), None):
        for table in used:
            table.settings = table.settings.model_copy(update={"label_column": columns})
            tables[table] = table.labels() or []
    index = Index()
    for table in tables:
        notes[table.path] = "other tables give the splits and their labels"
        if table in used:
            own = table.index(tables[table], is_one_split=len(used) > 1)
            photos, left_out = index.photos + own.photos, index.left_out | own.left_out
            index = Index(photos, left_out, index.warnings + own.warnings, own.columns, own.rows | index.rows)
            del notes[table.path]
    if not index.photos:
        raise InputError(f"{used[0].path} has no rows with both a path and a label")
    if all(photo.split == "train" for photo in index.photos):  # The images' folders may give the splits instead.
        splits = [
            next(filter(None, map(split_named, photo.path.parts[len(root.parts) : -1])), None) for photo in index.photos
        ]
        if all(splits) and "train" in splits:
            index.photos = [
                photo._replace(split=split or "train") for photo, split in zip(index.photos, splits, strict=True)
            ]
    return index


def _prefers_table(root: Path, by_table: Index, by_folder: Index, tables: Collection[Table]) -> bool:
    """Choose between two readings, or raise an InputError if they conflict and either may be meant."""
    listed = {photo.path for photo in by_table.photos} | by_table.left_out.keys()
    covered = sum(photo.path in listed for photo in by_folder.photos)
    has_splits, agree = any(photo.split != "train" for photo in by_folder.photos), _agree(by_table, by_folder)
    if agree and not has_splits and len({photo.split for photo in by_table.photos}) > 1:
        return True
    if covered and not agree:
        classes = [some(sorted({photo.label for photo in each.photos})) for each in (by_table, by_folder)]
        raise InputError(
            f"in {root}, {some([table.name for table in tables])} labels {len(by_table.photos):,} images as "
            f"{classes[0]}, but the folders label {len(by_folder.photos):,} as {classes[1]}; {CHOOSE}"
        )
    return not has_splits and covered >= len(by_folder.photos) / 2


def _agree(first: Index, second: Index) -> bool:
    """Check whether two readings divide the images that they share into the same classes, whatever their names."""
    labels = {photo.path: photo.label for photo in first.photos}
    pairs = {(labels[photo.path], photo.label) for photo in second.photos if photo.path in labels}
    return len(pairs) == len({one for one, _ in pairs}) == len({other for _, other in pairs})


def _accounted(index: Index, images: list[Path], notes: dict[Path, str], settings: Data) -> Index:
    index.check(settings.exact_labels, settings.is_for_training)
    reasons = dict.fromkeys(images, "no row of the table names it") | notes | index.left_out
    used = {photo.path for photo in index.photos}
    index.left_out = {path: reason for path, reason in reasons.items() if path not in used}
    return index
