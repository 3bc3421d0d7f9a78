"""The standard network that the winner is compared with, if the spec asks for a baseline."""

from collections.abc import Iterator

from nasflow.records.trial import BASELINE, Trial
from nasflow.search.front import leaders
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.ledger import Ledger
from nasflow.search.manifest import Plan
from nasflow.search.stages.base import Order, Stage
from nasflow.search.stages.final import final_trials
from nasflow.search.stages.grid import best_trial, points_left
from nasflow.strategies.base import Proposal
from nasflow.training.settings import Training

# A pretrained baseline's grid trials run for at least this many epochs. By default its final training runs for four
# times as many.
MIN_PRETRAINED_EPOCHS = 2


class BaselineGrid(Stage):
    """The stage that runs the grid for a pretrained baseline, since the winner's learning rate may not suit it."""

    name = "grid"

    def planned(self, plan: Plan) -> int:
        spec = plan.spec
        return spec.grid_points if spec.baseline and spec.grid and spec.space.kind == "pretrained" else 0

    def orders(self, plan: Plan, journal: Journal, genotype: str) -> Iterator[Order]:
        issued = _grid_trials(journal.ledger)
        for child, point in enumerate(points_left(plan, issued) if self.planned(plan) else [], len(issued)):
            proposal = Proposal(plan.spec.space.baseline(), training=point)
            yield Order(self.name, BASELINE, child, proposal, _pretrained_recipe(plan), keeps_weights=False)


class BaselineTraining(Stage):
    """The stage that gives the baseline a final training.

    The baseline gets the winner's settings, unless it is pretrained, in which case it has settings of its own.
    """

    name = "final"

    def planned(self, plan: Plan) -> int:
        return int(plan.spec.baseline)

    def orders(self, plan: Plan, journal: Journal, genotype: str) -> Iterator[Order]:
        ledger, winner = journal.ledger, final_trials(plan, journal.ledger, genotype)[-1]
        earlier = [trial for trial in ledger.trials if trial.is_baseline]
        tuned = best_trial(plan, ledger, _grid_trials(ledger))
        if not plan.spec.baseline or (earlier and earlier[-1].id > max(winner.id, tuned.id if tuned else 0)):
            return
        standard, training = (
            plan.spec.space.baseline(),
            plan.training(final_trials(plan, ledger, leaders(plan, ledger)[0])[-1]),
        )
        if plan.rate_share(training) < 1:  # The winner's rate was lowered for weights that the baseline lacks.
            training = plan.spec.final_training(plan.spec.training_of(genotype))
        if plan.spec.space.kind == "pretrained":
            training = plan.spec.final_training(plan.training(tuned) if tuned else _pretrained_recipe(plan))
        yield Order(self.name, BASELINE, len(earlier), Proposal(standard), training, standard, keeps_weights=False)


def _pretrained_recipe(plan: Plan) -> Training:
    """Return the children's settings, changed to an ordinary fine-tuning of every layer at one learning rate."""
    training = plan.spec.child_training
    return training.stretched(max(MIN_PRETRAINED_EPOCHS, training.epochs)).changed({"freeze": 0, "layer_decay": 1})


def _grid_trials(ledger: Ledger) -> list[Trial]:
    return [trial for trial in ledger.trials if (trial.stage, trial.strategy) == ("grid", BASELINE)]
