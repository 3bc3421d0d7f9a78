from kfp import dsl

from components import IMAGE


@dsl.container_component
def controller(search: str, claim: str, tickets: dsl.OutputPath(list[str])) -> dsl.ContainerSpec:
    """Read the last round's results, update the strategies, and issue a ticket for each next trial."""
    return dsl.ContainerSpec(IMAGE, ["nasflow", "container", "controller", "--"], [search, claim, tickets])
