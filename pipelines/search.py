"""The named pipelines. They share one body and differ only in their strategies."""

from typing import Any

from kfp import dsl

from components.prepare import prepare
from pipelines.rounds import search_in_rounds
from pipelines.tasks import pod_parameters, preparing, uncached

STRATEGIES = {"rl": "rl", "ga": "ga", "random": "random", "surrogate": "surrogate", "all": "rl,ga,random"}


def search_pipeline(name: str) -> Any:
    strategies = STRATEGIES[name]

    @dsl.pipeline(name=f"nasflow-{name}", description=f"Search with {strategies}, then the grid and a final training.")
    def pipeline(
        spec: str,
        store: str,
        image: str,
        secret: str = "nasflow-s3",
        gpus: str = "1",
        gpu_resource: str = "nvidia.com/gpu",
        cpu: str = "2",
        memory: str = "8Gi",
        node_selector: dict = {},  # noqa: B006
        tolerations: list = [],  # noqa: B006
    ) -> None:
        """
        Args:
            spec: A preset's name, a stored search's address, or YAML on one line: {name: a, data: {source: digits}}
            store: Where searches are kept, as s3://bucket/prefix.
            image: An image with the nasflow command on its PATH.
            secret: The Secret with AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL.
            gpus: GPUs for each child; 0 trains on the CPU.
            gpu_resource: The Kubernetes name of the GPU resource. If it is empty, children do not name one.
            cpu: Each child's CPU request and limit.
            memory: Each child's memory request and limit.
            node_selector: Labels of the nodes that children run on.
            tolerations: The children's tolerations.
        """
        pod = pod_parameters(locals())
        prepared = preparing(prepare(spec=spec, store=store, strategies=strategies, gpus=gpus), image, secret).outputs
        uncached(search_in_rounds(search=prepared["search"], claim=prepared["claim"], rounds=prepared["rounds"], **pod))

    return pipeline
