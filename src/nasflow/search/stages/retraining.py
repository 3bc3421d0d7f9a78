"""Training the best networks again, so that luck does not choose the winner."""

from collections import Counter
from collections.abc import Iterator

from nasflow.records.trial import RETRAIN, Trial
from nasflow.search.journal.journal import Journal
from nasflow.search.manifest import Plan
from nasflow.search.selection.front import nearest_to_front
from nasflow.search.selection.ranking import ranked_architectures
from nasflow.search.stages.base import Order, Stage
from nasflow.strategies.base import Proposal

# Retrainings are numbered from here, above any `repeat` that a strategy uses, so that they get new seeds and reuse no
# earlier result.
FIRST_REPEAT = 1_000_000


class Retraining(Stage):
    """The stage that trains each of the `retrain.top` best networks `retrain.times` more times."""

    name = "search"

    def planned(self, plan: Plan) -> int:
        settings = plan.spec.retrain
        if not settings or not plan.strategies or plan.spec.space.shortlisted:
            return 0
        return max(settings.top, plan.most_winners) * settings.times

    def orders(self, plan: Plan, journal: Journal, genotype: str) -> Iterator[Order]:
        if not (settings := plan.spec.retrain) or plan.spec.space.shortlisted:
            return
        issued = Counter(trial.canonical for trial in journal.ledger.trials if trial.strategy == RETRAIN)
        ranked = ranked_architectures(journal.ledger, plan.metric, [each.label for each in plan.strategies])
        count = max(settings.top, plan.most_winners)
        for trial, _ in nearest_to_front(ranked, plan.metric, count) if plan.spec.objective else ranked[:count]:
            for time in range(issued[trial.canonical], settings.times):
                proposal = Proposal(trial.genotype, repeat=FIRST_REPEAT + time)
                yield Order(self.name, RETRAIN, issued.total(), proposal, plan.training(trial))
                issued[trial.canonical] += 1

    def awaits(self, trial: Trial) -> bool:
        return trial.stage == self.name
