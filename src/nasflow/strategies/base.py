"""What the controller needs of a strategy."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray
from pydantic import Field

from nasflow.common.settings import Settings
from nasflow.spaces.decisions import Space

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Proposal:
    genotype: str
    repeat: int = 0  # a result is reused unless this, the network or the training differs
    training: dict[str, Any] = field(default_factory=dict)  # overrides of the spec's training settings
    notes: dict[str, float] = field(default_factory=dict)  # kept with the trial, for people and reports


@dataclass
class State:
    values: dict[str, Any] = field(default_factory=dict)  # JSON
    arrays: Arrays = field(default_factory=dict)
    parts: dict[str, Arrays] = field(default_factory=dict)  # a name always means the same, so it is stored once


class Strategy(ABC):
    """Children are numbered from 0 and asked for in order. Only `ask` is needed of a strategy that does not learn."""

    may_run_out = False  # it never repeats an architecture, so a small space may end it before its budget does

    @abstractmethod
    def ask(self, child: int) -> Proposal | None:
        """The next child. None while the strategy waits for the results of earlier ones, or once it has run out."""

    def tell(self, child: int, score: float | None) -> None:  # noqa: B027
        """Called once for each child. Higher is better, and None is a failure."""

    def state(self) -> State:
        return State()

    def load_state(self, state: State) -> None:  # noqa: B027
        """Continue exactly as the strategy that gave this state would have."""


class StrategySettings(Settings, ABC):
    kind: str
    name: str | None = Field(None, min_length=1, max_length=40)

    @property
    def label(self) -> str:
        return self.name or self.kind

    @abstractmethod
    def build(self, space: Space, seed: int, parallel: int, asynchronous: bool = False) -> Strategy: ...

    def waits_every(self, parallel: int) -> int | None:
        """How many children can be asked for before results are needed; None if there is no such limit."""
        return None
