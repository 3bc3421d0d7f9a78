"""The tasks that nasflow supports, and choosing the task that fits the data."""

from collections.abc import Mapping, Sequence
from typing import Annotated

from pydantic import Field

from nasflow.data.images import Dataset, Split
from nasflow.data.prepared.split_files import Examples
from nasflow.data.settings import Data
from nasflow.data.shapes import Dimensions, Shape
from nasflow.data.sources.builtin import BUILTIN, PTB_VOCABULARY
from nasflow.data.sources.detect import Source
from nasflow.data.sources.opening import decoded, opened_source
from nasflow.data.text import Corpus
from nasflow.tasks.base import Task
from nasflow.tasks.images.splits import image_splits
from nasflow.tasks.images.task import ImageTask
from nasflow.tasks.no_data import NoData
from nasflow.tasks.text.task import TextTask, text_splits

TASKS: list[type[Task]] = [ImageTask, TextTask]
StoredTask = Annotated[ImageTask | TextTask | NoData, Field(discriminator="kind")]


def prepare(settings: Data) -> tuple[StoredTask, Mapping[Split, Examples]]:
    """Read the data, and return its task and its three splits."""
    with opened_source(settings) as source:
        return prepare_source(source, settings)


def prepare_source(
    source: Source, settings: Data, test_sizes: Sequence[tuple[int, int]] = ()
) -> tuple[StoredTask, Mapping[Split, Examples]]:
    """Decode and split an opened source. The splits include a copy of the test images at each of `test_sizes`."""
    return split_data(decoded(source, settings, test_sizes), settings)


def split_data(data: Dataset | Corpus, settings: Data) -> tuple[StoredTask, Mapping[Split, Examples]]:
    """Return the task and the splits of decoded data."""
    if isinstance(data, Corpus):
        return text_splits(data, settings)
    return image_splits(data, settings.validation, settings.limit)


def task_of(source: Source) -> type[Task]:
    return TextTask if isinstance(source, Corpus) else ImageTask


def task_and_dimensions(settings: Data) -> tuple[type[Task], Dimensions]:
    """Return the task's class and the data's dimensions for `describe`, without downloading a built-in data set."""
    if known := BUILTIN.get(settings.source):
        return ImageTask, Dimensions(
            known.classes, Shape(settings.channels or known.shape.channels, *(settings.size or known.shape[1:]))
        )
    if settings.source == "ptb":
        return TextTask, Dimensions(min(settings.vocabulary, PTB_VOCABULARY[settings.unit]))
    task, _ = prepare(settings)
    return type(task), task.dimensions
