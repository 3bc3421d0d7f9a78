"""The evaluator of a user's own network, which exports each final model while the user's code is at hand."""

import json
import logging
from pathlib import Path
from tempfile import TemporaryDirectory

from nasflow.common.zips import zipped
from nasflow.records.trial import Result, Trial
from nasflow.search.trained.model import TrainedModel
from nasflow.search.weights import new_model_key
from nasflow.spaces.custom.code import import_model
from nasflow.spaces.custom.janitor import scratch_folder
from nasflow.training.weights import unpack_weights
from nasflow.worker.evaluator import Attempt, WorkerContext
from nasflow.worker.training_evaluator import TrainingEvaluator

log = logging.getLogger(__name__)


class UserModelEvaluator(TrainingEvaluator):
    """Trains the user's network, and stores a checked export of it so that `export` need not run any stored code."""

    def __init__(self, context: WorkerContext) -> None:
        super().__init__(context)
        self.scratch = scratch_folder(self)
        (self.scratch / "code").mkdir()
        import_model(context.manifest, context.store, self.scratch / "code")

    def evaluate(self, trial: Trial, attempt: Attempt) -> tuple[Result, bytes | None]:
        result, weights = super().evaluate(trial, attempt)
        if trial.is_final and weights:
            self.context.pulse(False)  # Exporting a large network takes minutes, with no sign of progress.
            if archive := self._exported(trial, result, weights):
                result.export = new_model_key(trial.id, attempt.name, "zip")
                self.context.store.put(result.export, archive)
        return result, weights

    def _exported(self, trial: Trial, result: Result, weights: bytes) -> bytes | None:
        from nasflow.model.export.write import check_files, write_files  # Only a final training needs ONNX.

        manifest, store, _, _ = self.context
        with TemporaryDirectory(dir=self.scratch) as name:
            try:
                trained = TrainedModel(store, manifest, trial, result, unpack_weights(weights) or {})
                check_files(trained, Path(name), card := write_files(trained, Path(name)))
            except Exception as error:  # The training is worth keeping even so.
                log.warning("warning: trial %s is trained but not exported: %s", trial.id, error)
                return None
            files: dict[str, Path | bytes] = {path.name: path for path in Path(name).glob("model.*")}
            return zipped(files | {"model.json": json.dumps(card).encode()})
