"""A preview of what a submission would create, for `submit --dry-run`."""

from dataclasses import replace
from typing import Any

from nasflow.records.outputs import PlannedRun, Preview
from nasflow.search.journal.ledger import Ledger
from nasflow.search.journal.tickets import Bundle, Ticket
from nasflow.search.manifest import Plan
from nasflow.search.setup.resolving import resolve_spec
from nasflow.searches.parameters import pipeline_and_parameters
from nasflow.searches.submit import KfpRun
from nasflow.searches.target import Target
from nasflow.spec.model import Spec

CLAIM = "000001-00000000"  # This placeholder stands for the random journal epoch that a real submission would claim.
HIDDEN = "(hidden)"


def preview(spec: Spec, target: Target, run: KfpRun | None) -> Preview:
    """Describe the run and the Jobs of a new search, without contacting the store, the data source or KFP."""
    # The data is not read, so a space that depends on the data stays unchosen.
    spec, genotype = resolve_spec(spec, genotype=None, task=None)
    if not run:
        target.jobs.dry_run(target.worker_changes, target.controller_changes)
    # Hide secrets before building the Jobs, because the workers' pod template is also embedded as JSON text.
    target = replace(target, worker_changes=_without_secrets(target.worker_changes))
    jobs, pipeline = [target.preparation_job(spec)], None
    request: PlannedRun | None = None
    if run:
        pipeline, parameters = pipeline_and_parameters(Plan(spec=spec, genotype=genotype), Ledger(), CLAIM, target)
        request = {
            "host": run.kfp.host,
            "name": spec.name,
            "pipeline": f"nasflow-{pipeline}",
            "experiment": run.experiment,
            "namespace": run.namespace,
            "service_account": run.account,
            "parameters": parameters,
        }
    else:
        jobs.append(target.controller_job(CLAIM))
    if target.release and pipeline in (None, "async"):
        jobs.append(target.jobs.child(Bundle([Ticket(0, f"{CLAIM}-00000001")]), target.worker_changes))
    for job in filter(None, jobs):
        job["metadata"]["namespace"] = target.jobs.cluster.namespace
    return {"search": target.store.location, "run": request, "jobs": _without_secrets(list(filter(None, jobs)))}


def _without_secrets(value: Any) -> Any:
    """Hide each literal `value` in an `env` list, since a pod template may hold a secret there."""
    if isinstance(value, list):
        return [_without_secrets(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {key: _hidden_values(inner) if key == "env" else _without_secrets(inner) for key, inner in value.items()}


def _hidden_values(variables: Any) -> Any:
    if not isinstance(variables, list):
        return variables and HIDDEN
    return [
        variable | ({"value": HIDDEN} if variable.get("value") else {}) if isinstance(variable, dict) else HIDDEN
        for variable in variables
    ]
