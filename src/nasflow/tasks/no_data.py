"""The task of a search whose command reads its own data."""

from typing import Any, Literal, NoReturn

from nasflow.data.images import Split
from nasflow.tasks.base import Task
from nasflow.tasks.images.settings import ImageTraining


class NoData(Task):
    """A task with no examples. The methods that train or serve a network are never called."""

    name, example_name, baseline_title = "no data", "example", "baseline"
    training_class = ImageTraining

    kind: Literal["none"] = "none"
    counts: dict[Split, int] = {"train": 0, "validation": 0, "test": 0}  # noqa: RUF012
    fingerprint: str = ""

    @property
    def labels(self) -> list[str]:
        return []

    @property
    def description(self) -> str:
        return "your command, on its own data"

    def overview(self) -> str:
        return self.description

    def on_device(self, *_: Any) -> NoReturn:
        raise NotImplementedError

    def trainable(self, *_: Any) -> NoReturn:
        raise NotImplementedError

    @staticmethod
    def blank_inputs(*_: Any) -> NoReturn:
        raise NotImplementedError

    def serving(self, *_: Any) -> NoReturn:
        raise NotImplementedError

    def interface(self, *_: Any) -> NoReturn:
        raise NotImplementedError
