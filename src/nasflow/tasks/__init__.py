"""The tasks that nasflow supports, and choosing the task that fits the data."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import Field

from nasflow.data.builtin import BUILTIN, PTB_VOCABULARY
from nasflow.data.images import Split
from nasflow.data.settings import Data
from nasflow.data.shapes import Dimensions, Shape
from nasflow.data.sources import read_source
from nasflow.data.split_files import Examples
from nasflow.data.text import Corpus
from nasflow.tasks.base import Task
from nasflow.tasks.images.splits import image_splits
from nasflow.tasks.images.task import ImageTask
from nasflow.tasks.text.task import TextTask, text_splits

TASKS: list[type[Task]] = [ImageTask, TextTask]
StoredTask = Annotated[ImageTask | TextTask, Field(discriminator="kind")]


def prepare(settings: Data) -> tuple[StoredTask, Mapping[Split, Examples]]:
    """Read the data, and return its task and its three splits."""
    source = read_source(settings.source, settings.unit, settings.size)
    if isinstance(source, Corpus):
        return text_splits(source, settings)
    return image_splits(source, settings.validation, settings.limit)


def task_and_dimensions(settings: Data) -> tuple[type[Task], Dimensions]:
    """Return the task's class and the data's dimensions for `describe`, without downloading a built-in data set."""
    if known := BUILTIN.get(settings.source):
        return ImageTask, Dimensions(known.classes, Shape(known.shape.channels, *(settings.size or known.shape[1:])))
    if settings.source == "ptb":
        return TextTask, Dimensions(min(settings.vocabulary, PTB_VOCABULARY[settings.unit]))
    task, _ = prepare(settings)
    return type(task), task.dimensions
