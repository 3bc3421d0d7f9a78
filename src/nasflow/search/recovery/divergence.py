"""What follows when a final training diverges: lower learning rates, and then the runner-up."""

from collections import defaultdict

from nasflow.records.trial import Trial
from nasflow.search.journal.ledger import Ended, Ledger

RATES = (1, 0.3, 0.1)  # An architecture's final trainings multiply the learning rate by these, until one holds.
RUNNERS_UP = 2  # At most this many architectures are abandoned for others before the run ends with an error.


def diverged_finals(ledger: Ledger) -> dict[str, list[Trial]]:
    """Return each architecture's final trainings that diverged. A run that ends with an error resets the record."""
    diverged = defaultdict(list)
    for trial in ledger.trials[ledger.first_since_error :]:
        if trial.is_final and trial.contends and (result := ledger.results.get(trial.id)) and result.diverged:
            diverged[trial.canonical].append(trial)
    return dict(diverged)


def abandoned(ledger: Ledger) -> set[str]:
    """Return the canonical genotypes that diverged at every rate, and so cannot win."""
    return {canonical for canonical, trials in diverged_finals(ledger).items() if len(trials) >= len(RATES)}


def every_final_diverged(ledger: Ledger) -> Ended:
    diverged = diverged_finals(ledger)
    trials = next(iter(diverged.values()))
    others = ", and other architectures diverged too" * (len(diverged) > 1)
    return Ended(
        error=f"the final training failed: {ledger.results[trials[0].id].error}; it was tried at lr {_rates(trials)}"
        f"{others}; run the same command to try it again, with a lower final.lr or other `final` settings"
    )


def divergence_notes(ledger: Ledger) -> list[str]:
    """Describe each divergence that changed, or will change, the winners or their learning rates."""
    return [
        f"the final training of {trials[0].genotype} diverged at lr {_rates(trials)}, so "
        + ("the runner-up took its place" if len(trials) >= len(RATES) else "it was tried again at a lower rate")
        for trials in diverged_finals(ledger).values()
    ]


def _rates(trials: list[Trial]) -> str:
    return ", then ".join(f"{trial.training['lr']:g}" for trial in trials)
