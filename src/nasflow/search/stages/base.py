"""The interface of a stage, and the orders with which a stage asks the controller for trials."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from nasflow.records.trial import Promotion, StageName, Teacher, Trial
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.ledger import Ended
from nasflow.search.manifest import Plan
from nasflow.strategies.base import Proposal
from nasflow.training.settings import Training


class Order(NamedTuple):
    """A trial for the controller to issue."""

    stage: StageName
    strategy: str
    child: int
    proposal: Proposal
    training: Training
    canonical: str | None = None  # This is set only for a network outside the search space, such as the baseline.
    start_weights: str | None = None
    keeps_weights: bool = True
    teacher: Teacher | None = None
    promotion: Promotion | None = None
    is_stock: bool = False


class Stage(ABC):
    """A phase of the search that follows the strategies' children. A stage keeps no state: it reads the ledger."""

    name: StageName  # The stage's trials have this value in `Trial.stage`.

    @abstractmethod
    def planned(self, plan: Plan) -> int:
        """Return how many trials the stage runs."""

    def batches(self, plan: Plan) -> list[int]:
        """Split the planned trials into batches, each of which waits for the results of the batch before."""
        return [self.planned(plan)]

    @abstractmethod
    def orders(self, plan: Plan, journal: Journal, genotype: str) -> Iterator[Order | Ended]:
        """Yield the trials that are still to be issued, or an `Ended` event if the search has failed.

        `genotype` is the best architecture so far. With `objectives`, this is called for each of the future winners.
        """

    def awaits(self, trial: Trial) -> bool:
        """Check whether the next stage must wait for the result of an unfinished trial."""
        return True
