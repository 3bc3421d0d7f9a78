from kfp import dsl

from components import IMAGE


@dsl.container_component
def confirm(search: str, claim: str) -> dsl.ContainerSpec:
    """Fail the run if the search failed or has work left."""
    return dsl.ContainerSpec(IMAGE, ["nasflow", "container", "finish", "--"], [search, claim])
