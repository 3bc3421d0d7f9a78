"""The final training of the winner."""

from collections.abc import Iterator

from nasflow.records.trial import Teacher, Trial
from nasflow.search.front import leaders
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.ledger import Ended, Ledger, Told
from nasflow.search.manifest import Plan
from nasflow.search.stages.base import Order, Stage
from nasflow.search.stages.grid import Grid, best_training
from nasflow.spec.model import FRONT
from nasflow.strategies.base import Proposal


class FinalTraining(Stage):
    """The stage that trains the best architecture on all the data, with the grid's best settings.

    If the training fails, each later run retries it. If the front's most accurate winner teaches, it trains first.
    """

    name = "final"

    def planned(self, plan: Plan) -> int:
        return plan.most_winners

    def batches(self, plan: Plan) -> list[int]:
        return [1, plan.most_winners - 1] if plan.spec.teacher == FRONT else [plan.most_winners]

    def orders(self, plan: Plan, journal: Journal, genotype: str) -> Iterator[Order | Ended]:
        ledger, finals = journal.ledger, final_trials(plan, journal.ledger, genotype)
        if finals and (finals[-1].id in ledger.untold or ledger.score(finals[-1]) is not None):
            return
        if finals and Told(id=finals[-1].id) in journal.uncommitted:  # The training failed in this run.
            advice = "run the same command to try it again, if need be with other `final` settings"
            yield Ended(error=f"the final training failed: {ledger.results[finals[-1].id].error}; {advice}")
            return
        teacher = plan.teacher
        if plan.spec.teacher == FRONT and genotype != (most_accurate := leaders(plan, ledger)[0]):
            trial = final_trials(plan, ledger, most_accurate)[-1]
            if not ((result := ledger.results.get(trial.id)) and result.model):
                return
            teacher = Teacher(name=trial.canonical, key=result.model, training=trial.training)
        tuned = best_training(plan, ledger, Grid().trials(plan, ledger, genotype)) or plan.spec.training_of(genotype)
        proposal = Proposal(genotype, repeat=len(finals))
        yield Order(self.name, self.name, len(finals), proposal, plan.spec.final_training(tuned), teacher=teacher)


def final_trials(plan: Plan, ledger: Ledger, genotype: str) -> list[Trial]:
    """Return the final trainings of a genotype, oldest first."""
    canonical = plan.spec.space.canonical(genotype)
    return [each for each in ledger.trials if each.is_final and not each.is_baseline and each.canonical == canonical]
