"""A search in MLflow: a parent run, with a nested run for each trial.

A trial's run is ended last, so a run that MLflow shows as ended is whole. Only the sender imports this module.
"""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from nasflow.spec.tracking import split_uri
from nasflow.store.s3_settings import resolved
from nasflow.tracking.pods import MLFLOW_VARIABLES
from nasflow.tracking.runs import SearchRun, TrialRun

os.environ |= {name: os.environ[own] for name, own in MLFLOW_VARIABLES.items() if os.environ.get(own)}
if "AWS_ACCESS_KEY_ID" not in os.environ:  # A pipeline's task has the store's keys, but not where boto3 looks.
    os.environ |= {name: value for name, value in resolved(os.environ).items() if name.startswith("AWS_") and value}
# MLflow reads some of these when it is imported. Its retries could create a run twice, and would hide an outage.
os.environ |= {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_ENABLE_ASYNC_LOGGING": "false",
}

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag, ViewType

SEARCH, ROLE, TRIAL, VERSION, MODEL = (f"nasflow.{tag}" for tag in ("search", "role", "trial", "version", "model"))
RUNNING = "RUNNING"
STATUSES = {
    "running": RUNNING,
    "succeeded": "FINISHED",
    "finished": "FINISHED",
    "stopped": "KILLED",
    "failed": "FAILED",
}
MAX_TEXT = 5000  # MLflow's databases refuse a longer tag or parameter.


@dataclass
class Known:
    """What is remembered of a trial's run, which is little because a search may have thousands."""

    run_id: str
    version: str | None
    is_whole: bool
    is_deleted: bool = False
    has_model: bool = False


