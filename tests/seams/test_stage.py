from nasflow.search.selection.ranking import best_kept_child
from nasflow.search.stages import sequence
from nasflow.search.stages.base import Order, Stage
from nasflow.strategies.base import Proposal
from tests.helpers import make_spec, trained


class TrainOn(Stage):
    """Trains the best child for another epoch, from its own weights."""

    name = "search"

    def planned(self, plan):
        return 1

    def orders(self, plan, journal, genotype):
        ledger = journal.ledger
        if all(trial.strategy != "retrain" for trial in ledger.trials):
            best = best_kept_child(ledger, plan.metric)
            start = ledger.results[best.id].model
            yield Order(self.name, "retrain", 0, Proposal(genotype), plan.training(best), start_weights=start)


def test_a_new_stage_is_planned_and_starts_its_trial_from_stored_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(sequence, "STAGES", [TrainOn(), *sequence.STAGES])
    spec = make_spec(space={"nodes": [2]}, budget={"children": 1}, training={"epochs": 1}, final={"epochs": 1})
    search = trained(tmp_path, spec)
    assert sequence.planned_by_stage(search.manifest) == {"search": 2, "shortlist": 0, "grid": 1, "final": 1}
    assert [trial.strategy for trial in search.ledger.trials] == ["surrogate", "retrain", "grid", "final"]
    child, continued = search.ledger.results[0], search.ledger.results[1]
    assert continued.curve[0].loss < child.curve[0].loss / 2
