"""The standard network that the winner is compared with, if the spec asks for a baseline."""

from collections.abc import Iterator

from nasflow.records.trial import BASELINE, Trial
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.ledger import Ledger
from nasflow.search.manifest import Plan
from nasflow.search.selection.front import leaders
from nasflow.search.selection.ranking import best_stock_probe, best_trial
from nasflow.search.stages.base import Order, Stage
from nasflow.search.stages.final import final_trials
from nasflow.search.stages.grid import points_left
from nasflow.strategies.base import Proposal
from nasflow.training.settings import Training


class BaselineGrid(Stage):
    """The stage that runs the grid for a baseline with a recipe of its own, since the winner's rate may not suit it."""

    name = "grid"

    def planned(self, plan: Plan) -> int:
        spec = plan.spec
        return spec.grid_points if spec.baseline and spec.grid and spec.space.baseline_recipe else 0

    def orders(self, plan: Plan, journal: Journal, genotype: str) -> Iterator[Order]:
        if not self.planned(plan):
            return
        standard = _standard_network(plan, journal.ledger)
        issued, training = _grid_trials(journal.ledger, standard), _own_training(plan, standard)
        for child, point in enumerate(points_left(plan, issued), len(issued)):
            yield Order(self.name, BASELINE, child, Proposal(standard, training=point), training, keeps_weights=False)


class BaselineTraining(Stage):
    """The stage that gives the baseline a final training, with the space's recipe for it or else with the winner's."""

    name = "final"

    def planned(self, plan: Plan) -> int:
        return int(plan.spec.baseline)

    def orders(self, plan: Plan, journal: Journal, genotype: str) -> Iterator[Order]:
        if not plan.spec.baseline:
            return
        ledger, standard = journal.ledger, _standard_network(plan, journal.ledger)
        earlier = [trial for trial in ledger.trials if trial.is_baseline]
        tuned = best_trial(ledger, plan.metric, _grid_trials(ledger, standard))
        last_rival = max(trial.id for trial in ledger.trials if trial.is_final and trial.contends)
        if earlier and earlier[-1].id > max(last_rival, tuned.id if tuned else 0):
            return
        training = plan.training(final_trials(plan, ledger, leaders(plan, ledger)[0])[-1])
        if plan.rate_share(training) < 1:  # The winner's rate was lowered for weights that the baseline lacks.
            training = plan.spec.final_training(plan.spec.training_of(genotype))
        if plan.spec.space.baseline_recipe:
            training = plan.lengthened(standard, plan.training(tuned) if tuned else _own_training(plan, standard))
        yield Order(self.name, BASELINE, len(earlier), Proposal(standard), training, standard, keeps_weights=False)


def _standard_network(plan: Plan, ledger: Ledger) -> str:
    stock = best_stock_probe(ledger, plan.metric)
    return stock.canonical if stock else plan.spec.space.baseline()


def _own_training(plan: Plan, standard: str) -> Training:
    kept = plan.chosen_keys | plan.doubtful_keys
    recipe = {key: value for key, value in plan.spec.space.baseline_recipe.items() if key not in kept}
    return plan.training_of(standard, recipe)


def _grid_trials(ledger: Ledger, standard: str) -> list[Trial]:
    wanted = ("grid", BASELINE, standard)
    return [trial for trial in ledger.trials if (trial.stage, trial.strategy, trial.genotype) == wanted]
