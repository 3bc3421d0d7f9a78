"""Reading and writing JSON records, and the one that defines a search. docs/store.md gives the format."""

from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from nasflow.data.prepared import DataInfo, TextInfo
from nasflow.errors import DamagedError, InputError
from nasflow.metric import Metric
from nasflow.settings import STORED
from nasflow.spaces import CellSpace
from nasflow.spaces.limited import Limited
from nasflow.spec import Spec
from nasflow.store.base import Store
from nasflow.strategies import AnyStrategy

FORMAT = 3
MANIFEST = "search.json"

Record = TypeVar("Record", bound=BaseModel)


class Versioned(BaseModel):
    format: int


class Plan(BaseModel):
    """The trials that a search is to run, which are known before its data is read."""

    spec: Spec  # with every default filled in
    genotype: str | None  # set when there is no search stage

    @property
    def strategies(self) -> list[AnyStrategy]:
        """Those that run: none when the genotype is given."""
        return self.spec.strategies if self.genotype is None else []

    @property
    def planned(self) -> dict[str, int]:
        """The number of trials in each stage."""
        spec = self.spec
        if self.genotype is not None:
            return {"search": 0, "grid": spec.grid_points if spec.grid else 0, "final": 1 + spec.baseline}
        search = spec.budget.children * len(spec.strategies) + self.retrainings
        return {"search": search, "grid": spec.grid_points, "final": 1 + spec.baseline}

    @property
    def retrainings(self) -> int:
        return self.spec.retrain.top * self.spec.retrain.times if self.spec.retrain and self.strategies else 0


class Manifest(Plan, Versioned):
    given: dict[str, Any]  # only what the user wrote, so that a later release's new default is no change of spec
    data: DataInfo

    @property
    def metric(self) -> Metric:
        if isinstance(self.data, TextInfo) and isinstance(self.spec.space, CellSpace):
            blind_guess, by_character = len(self.data.vocabulary), self.data.unit == "character"
            return Metric("perplexity", blind_guess, self.spec.space.reward_scale, by_character)
        return Metric(self.spec.metric or "accuracy")

    @property
    def limited_space(self) -> Limited | None:
        limits = self.spec.limits.model_dump(exclude_none=True)
        return Limited(self.spec.space, self.data.dimensions, limits) if limits else None


def read_record(store: Store, key: str, kind: type[Record]) -> Record | None:
    content = store.get(key)
    return None if content is None else parse_record(content, kind, f"{store.location}/{key}")


def parse_record(content: bytes, kind: type[Record], address: str) -> Record:
    try:
        return kind.model_validate_json(content, context=STORED)
    except ValidationError as error:
        raise DamagedError(f"{address} is damaged: {error.errors()[0]['msg']}") from error


def write_record(store: Store, key: str, record: BaseModel) -> None:
    store.put(key, to_json(record))  # straight to bytes, since a snapshot may be large


def find_manifest(store: Store) -> Manifest | None:
    if (content := store.get(MANIFEST)) is None:
        return None
    address = f"{store.location}/{MANIFEST}"
    if (version := parse_record(content, Versioned, address).format) > FORMAT:
        raise InputError(f"{store.location} has format {version}, but this nasflow reads {FORMAT}; upgrade it")
    return parse_record(content, Manifest, address)


def read_manifest(store: Store) -> Manifest:
    if manifest := find_manifest(store):
        return manifest
    raise InputError(f"there is no search at {store.location}; give STORE/NAME, such as runs/demo")
