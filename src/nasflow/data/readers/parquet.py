"""Unpacking Parquet files of images, as Hugging Face stores them, into image files and a CSV table."""

import csv
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from nasflow.common.labels import some
from nasflow.data.readers.photo_table import LABEL_COLUMNS
from nasflow.data.readers.sheet import folded
from nasflow.data.settings import Data
from nasflow.data.sources.files import split_in, split_named
from nasflow.errors import InputError

BATCH_ROWS = 64
TABLE = "rows.csv"


def unpack(shards: Sequence[Path], folder: Path, settings: Data) -> str:
    """Write the shards' images and `TABLE` into the folder, and return the name of the column of images."""
    splits = {shard: split_in(shard.stem) or split_named(shard.parent.name) for shard in shards}
    if len({(shard.parent, split) for shard, split in splits.items()}) > len({*splits.values()}):
        places = some(sorted({str(shard.parent) for shard in shards}))
        raise InputError(
            f"there are several data sets in Parquet ({places}); set data.source to a folder with only one"
        )
    has_splits = len({*splits.values()}) > 1
    if has_splits and (strays := [str(shard) for shard in shards if not splits[shard]]):
        raise InputError(f"no split is named by {some(strays)}; put train, validation or test in the name, or move it")
    with (folder / TABLE).open("w", encoding="utf-8", newline="") as file:
        writer, image_column = None, ""
        for shard in shards:
            (images := folder / f"{shard.parent.name}-{shard.stem}").mkdir()
            for number, (image_column, content, cells) in enumerate(_rows(shard, settings)):
                (images / str(number)).write_bytes(content)
                row = (
                    {image_column: f"{images.name}/{number}"} | cells | ({"split": splits[shard]} if has_splits else {})
                )
                if not writer:
                    (writer := csv.DictWriter(file, [*row], extrasaction="ignore")).writeheader()
                writer.writerow(row)
    if not image_column:
        raise InputError(f"the Parquet file {shards[0]} has no rows")
    return image_column


def _rows(shard: Path, settings: Data) -> Iterator[tuple[str, bytes, dict[str, Any]]]:
    """Yield each row's column of images, the image's bytes, and its plain cells, with class numbers as names."""
    try:
        import pyarrow
        from pyarrow import parquet
    except ImportError:
        raise InputError(f"{shard} is Parquet, which needs the extra `parquet`: pip install pyarrow") from None
    try:
        with parquet.ParquetFile(shard) as opened:
            schema = opened.schema_arrow
            image_column, names = _image_column(shard, schema, settings.path_column), _class_names(schema)
            wanted_lists = [*map(folded, settings.label_columns)] or LABEL_COLUMNS[0]
            plain = [each.name for each in schema if not pyarrow.types.is_nested(each.type) and not _is_image(each)]
            lists = [
                each.name for each in schema if folded(each.name) in wanted_lists and pyarrow.types.is_nested(each.type)
            ]
            for batch in opened.iter_batches(BATCH_ROWS, columns=[image_column, *plain, *lists]):
                for row in batch.to_pylist():
                    image = row.pop(image_column)
                    # Hugging Face gives an unlabelled image the number -1.
                    row |= {column: own.get(row[column]) for column, own in names.items() if column in plain}
                    for column in lists:
                        items = row[column] and [
                            names.get(column, {}).get(each, str(each)) if isinstance(each, int) else str(each)
                            for each in row[column]
                        ]
                        row[column] = json.dumps(items, ensure_ascii=False)
                    yield image_column, (image.get("bytes") if isinstance(image, dict) else image) or b"", row
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        reason = " ".join(str(error).split())[:200]
        raise InputError(f"cannot read the Parquet file {shard}: {reason}; get a fresh copy of it") from error


def _is_image(field: Any) -> bool:
    return "binary" in str(field.type) and str(field.type).startswith(("struct<", "binary", "large_binary"))


def _image_column(shard: Path, schema: Any, wanted: str | None) -> str:
    found: list[str] = [each.name for each in schema if _is_image(each)]
    if not found:
        raise InputError(f"the Parquet file {shard} holds no images; save a table of paths as CSV, and a text as .txt")
    if wanted in found or (not wanted and len(found) == 1):
        return wanted or found[0]
    raise InputError(f"{shard} has images in {some(found)}; set data.path_column to one of these columns")


def _class_names(schema: Any) -> dict[str, dict[int, str]]:
    """Return the names that Hugging Face's metadata gives to the numbers in each column of classes."""
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features") or {}
    items = {name: each.get("feature", each) for name, each in features.items() if isinstance(each, dict)}
    return {name: dict(enumerate(each["names"])) for name, each in items.items() if "names" in each}
