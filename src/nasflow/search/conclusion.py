"""What follows the strategies' children: retraining the best, the grid, the final training and the baseline."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from nasflow.search.journal import Journal
from nasflow.search.ledger import Ended, Ledger, Told
from nasflow.search.ranking import best_architecture, best_grid_trial, ranked_architectures
from nasflow.search.records import Manifest
from nasflow.spaces import CellSpace, cell
from nasflow.strategies.base import Proposal
from nasflow.strategies.grid import Grid
from nasflow.training_spec import Training
from nasflow.trial import BASELINE, RETRAIN, STANDARD_NETWORK, Stage, Trial, cause_of

FIRST_RETRAINING = 1_000_000  # a repeat number that no strategy reaches


class Order(NamedTuple):
    """A trial to issue."""

    stage: Stage
    strategy: str
    child: int
    proposal: Proposal
    training: Training


def conclusion(manifest: Manifest, journal: Journal) -> Iterator[Order | Ended]:
    """What can be done now. Each order must be issued before the next is taken.

    A larger budget may bring a new winner here later.
    """
    spec, ledger, genotype = manifest.spec, journal.ledger, manifest.genotype
    if genotype is None:
        yield from _retrainings(manifest, journal)
        if any(ledger.trials[id].stage == "search" for id in ledger.untold):
            return
        if not (best := best_architecture(ledger, manifest.metric)):
            yield every_child_failed(ledger, has_budget=False)
            return
        genotype = best.trial.genotype
    canonical, grid = spec.space.canonical(genotype), Grid(genotype, spec.grid)
    earlier = [trial for trial in ledger.trials if trial.canonical == canonical]
    for child in range(sum(trial.stage == "grid" for trial in earlier), manifest.planned["grid"]):
        yield Order("grid", "grid", child, grid.ask(child), spec.training_of(genotype))
    if not ledger.untold:
        yield _final_or_end(manifest, journal, genotype, [trial for trial in earlier if trial.strategy == "final"])


def every_child_failed(ledger: Ledger, has_budget: bool) -> Ended:
    causes = [result.error or "" for result in ledger.results.values()]
    ((commonest, _),) = Counter(map(cause_of, causes)).most_common(1)
    cause = next(each for each in causes if cause_of(each) == commonest)
    again = "run the same command to go on" if has_budget else "raise budget.children"
    cure = f"mend the spec under a new name, or mend the machine and {again}"
    return Ended(error=f"every child failed, most often with: {cause}; {cure}")


def _retrainings(manifest: Manifest, journal: Journal) -> Iterator[Order]:
    if not (settings := manifest.spec.retrain):
        return
    issued = Counter(trial.canonical for trial in journal.ledger.trials if trial.strategy == RETRAIN)
    ranked = ranked_architectures(journal.ledger, manifest.metric, [each.label for each in manifest.strategies])
    for trial, _ in ranked[: settings.top]:
        for time in range(issued[trial.canonical], settings.times):
            proposal = Proposal(trial.genotype, repeat=FIRST_RETRAINING + time)
            yield Order("search", RETRAIN, issued.total(), proposal, trial.training)
            issued[trial.canonical] += 1


def _final_or_end(manifest: Manifest, journal: Journal, genotype: str, finals: list[Trial]) -> Order | Ended:
    spec, ledger = manifest.spec, journal.ledger
    if finals and ledger.score(finals[-1]) is not None:
        baselines = [trial for trial in ledger.trials if trial.strategy == BASELINE]
        if not spec.baseline or (baselines and baselines[-1].id > finals[-1].id):
            return Ended(final=finals[-1].id)
        standard = cell.BASELINE if isinstance(spec.space, CellSpace) else STANDARD_NETWORK
        return Order("final", BASELINE, len(baselines), Proposal(standard), finals[-1].training)
    if finals and Told(id=finals[-1].id) in journal.uncommitted:
        # It failed in this very step. A later run goes on to try it again.
        cure = "run the same command to try it again, if need be with other `final` settings"
        return Ended(error=f"the final training failed: {ledger.results[finals[-1].id].error}; {cure}")
    best = best_grid_trial(ledger, manifest.metric, spec.space.canonical(genotype))
    training = spec.final_training(best.training if best else spec.training_of(genotype))
    return Order("final", "final", len(finals), Proposal(genotype, repeat=len(finals)), training)
