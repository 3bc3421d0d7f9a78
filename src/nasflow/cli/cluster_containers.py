"""The hidden commands that the chart's pods run: preparation, the controller, the timing agent and the Helm hooks."""

import typer

app = typer.Typer()


@app.command()
def start(spec: str, search: str, gpus: str = "1") -> None:
    """Prepare the data and start the search, for `submit` when only the cluster can read the data."""
    from nasflow.search.journal.ledger import SUBMITTED, Owner
    from nasflow.search.setup.sent_inputs import received_inputs
    from nasflow.search.setup.start import start_search
    from nasflow.spec.loading import parse_spec
    from nasflow.store import open_store

    with received_inputs(store := open_store(search)):
        start_search(store, parse_spec(spec.encode()), None, Owner(engine=SUBMITTED), on_gpu=gpus != "0")


@app.command()
def drive(search: str, claim: str, release: str, pod_template: str) -> None:
    """Run the search as Jobs.

    Exits 0 however the search ends, because any other code makes Kubernetes restart the pod.
    """
    from nasflow.cluster.release import open_release
    from nasflow.engines.kubernetes.manifests import SearchJobs
    from nasflow.engines.kubernetes.run import claim_for_pod, delete_leftover_jobs, run_jobs, tracked_in_pod
    from nasflow.engines.kubernetes.templates import parse_pod_template
    from nasflow.search.journal.journal import Journal, SupersededError
    from nasflow.search.manifest import read_manifest
    from nasflow.search.status import search_status
    from nasflow.store import open_store, release_of
    from nasflow.views.terminal import status as views
    from nasflow.views.terminal.progress import progress_display

    store, changes = open_store(search, is_known=True), parse_pod_template(pod_template.encode())
    place = release_of(search) or (open_release(None, release), store.location)
    jobs, manifest = SearchJobs(*place), read_manifest(store)
    try:
        journal = claim_for_pod(store, claim)
        with tracked_in_pod(manifest, journal, jobs):
            with progress_display(manifest, journal) as display:
                run_jobs(manifest, journal, jobs, changes, display)
            print(views.status(search_status(manifest, journal)), flush=True)
    except SupersededError as error:
        print(error)
        journal = Journal(store)
    delete_leftover_jobs(jobs, journal, claim)


@app.command()
def agent(search: str, release: str) -> None:
    """Time the search's networks until it finishes, and then delete the agent's Job."""
    from nasflow.cluster.release import open_release
    from nasflow.engines.kubernetes.manifests import SearchJobs
    from nasflow.store import open_store
    from nasflow.worker.agent import serve_timings

    serve_timings(open_store(search, is_known=True))
    jobs = SearchJobs(open_release(None, release), search)
    for job in jobs.find("agent"):
        jobs.cluster.delete_job(job["metadata"]["name"])


@app.command()
def check(release: str) -> None:
    """Check that the store works and that Kubernetes accepts the Jobs, for `helm test`."""
    from nasflow.cluster.release import open_release
    from nasflow.engines.kubernetes.check import check_release

    check_release(installed := open_release(None, release))
    print(f"{installed.settings.store} works, and Jobs can be created")


@app.command()
def upload(host: str, namespace: str | None = None, token: str | None = None) -> None:
    """Upload the compiled pipelines to KFP, for the chart's hook."""
    from nasflow.engines.kubeflow.client import Kfp, compiled_pipelines

    kfp = Kfp(host, token)
    for name, path in compiled_pipelines().items():
        kfp.upload(f"nasflow-{name}", path, namespace)
        print(f"nasflow-{name} is at {kfp.host}")
