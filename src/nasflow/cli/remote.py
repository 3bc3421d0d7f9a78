"""The commands for a search on a cluster. Their libraries are slow to load, so each imports its own."""

import json
import shlex
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
import yaml

from nasflow.cli.following import show_status
from nasflow.cli.options import (
    ContextOption,
    JsonOption,
    KubeconfigOption,
    SearchArgument,
    SetOption,
    SpecArgument,
    WaitOption,
)
from nasflow.errors import InputError
from nasflow.search.start import search_store
from nasflow.specfile import load_spec
from nasflow.store import open_store

app = typer.Typer()

HostOption = Annotated[str | None, typer.Option(metavar="URL", help="The Kubeflow Pipelines API.")]
TokenOption = Annotated[str | None, typer.Option(envvar="KFP_TOKEN", metavar="@FILE", help="A bearer token for KFP.")]
CookieOption = Annotated[str | None, typer.Option(envvar="KFP_COOKIE", metavar="@FILE", help="A cookie for KFP.")]


class Engine(StrEnum):
    KUBERNETES = "kubernetes"
    KFP = "kfp"


@app.command()
def submit(
    spec: SpecArgument,
    host: HostOption = None,
    engine: Annotated[Engine | None, typer.Option(help="`kubernetes` needs no Kubeflow.")] = None,
    assignments: SetOption = None,
    store: Annotated[str | None, typer.Option(help="s3://bucket/prefix, in place of the chart's.")] = None,
    image: Annotated[str | None, typer.Option(help="For the children, in place of the chart's.")] = None,
    gpus: Annotated[int | None, typer.Option(min=0, help="For each child, in place of the chart's number.")] = None,
    pod_template: Annotated[Path | None, typer.Option(metavar="FILE", help="Changes to the children's pods.")] = None,
    service_account: Annotated[str | None, typer.Option(help="For the controller, or KFP's run.")] = None,
    namespace: Annotated[str | None, typer.Option("--namespace", "-n", help="Of the chart and of KFP's run.")] = None,
    release: Annotated[str | None, typer.Option(help="The chart's release, if there are several.")] = None,
    experiment: Annotated[str, typer.Option(help="KFP's experiment.")] = "nasflow",
    token: TokenOption = None,
    cookie: CookieOption = None,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    wait: WaitOption = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print what would be created, and stop.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Run or resume a search on a cluster."""
    from nasflow.cluster.release import find_release, release_at
    from nasflow.engines.jobs.templates import changes_from_flags, read_pod_template
    from nasflow.engines.remote.kfp import Kfp
    from nasflow.engines.remote.preview import preview
    from nasflow.engines.remote.submit import KfpRun, submit_job, submit_run
    from nasflow.engines.remote.target import Target

    if bool(host) == (engine == Engine.KUBERNETES):
        raise InputError("give either --host URL, for Kubeflow Pipelines, or --engine kubernetes")
    if store is not None and not store.startswith(("s3://", "k8s://")):
        raise InputError(f"pods cannot reach --store {store!r}; give s3://bucket/prefix, or leave it to the chart")
    loaded = load_spec(spec, assignments or [])
    template = read_pod_template(pod_template) if pod_template else {}
    kfp = Kfp(host, token, cookie) if host else None
    chart = None
    if store and store.startswith("k8s://"):
        chart, _ = release_at(store)
    elif not (kfp and store and image) or release or kubeconfig or context:
        try:
            chart = find_release(namespace, release)
        except InputError as error:
            raise InputError(f"{error}. With no chart, give --store and --image" if kfp else str(error)) from None
    target = Target(
        store=search_store(store or (chart.location if chart else ""), loaded.name),
        release=chart,
        worker_changes=changes_from_flags(template, image, gpus, chart),
        controller_changes={"spec": {"serviceAccountName": service_account}} if service_account else {},
        say=lambda line: print(line, file=sys.stderr, flush=True),
    )
    run = KfpRun(kfp, namespace, experiment, service_account) if kfp else None
    if dry_run:
        planned = preview(loaded, target, run)
        print(json.dumps(planned, indent=2) if as_json else yaml.safe_dump(planned, sort_keys=False).rstrip())
        return
    submission = submit_run(loaded, target, run) if run else submit_job(loaded, target)
    places: dict[str, Any] = {"search": target.store.location, "page": None, "job": None}
    if submission and kfp and submission.run:
        places["page"] = kfp.page(submission.run)
    elif submission:
        places["job"] = target.jobs.controller_name(submission.claim)
    if submission:
        flags = _flag("--kubeconfig", kubeconfig) + _flag("--context", context)
        directions = _directions(places, submission.namespace, flags, host)
        print(directions, file=sys.stderr if as_json else sys.stdout, flush=True)
    if wait or not submission:
        show_status(target.store, wait=True, as_json=as_json, kfp=kfp, also=places)
    elif as_json:
        print(json.dumps(places, indent=2))


@app.command()
def cancel(
    search: SearchArgument,
    host: HostOption = None,
    token: TokenOption = None,
    cookie: CookieOption = None,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
) -> None:
    """Stop a search and free its workers. It stays resumable."""
    from nasflow.engines.remote.cancel import cancel_search
    from nasflow.engines.remote.kfp import Kfp

    store = open_store(search)
    if cancel_search(store, Kfp(host, token, cookie) if host else None):
        print(f"Cancelled {store.location}. The command that started it resumes it.")
    else:
        print(f"{store.location} had already ended.")


def _directions(places: dict[str, Any], namespace: str | None, flags: str, host: str | None) -> str:
    search = shlex.quote(places["search"])
    log = places["page"] or f"kubectl{flags} --namespace {namespace} logs --follow job/{places['job']}"
    return (
        f"Submitted {places['search']}\n"
        f"  status  nasflow status {search}{flags}\n"
        f"  watch   {log}\n"
        f"  cancel  nasflow cancel {search}{flags}{_flag('--host', host)}"
    )


def _flag(name: str, value: str | None) -> str:
    return f" {name} {shlex.quote(value)}" if value else ""
