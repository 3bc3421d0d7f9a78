from kfp import dsl

from components import IMAGE


@dsl.container_component
def train(search: str, ticket: str) -> dsl.ContainerSpec:
    """Train one trial and write its result to the store."""
    return dsl.ContainerSpec(IMAGE, ["nasflow", "container", "train", "--"], [search, ticket])
