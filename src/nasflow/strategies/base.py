"""The interface between the controller and a strategy."""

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
    """An architecture that a strategy wants to have evaluated."""

    genotype: str
    repeat: int = 0  # An earlier result is reused only if its network, training and `repeat` are the same.
    training: dict[str, Any] = field(default_factory=dict)  # These override the spec's training settings.
    notes: dict[str, float] = field(default_factory=dict)  # These are stored with the trial and shown in reports.


@dataclass
class State:
    """A snapshot of a strategy, from which the strategy can be restored."""

    values: dict[str, Any] = field(default_factory=dict)  # These must be serialisable as JSON.
    arrays: Arrays = field(default_factory=dict)
    # A part is a named group of arrays that never changes, so it is stored only once.
    parts: dict[str, Arrays] = field(default_factory=dict)


class Strategy(ABC):
    """The base class of search strategies, which propose children with `ask` and learn their scores with `tell`.

    Children are numbered from 0 and asked for in order. A strategy that does not learn needs only `ask`.
    """

    may_run_out = False  # A strategy that never repeats an architecture sets this, since it can exhaust a space.
    # With `objectives`, a strategy that sets this is told plain fitnesses. Any other is told fitnesses less a penalty.
    knows_costs = False

    @abstractmethod
    def ask(self, child: int) -> Proposal | None:
        """Propose the next child.

        Return None while the strategy waits for earlier results, or once it has run out of architectures.
        """

    def tell(self, child: int, score: float | None) -> None:  # noqa: B027
        """Record a child's score as a fitness: higher is better, and None is a failure. Each child is told once."""

    def tell_cost(self, child: int, cost: float) -> None:  # noqa: B027
        """Record the cost that a child's command reported. It was not known when the child was proposed."""

    def state(self) -> State:
        """Return a snapshot that `load_state` can restore."""
        return State()

    def load_state(self, state: State) -> None:  # noqa: B027
        """Restore a snapshot, so that this strategy continues exactly as the saved strategy would have."""


class StrategySettings(Settings, ABC):
    """The base class of a strategy's settings in the spec. The settings build the strategy."""

    kind: str
    name: str | None = Field(None, min_length=1, max_length=40)

    @property
    def label(self) -> str:
        return self.name or self.kind

    @abstractmethod
    def build(self, space: Space, seed: int, parallel: int, asynchronous: bool = False) -> Strategy: ...

    def waits_every(self, parallel: int) -> int | None:
        """Return how many children can be asked for before results are needed, or None if there is no limit."""
        return None
