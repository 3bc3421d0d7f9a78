from kfp import dsl

from components import IMAGE


@dsl.container_component
def drive(search: str, claim: str, release: str, pod_template: str) -> dsl.ContainerSpec:
    """Keep the children in flight as Kubernetes Jobs, through the grid and the final training."""
    return dsl.ContainerSpec(IMAGE, ["nasflow", "container", "drive", "--"], [search, claim, release, pod_template])
