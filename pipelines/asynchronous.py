"""The pipeline for a search of any size: its children are Jobs, which the workflow does not record."""

from kfp import dsl

from components.drive import drive
from components.prepare import prepare
from pipelines.ending import conclude
from pipelines.tasks import configured, preparing, retried, uncached

TURNS = ["turn-1", "turn-2", "turn-3", "turn-4"]
RETRIES_PER_TURN = 5


@dsl.pipeline
def all_turns(search: str, claim: str, release: str, pod_template: str, image: str, secret: str) -> None:
    # KFP 2.17 does not retry an evicted pod, and earlier versions a deleted one, but a loop goes on after either.
    with dsl.ParallelFor(TURNS, parallelism=1):
        task = drive(search=search, claim=claim, release=release, pod_template=pod_template)
        retried(configured(task, image, secret, tracks=True), RETRIES_PER_TURN)


@dsl.pipeline
def search_as_jobs(search: str, claim: str, release: str, pod_template: str, image: str, secret: str) -> None:
    conclude(uncached(all_turns(**locals())), search, claim, image, secret)


@dsl.pipeline(name="nasflow-async", description="Search as Kubernetes Jobs, then the grid and a final training.")
def asynchronous_pipeline(
    spec: str,
    store: str,
    image: str,
    secret: str = "nasflow-s3",
    release: str = "nasflow",
    pod_template: str = "{}",
    gpus: str = "1",
) -> None:
    """
    Args:
        spec: A preset's name, a stored search's address, or YAML on one line: {name: a, data: {source: digits}}
        store: Where searches are kept, as s3://bucket/prefix.
        image: The controller's image. The children's is the chart's.
        secret: The Secret with AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL.
        release: The name of the chart's release in the run's namespace.
        pod_template: Changes to the children's pods, as YAML text.
        gpus: Give 0 if the chart's children have no GPU, so that the search gets the defaults for a CPU.
    """
    prepared = preparing(prepare(spec=spec, store=store, strategies="any", gpus=gpus), image, secret).outputs
    held = {"search": prepared["search"], "claim": prepared["claim"]}
    uncached(search_as_jobs(**held, release=release, pod_template=pod_template, image=image, secret=secret))
