"""The last tasks of every pipeline, which publish and judge its search."""

from kfp import dsl

from components.confirm import confirm
from components.finish import finish
from pipelines.tasks import configured


def conclude(loop: dsl.PipelineTask, search: str, claim: str, image: str, secret: str) -> None:
    """Publish the artifacts after `loop`, even if it lost pods, and fail the run unless the search has finished.

    KFP makes `finish` an exit hook of every task that it depends on, so `search` and `claim` must be parameters of
    the enclosing pipeline. Argo ignores a hook's failure, so `confirm` gives the verdict.
    The loop itself must not become a hook, because terminating a run does not stop a hook's pods.
    """
    configured(finish(search=search, claim=claim), image, secret, tracks=True).after(loop).ignore_upstream_failure()
    configured(confirm(search=search, claim=claim), image, secret).after(loop)
