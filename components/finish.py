from kfp import dsl

from components import IMAGE


@dsl.container_component
def finish(search: str, claim: str) -> dsl.ContainerSpec:
    """Print the winner, or fail if the search failed or has work left."""
    return dsl.ContainerSpec(IMAGE, ["nasflow", "container", "finish", "--"], [search, claim])
