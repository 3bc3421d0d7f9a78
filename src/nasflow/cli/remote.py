"""The commands for a search that runs elsewhere: submit, cancel and agent."""

import json
import shlex
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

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

if TYPE_CHECKING:
    from nasflow.records.outputs import Submitted

app = typer.Typer()

HostOption = Annotated[str | None, typer.Option(metavar="URL", help="The Kubeflow Pipelines API.")]
TokenOption = Annotated[
    str | None, typer.Option(metavar="@FILE", help="A bearer token for KFP, in place of KFP_TOKEN.")
]
CookieOption = Annotated[str | None, typer.Option(metavar="@FILE", help="A cookie for KFP, in place of KFP_COOKIE.")]


class Engine(StrEnum):
    """The choices for `submit --engine`."""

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
    import yaml

    from nasflow.engines.kubeflow.client import kfp_at
    from nasflow.searches.preview import preview
    from nasflow.searches.submit import KfpRun, submit_search
    from nasflow.searches.target import find_target
    from nasflow.spec.loading import load_spec

    if bool(host) == (engine == Engine.KUBERNETES):
        raise InputError("give either --host URL, for Kubeflow Pipelines, or --engine kubernetes")
    loaded, kfp = load_spec(spec, assignments or []), kfp_at(host, token, cookie)
    target = find_target(
        loaded,
        needs_chart=bool(not kfp or kubeconfig or context),
        store=store,
        image=image,
        gpus=gpus,
        pod_template=pod_template,
        service_account=service_account,
        namespace=namespace,
        release=release,
    )
    run = KfpRun(kfp, namespace, experiment, service_account) if kfp else None
    if dry_run:
        planned = preview(loaded, target, run)
        print(json.dumps(planned, indent=2) if as_json else yaml.safe_dump(planned, sort_keys=False).rstrip())
        return
    submitted = submit_search(loaded, target, run)
    if has_started := bool(submitted["page"] or submitted["job"]):
        flags = _flag("--kubeconfig", kubeconfig) + _flag("--context", context)
        directions = _directions(submitted, target.release.cluster.namespace if target.release else None, flags, host)
        print(directions, file=sys.stderr if as_json else sys.stdout, flush=True)
    if wait or not has_started:
        show_status(target.store, wait=True, as_json=as_json, kfp=kfp, also=submitted)
    elif as_json:
        print(json.dumps(submitted, indent=2))


@app.command()
def cancel(
    search: SearchArgument,
    host: HostOption = None,
    token: TokenOption = None,
    cookie: CookieOption = None,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
) -> None:
    """Stop a search and free its workers. The search can be resumed."""
    from nasflow.engines.kubeflow.client import kfp_at
    from nasflow.searches.cancel import cancel_search
    from nasflow.store import open_store

    store = open_store(search)
    if cancel_search(store, kfp_at(host, token, cookie)):
        print(f"Cancelled {store.location}. The command that started it resumes it.")
    else:
        print(f"{store.location} had already ended.")


@app.command()
def agent(
    search: SearchArgument,
    job: Annotated[bool, typer.Option("--job", help="Run as a Job on the search's cluster, not here.")] = False,
    node_selector: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Labels of the Job's node. It implies --job.")
    ] = None,
    pod_template: Annotated[Path | None, typer.Option(metavar="FILE", help="Changes to the Job's pod.")] = None,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
) -> None:
    """Time a search's networks on this device, for a spec with `latency.agent`."""
    from nasflow.api import run_agent

    if wrong := [label for label in node_selector or [] if "=" not in label]:
        raise InputError(f"--node-selector takes KEY=VALUE, not {wrong[0]!r}")
    labels = dict(label.split("=", 1) for label in node_selector or [])
    run_agent(search, job=job, node_selector=labels, pod_template=pod_template)
    if job or labels or pod_template:
        print("Started the agent's Job. It ends when the search finishes or is cancelled.")


def _directions(submitted: "Submitted", namespace: str | None, flags: str, host: str | None) -> str:
    """Return the text that tells the user how to check, watch and cancel a submitted search."""
    search = shlex.quote(submitted["search"])
    log = submitted["page"] or f"kubectl{flags} --namespace {namespace} logs --follow job/{submitted['job']}"
    return (
        f"Submitted {submitted['search']}\n"
        f"  status  nasflow status {search}{flags}\n"
        f"  watch   {log}\n"
        f"  cancel  nasflow cancel {search}{flags}{_flag('--host', host)}"
    )


def _flag(name: str, value: str | None) -> str:
    return f" {name} {shlex.quote(value)}" if value else ""
