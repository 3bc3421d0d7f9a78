"""The shortlist: fine-tuning the children with the best linear-probe scores, by successive halving."""

from collections.abc import Iterator
from math import ceil

from nasflow.records.trial import Trial
from nasflow.search.front import nearest_to_front
from nasflow.search.journal.journal import Journal
from nasflow.search.manifest import Manifest, Plan
from nasflow.search.ranking import ranked_architectures
from nasflow.search.stages.base import Order, Stage
from nasflow.strategies.base import Proposal
from nasflow.training.settings import Training


class Shortlist(Stage):
    """The stage that trains the best children in a series of rounds, called rungs.

    Each rung trains half as many networks as the rung before, for twice as long. The last rung uses the spec's
    `training`. Each training starts afresh, so that it ends with a fully decayed learning rate.

    With `objectives` there is one rung, for the children nearest to the front, since halving would drop the cheap ones.
    """

    name = "shortlist"

    def planned(self, plan: Plan) -> int:
        return sum(self.batches(plan))

    def batches(self, plan: Plan) -> list[int]:
        counts = [plan.spec.space.shortlisted] if plan.strategies and plan.spec.space.shortlisted else []
        if counts and plan.spec.objective:
            return [max(counts[0], 2 * plan.most_winners)]
        while counts and counts[-1] > 2:
            counts.append(ceil(counts[-1] / 2))
        return counts

    def orders(self, plan: Plan, journal: Journal, genotype: str) -> Iterator[Order]:
        if not (counts := self.batches(plan)):
            return
        assert isinstance(plan, Manifest)
        ledger, entrants = journal.ledger, _entrants(plan, journal, counts[0])
        for rung, count in enumerate(counts):
            issued = {
                trial.canonical: trial
                for trial in ledger.trials
                if trial.stage == self.name and trial.notes["rung"] == rung
            }
            entrants = entrants[:count]
            for entrant in entrants:
                if entrant.canonical not in issued:
                    training = rung_training(
                        plan.spec.child_training, len(counts) - 1 - rung, plan.task.counts["train"]
                    )
                    child = sum(trial.stage == self.name for trial in ledger.trials)
                    yield Order(self.name, self.name, child, Proposal(entrant.genotype, notes={"rung": rung}), training)
            trials = [issued.get(entrant.canonical) for entrant in entrants]
            if not all(trial and trial.id not in ledger.untold for trial in trials):
                return
            scored = [(trial, score) for trial in trials if trial and (score := ledger.score(trial)) is not None]
            entrants = [trial for trial, _ in sorted(scored, key=lambda pair: -plan.metric.fitness(pair[1]))]


def rung_training(last: Training, rungs_left: int, examples: int) -> Training:
    """Return a rung's settings: the last rung's epochs, halved once for each of the `rungs_left` later rungs.

    A fraction of an epoch becomes one epoch on that fraction of the training examples.
    """
    epochs = last.epochs / 2**rungs_left
    if epochs >= 1:
        return last.stretched(ceil(epochs))
    limit = ceil(epochs * min(examples, last.limit or examples))
    return last.stretched(1).changed({"limit": max(limit, min(last.batch_size, last.limit or last.batch_size))})


def _entrants(plan: Plan, journal: Journal, count: int) -> list[Trial]:
    """Order the children by score, but put the best child of each family of similar networks first.

    A linear probe underrates some families, which would otherwise never be fine-tuned.
    """
    scored = ranked_architectures(journal.ledger, plan.metric)
    if plan.spec.objective:
        return [trial for trial, _ in nearest_to_front(scored, plan.metric, count)]
    ranked = [trial for trial, _ in scored]
    leaders = {plan.spec.space.family(trial.canonical): trial.id for trial in reversed(ranked)}
    leader_ids = set(leaders.values())
    return sorted(ranked, key=lambda trial: trial.id not in leader_ids)
