from kfp import dsl

from components import IMAGE


@dsl.container_component
def prepare(
    spec: str,
    store: str,
    strategies: str,
    search: dsl.OutputPath(str),
    claim: dsl.OutputPath(str),
    rounds: dsl.OutputPath(list[str]),
    gpus: str = "1",
) -> dsl.ContainerSpec:
    """Check the spec, prepare the data, claim the search, and list the rounds that it may need."""
    arguments = ["--gpus", gpus, "--", spec, store, strategies, search, claim, rounds]
    return dsl.ContainerSpec(IMAGE, ["nasflow", "container", "prepare"], arguments)
