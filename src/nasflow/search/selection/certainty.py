"""How sure a finished search's scores are: their intervals, and whether the winner's leads exceed the noise."""

from collections.abc import Iterator
from math import isclose

from nasflow.data.images import Split
from nasflow.records.metric import Interval, Metric, Z, noise_between, wilson_interval
from nasflow.records.outputs import Lead
from nasflow.records.trial import Result, Trial
from nasflow.search.journal.ledger import Ledger
from nasflow.search.manifest import Manifest
from nasflow.search.selection.ranking import contenders, tested_stock


def interval_of(manifest: Manifest, result: Result) -> list[float] | None:
    """Return the 95% interval of a test score. Format 3 stored none, but an accuracy's follows from the count."""
    if result.test_interval:
        return [*result.test_interval]
    is_accuracy = manifest.metric.name == "accuracy" and not manifest.metric.goal
    return (
        [*wilson_interval(result.test, manifest.task.counts["test"])]
        if result.test is not None and is_accuracy
        else None
    )


def constant_score(manifest: Manifest, result: Result | None) -> float | None:
    """Return the constant answer's score on the split that `result` was tested on, or None if it was not tested."""
    return manifest.task.constant_score(manifest.metric, result) if result and result.test is not None else None


def warnings_of(manifest: Manifest, result: Result | None, metric: Metric | None = None) -> list[str]:
    """Return what weakens a model's score, starting with a failure to beat the constant answer."""
    metric, constant, warnings = metric or manifest.metric, constant_score(manifest, result), manifest.task.warnings
    if not result or result.test is None or constant is None:
        return [*warnings]
    if metric.beats(result.test, constant) and not isclose(result.test, constant):
        return [*warnings]
    scores = f"it scores {metric.show(result.test)} on the test split, and that answer scores {metric.show(constant)}"
    return [f"the model does not beat the constant answer, which ignores the input: {scores}", *warnings]


def latest_baseline(ledger: Ledger) -> Trial | None:
    """Return the baseline's final training, if it has ended and no winner has been trained since."""
    trial = next((trial for trial in reversed(ledger.trials) if trial.is_final and not trial.is_withdrawn), None)
    return trial if trial and trial.is_baseline and trial.id in ledger.results else None


def leads(manifest: Manifest, ledger: Ledger) -> Iterator[Lead]:
    """Yield the winner's lead over the runner-up, on the scores that chose between them, and its test leads."""
    if not (winner := ledger.standing_winner) or not (tested := interval_of(manifest, ledger.results[winner.id])):
        return
    metric, counts = manifest.metric, manifest.task.counts

    def lead(over: str, rival: Trial, split: str, scores: tuple[float, float], noise: float) -> Lead:
        gap = abs(scores[0] - scores[1]) * (-1 if metric.beats(scores[1], scores[0]) else 1)
        return Lead(
            over=over, genotype=rival.genotype, split=split, lead=gap, noise=noise, within_noise=abs(gap) <= noise
        )

    def binomial_width(score: float, split: Split) -> float:
        """Return the width of an accuracy's interval at this score's place between the metric's worst and 1."""
        if metric.is_error:
            return 2 * Z * metric.standard_error(score, counts[split])
        low, high = wilson_interval((score - metric.worst) / (1 - metric.worst), counts[split])
        return high - low

    def validation_interval(score: float) -> Interval:
        """Return an accuracy's interval, widened as much as this metric's interval was on the test split."""
        widening = max(1, (tested[1] - tested[0]) / (binomial_width(ledger.results[winner.id].test or 0, "test") or 1))
        reach = widening * binomial_width(score, "validation") / 2
        return score - reach, score + reach

    # A front has no runner-up. A perplexity's interval is mostly the text's own variety, which both networks share.
    ranked = contenders(ledger, metric) if manifest.dimensions.image and not manifest.spec.objective else []
    others = [each for each in ranked if each.trial.canonical != winner.canonical]
    if others and ranked[0].trial.canonical == winner.canonical:
        scores = ranked[0].score, others[0].score
        yield lead("runner-up", others[0].trial, "validation", scores, noise_between(*map(validation_interval, scores)))
    for over, trial in {"stock": tested_stock(ledger), "baseline": latest_baseline(ledger)}.items():
        if trial and trial.id != winner.id and (rival := interval_of(manifest, ledger.results[trial.id])):
            scores = ledger.results[winner.id].test or 0, ledger.results[trial.id].test or 0
            yield lead(over, trial, "test", scores, noise_between((tested[0], tested[1]), (rival[0], rival[1])))
