"""The shortlist: fine-tuning the children with the best probes, and then the best of them with other recipes."""

from collections.abc import Iterator

from nasflow.records.trial import Trial
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.ledger import Ledger
from nasflow.search.manifest import Manifest, Plan
from nasflow.search.selection.front import nearest_to_front
from nasflow.search.selection.ranking import best_stock_probe, best_trial, ranked_architectures
from nasflow.search.stages.base import Order, Stage
from nasflow.strategies.base import Proposal
from nasflow.training.settings import Training

# Another recipe replaces the first only if it leads by this many standard errors, since the first is usually the best.
RECIPE_LEAD = 0.5
# A training that affords less than this share of the images that its probe read ends below that probe.
LEAST_SHARE_OF_PROBED = 0.5


class Shortlist(Stage):
    """The stage that fine-tunes the best children with the first recipe, and then their leader with each other recipe.

    Every trial gets the same compute, so a cheap network trains for more epochs, as it would in its final training.
    """

    name = "shortlist"

    def planned(self, plan: Plan) -> int:
        return sum(self.batches(plan))

    def batches(self, plan: Plan) -> list[int]:
        return [plan.shortlisted, len(plan.recipes) - 1] if plan.shortlisted else []

    def orders(self, plan: Plan, journal: Journal, genotype: str) -> Iterator[Order]:
        if not plan.shortlisted:
            return
        ledger = journal.ledger
        for entrant in _entrants(plan, ledger):
            yield from self._unless_issued(plan, ledger, entrant, 0)
        first_trials = _with_recipe(ledger, 0)
        if not any(trial.id in ledger.untold for trial in first_trials) and (
            leader := best_trial(ledger, plan.metric, first_trials)
        ):
            for recipe in range(1, len(plan.recipes)):
                yield from self._unless_issued(plan, ledger, leader, recipe)

    def _unless_issued(self, plan: Plan, ledger: Ledger, network: Trial, recipe: int) -> Iterator[Order]:
        if all(trial.canonical != network.canonical for trial in _with_recipe(ledger, recipe)):
            child = sum(trial.stage == self.name for trial in ledger.trials)
            proposal = Proposal(network.genotype, notes={"recipe": recipe})
            yield Order(self.name, self.name, child, proposal, plan.training_of(network.genotype, plan.recipes[recipe]))


def shortlisted_training(plan: Plan, ledger: Ledger, genotype: str) -> Training:
    """Return a genotype's training settings with the recipe that the shortlist chose, if there was a shortlist."""
    if not (first := best_trial(ledger, plan.metric, _with_recipe(ledger, 0))):
        return plan.training_of(genotype, plan.recipes[0])
    assert isinstance(plan, Manifest)
    tried = [trial for trial in ledger.trials if "recipe" in trial.notes and trial.canonical == first.canonical]
    best = best_trial(ledger, plan.metric, tried) or first
    score = ledger.score(first) or 0
    lead, error = (
        abs((ledger.score(best) or 0) - score),
        plan.metric.standard_error(score, plan.task.counts["validation"]),
    )
    recipe = int(best.notes["recipe"]) if lead > RECIPE_LEAD * error else 0
    return plan.training_of(genotype, plan.recipes[recipe])


def _with_recipe(ledger: Ledger, recipe: int) -> list[Trial]:
    return [trial for trial in ledger.trials if trial.stage == "shortlist" and trial.notes.get("recipe") == recipe]


def _entrants(plan: Plan, ledger: Ledger) -> list[Trial]:
    """Choose the children with the best probes, taking the best stock network and each family's best first.

    A linear probe underrates whole networks and some families, which would otherwise never be fine-tuned. With
    `objectives`, choose the children that are nearest to the front.
    """
    scored = ranked_architectures(ledger, plan.metric)
    if plan.spec.objective:
        return [trial for trial, _ in nearest_to_front(scored, plan.metric, plan.shortlisted)]
    ranked = [trial for trial, _ in scored if _is_affordable(plan, trial)] or [trial for trial, _ in scored]
    leaders = {plan.spec.space.family(trial.canonical): trial.id for trial in reversed(ranked)}
    leader_ids = set(leaders.values())
    certain = {trial.canonical for trial in (*ranked[:1], best_stock_probe(ledger, plan.metric)) if trial}
    ranked.sort(key=lambda trial: (trial.canonical not in certain, trial.id not in leader_ids))
    return ranked[: plan.shortlisted]


def _is_affordable(plan: Plan, trial: Trial) -> bool:
    """Check whether a share of compute trains the network on enough images to rank it. Its probe may win anyway."""
    assert isinstance(plan, Manifest)
    probed, _ = plan.spec.space.probed_images(plan.task.counts, plan.dimensions, plan.spec.child_training.limit)
    return (plan.training_of(trial.genotype).limit or probed) >= LEAST_SHARE_OF_PROBED * probed
