"""The timings in a search's store, and the requests through which the controller asks an agent for them."""

import hashlib

from pydantic import BaseModel, Field

from nasflow.records.storage import read_intact_record
from nasflow.records.trial import Precision
from nasflow.store.base import Store

REQUESTS = "timing-requests"
REFERENCE = "timings/reference.onnx"


class Timing(BaseModel):
    """A network's latency, and the latency of the reference network that it took turns with."""

    ms: float = Field(gt=0, allow_inf_nan=False)
    reference_ms: float = Field(gt=0, allow_inf_nan=False)
    machine: str


def timing_name(genotype: str, precision: Precision = "float") -> str:
    return hashlib.sha256((genotype if precision == "float" else f"{genotype} {precision}").encode()).hexdigest()[:20]


def timing_key(name: str) -> str:
    return f"timings/{name}.json"


def request_key(name: str) -> str:
    """Return the key of a request, which is the ONNX file that is to be timed."""
    return f"{REQUESTS}/{name}.onnx"


def read_timing(store: Store, name: str) -> Timing | None:
    return read_intact_record(store, timing_key(name), Timing)


def has_timings(store: Store) -> bool:
    return any(key != REFERENCE for key in store.keys("timings"))


def unanswered(store: Store) -> list[str]:
    """Return the names of the requests that wait for an agent."""
    names = (key.removeprefix(f"{REQUESTS}/").removesuffix(".onnx") for key in store.keys(REQUESTS))
    return [name for name in names if name.isalnum() and not read_timing(store, name)]
