"""The final training of the winner."""

from collections.abc import Iterator

from nasflow.records.trial import Teacher, Trial
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.ledger import Ended, Ledger, Told
from nasflow.search.manifest import Plan
from nasflow.search.recovery.divergence import RATES, diverged_finals
from nasflow.search.selection.front import leaders
from nasflow.search.selection.ranking import best_trial
from nasflow.search.stages.base import Order, Stage
from nasflow.search.stages.grid import Grid
from nasflow.search.stages.shortlist import shortlisted_training
from nasflow.spec.model import FRONT
from nasflow.strategies.base import Proposal


class FinalTraining(Stage):
    """The stage that trains the best architecture on all the data, with the grid's best settings.

    A training that diverges is retried at once at a lower rate, and one that fails otherwise is retried by the next
    run. If the front's most accurate winner teaches, it trains first. A winner is trained afresh if its epochs have
    grown, or if a larger grid has found better settings.
    """

    name = "final"

    def planned(self, plan: Plan) -> int:
        return plan.most_winners

    def batches(self, plan: Plan) -> list[int]:
        return [1, plan.most_winners - 1] if plan.spec.teacher == FRONT else [plan.most_winners]

    def orders(self, plan: Plan, journal: Journal, genotype: str) -> Iterator[Order | Ended]:
        ledger, finals = journal.ledger, final_trials(plan, journal.ledger, genotype)
        tuned = best_trial(ledger, plan.metric, Grid().trials(plan, ledger, genotype))
        training = plan.training(tuned) if tuned else shortlisted_training(plan, ledger, genotype)
        training = plan.final_training(genotype, training)
        if finals and finals[-1].id in ledger.untold:
            return
        if finals and ledger.score(finals[-1]) is not None:
            last, is_retuned = plan.training(finals[-1]), tuned and tuned.id > finals[-1].id
            if training.epochs <= last.epochs and not (is_retuned and training != last):
                return
        elif finals and Told(id=finals[-1].id) in journal.uncommitted and not ledger.results[finals[-1].id].diverged:
            advice = "run the same command to try it again, if need be with other `final` settings"
            yield Ended(error=f"the final training failed: {ledger.results[finals[-1].id].error}; {advice}")
            return
        teacher = plan.teacher
        if plan.spec.teacher == FRONT and genotype != (most_accurate := leaders(plan, ledger)[0]):
            trial = final_trials(plan, ledger, most_accurate)[-1]
            if not ((result := ledger.results.get(trial.id)) and result.model):
                return
            teacher = Teacher(name=trial.canonical, key=result.model, training=trial.training)
        if diverged := diverged_finals(ledger).get(plan.spec.space.canonical(genotype)):
            training = training.changed({"lr": training.lr * RATES[len(diverged)]})
        proposal = Proposal(genotype, repeat=len(finals))
        yield Order(self.name, self.name, len(finals), proposal, training, None, plan.start_weights, teacher=teacher)


def final_trials(plan: Plan, ledger: Ledger, genotype: str) -> list[Trial]:
    """Return the final trainings of a genotype, oldest first."""
    canonical = plan.spec.space.canonical(genotype)
    finals = (trial for trial in ledger.trials if trial.is_final and trial.contends and not trial.promotion)
    return [trial for trial in finals if trial.canonical == canonical]
