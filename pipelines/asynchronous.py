"""The pipeline for a search of any size: its children are Jobs, which the workflow does not record."""

from kfp import dsl

from components.drive import drive
from components.finish import finish
from components.prepare import prepare
from pipelines.tasks import configured, retried

CONTROLLER_RETRIES = 20


@dsl.pipeline(name="nasflow-async", description="Search as Kubernetes Jobs, then the grid and a final training.")
def asynchronous_pipeline(
    spec: str, store: str, image: str, secret: str = "nasflow-s3", release: str = "nasflow", pod_template: str = "{}"
) -> None:
    """
    Args:
        spec: The spec as YAML text, a preset's name, or the address of a stored search.
        store: Where searches are kept, as s3://bucket/prefix.
        image: The controller's image. The children's is the chart's.
        secret: The Secret with AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL.
        release: The name of the chart's release in the run's namespace.
        pod_template: Changes to the children's pods, as YAML text.
    """
    prepared = configured(prepare(spec=spec, store=store, strategies="any"), image, secret).outputs
    held = {"search": prepared["search"], "claim": prepared["claim"]}
    controller = configured(drive(**held, release=release, pod_template=pod_template), image, secret)
    configured(finish(**held), image, secret).after(retried(controller, CONTROLLER_RETRIES))
