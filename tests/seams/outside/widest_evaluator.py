"""An evaluator that trains nothing and prefers wide networks."""

from nasflow.records.trial import Result
from nasflow.worker.evaluator import Evaluator


class WidestEvaluator(Evaluator):
    def evaluate(self, trial, attempt):
        width = int(trial.genotype)
        return Result(state="succeeded", score=width / 10, metrics={"width": width}), None
