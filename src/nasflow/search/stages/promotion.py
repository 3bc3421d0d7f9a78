"""Testing the probes and short trainings that may be winners, and the stock network that the winner must beat."""

from collections.abc import Iterator

from nasflow.records.trial import STOCK, Promotion, Trial
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.ledger import Ledger
from nasflow.search.manifest import Plan
from nasflow.search.selection.ranking import best_stock_probe, best_trial
from nasflow.search.stages.base import Order, Stage
from nasflow.strategies.base import Proposal


class Promotions(Stage):
    """The stage that turns earlier trials into final models as they stand, so that no training makes the result worse.

    It promotes the best stock network, and any trial that beats the final trainings on the validation split.
    """

    name = "final"

    def planned(self, plan: Plan) -> int:
        return int(bool(plan.shortlisted))

    def batches(self, plan: Plan) -> list[int]:
        return [2 + plan.most_winners + (plan.spec.latency.precision != "float")] if plan.shortlisted else []

    def orders(self, plan: Plan, journal: Journal, genotype: str) -> Iterator[Order]:
        if not plan.shortlisted:
            return
        ledger = journal.ledger
        stock = best_stock_probe(ledger, plan.metric)
        for trial in filter(None, [stock, *_better_than_finals(plan, ledger, genotype)]):
            promoted = [each.promotion.trial for each in ledger.trials if each.promotion]
            if trial.id not in promoted:
                weights = ledger.results[trial.id].model
                yield Order(
                    self.name,
                    STOCK if trial is stock else self.name,
                    len(promoted),
                    Proposal(trial.genotype, repeat=trial.repeat),
                    plan.training(trial).changed(ledger.results[trial.id].changed_training),
                    promotion=Promotion(trial=trial.id, is_probe=trial.is_search, weights=weights),
                    is_stock=trial is stock,
                )


def _better_than_finals(plan: Plan, ledger: Ledger, genotype: str) -> Iterator[Trial]:
    """Yield the best trial of the search and the best trial of the genotype, unless they are final trainings."""
    trials = [trial for trial in ledger.trials if trial.contends and not trial.promotion]
    trials.sort(key=lambda trial: not trial.is_final)  # A tie goes to a final training.
    own = [trial for trial in trials if trial.canonical == plan.spec.space.canonical(genotype)]
    # A probe's score is that of floats, so its lead may vanish in int8, where every later trial was scored.
    quantised = [trial for trial in trials if trial.precision == "float" or not trial.is_search]
    for rivals in (trials, quantised, own) if plan.spec.objective else (trials, quantised):
        if (best := best_trial(ledger, plan.metric, rivals)) and not best.is_final:
            yield best