class MlflowTracker:
    """The tracker that writes to MLflow."""

    def __init__(self, uri: str, search: SearchRun) -> None:
        self.client, self.search = MlflowClient(_with_login_in_environment(uri)), search
        self.is_ours = f"tags.`{SEARCH}` = '{search.id}'"
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or search.name
        found = self.client.get_experiment_by_name(name)
        self.experiment = found.experiment_id if found else self.client.create_experiment(name)
        parent = self._parent()
        self.parent_id, self.status = parent.info.run_id, parent.info.status
        self.known: dict[int, list[Known]] = defaultdict(list)
        # Deleted runs are listed too, so that a run which the user deleted does not come back.
        for run in self._find(f"tags.mlflow.parentRunId = '{self.parent_id}'", ViewType.ALL):
            info, tags = run.info, run.data.tags
            if tags.get(TRIAL, "").isdecimal():
                is_whole, is_deleted = info.status != RUNNING, info.lifecycle_stage != "active"
                known = Known(info.run_id, tags.get(VERSION), is_whole, is_deleted, MODEL in tags)
                self.known[int(tags[TRIAL])].append(known)

    def send(self, run: TrialRun) -> None:
        kept = self._kept(run)
        for other in self.known[run.id]:
            if other is not kept and not other.is_deleted:
                self.client.delete_run(other.run_id)
        if not (kept and kept.is_whole):
            kept = self._complete(run, kept)
        self.known[run.id] = [kept]

    def has_model(self, run: TrialRun) -> bool:
        (kept,) = self.known[run.id]
        return kept.has_model or kept.is_deleted

    def send_model(self, run: TrialRun, folder: Path) -> None:
        (kept,) = self.known[run.id]
        self.client.log_artifacts(kept.run_id, str(folder), "model")
        self.client.set_tag(kept.run_id, MODEL, f"runs:/{kept.run_id}/model")
        kept.has_model = True

    def set_outcome(self, state: str, winner: TrialRun | None) -> None:
        if state != "running":
            # A request to create a run may take effect after its sender was killed and the next one has looked.
            for stray in list(self._find(f"{self.is_ours} and attributes.status = '{RUNNING}'")):
                if stray.info.run_id != self.parent_id:
                    self.client.delete_run(stray.info.run_id)
        if winner:
            # The step is the winner's id, so that the winner of an extended search has the latest values.
            values = winner.scores | {name: curve[max(curve)] for name, curve in winner.curves.items()}
            metrics = [Metric(name, value, _ms(winner.ended), winner.id) for name, value in values.items()]
            tags = {"nasflow.winner": winner.params["genotype"], "nasflow.winner_run": self.known[winner.id][0].run_id}
            self._log(self.client.get_run(self.parent_id), metrics, {}, tags)
        if self.status != STATUSES[state]:
            update = self.client.update_run if state == "running" else self.client.set_terminated
            update(self.parent_id, STATUSES[state])
            self.status = STATUSES[state]

    def _parent(self) -> Run:
        """Find or create the search's own run. If a kill left two, only the one with parameters can have trials."""
        search, found = self.search, self._find(f"{self.is_ours} and tags.`{ROLE}` = 'search'")
        parent = max(found, key=lambda run: len(run.data.params), default=None)
        tags = {ROLE: "search", "nasflow.location": search.location}
        parent = parent or self._create(search.name, search.started, tags)
        self._log(parent, [], search.params)
        return parent

    def _kept(self, run: TrialRun) -> Known | None:
        """Return the run that holds this version of a trial, or else the run in which sending it was begun."""
        same = [each for each in self.known[run.id] if each.version == run.version]
        usable = [each for each in same if each.is_whole or not each.is_deleted]
        return max(usable, key=lambda each: (each.is_whole, not each.is_deleted), default=None)

    def _complete(self, run: TrialRun, begun: Known | None) -> Known:
        tags = {ROLE: "trial", TRIAL: str(run.id), VERSION: run.version, "mlflow.parentRunId": self.parent_id}
        tags |= {f"nasflow.{name}": value[:MAX_TEXT] for name, value in run.tags.items()}
        target = self.client.get_run(begun.run_id) if begun else self._create(run.name, run.started, tags)
        metrics = [Metric(name, value, _ms(run.ended), 0) for name, value in run.scores.items()]
        metrics += [Metric(name, value, _ms(at), step) for name, step, value, at in run.points()]
        self._log(target, metrics, run.params)
        self.client.set_terminated(target.info.run_id, STATUSES[run.state], _ms(run.ended))
        return Known(target.info.run_id, run.version, is_whole=True)

    def _create(self, name: str, started: float, tags: dict[str, str]) -> Run:
        return self.client.create_run(self.experiment, _ms(started), {SEARCH: self.search.id, **tags}, name)

    def _log(self, run: Run, metrics: list[Metric], params: dict[str, Any], tags: dict[str, str] | None = None) -> None:
        """Log the metrics, parameters and tags that the run lacks."""
        id, has = run.info.run_id, run.data
        begun = {metric.key for metric in metrics} & has.metrics.keys()
        logged = {(key, each.step) for key in begun for each in self.client.get_metric_history(id, key)}
        self.client.log_batch(
            id,
            [metric for metric in metrics if (metric.key, metric.step) not in logged],
            [Param(name, str(value)[:MAX_TEXT]) for name, value in params.items() if name not in has.params],
            [RunTag(name, value[:MAX_TEXT]) for name, value in (tags or {}).items() if has.tags.get(name) != value],
        )

    def _find(self, condition: str, view: int = ViewType.ACTIVE_ONLY) -> Iterator[Run]:
        token = None
        while True:
            page = self.client.search_runs([self.experiment], condition, view, page_token=token)
            yield from page
            if not (token := page.token):
                return


def _with_login_in_environment(uri: str) -> str:
    """Move a server's user and password from its URI to MLflow's variables, so that no error can quote them."""
    if (parts := split_uri(uri)).scheme not in ("http", "https") or parts.username is None:
        return uri
    os.environ["MLFLOW_TRACKING_USERNAME"] = unquote(parts.username)
    if parts.password:
        os.environ["MLFLOW_TRACKING_PASSWORD"] = unquote(parts.password)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


def _ms(seconds: float) -> int:
    return round(1000 * seconds)
