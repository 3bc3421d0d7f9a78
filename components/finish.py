from kfp import dsl

from components import IMAGE


@dsl.container_component
def finish(
    search: str,
    claim: str,
    report: dsl.Output[dsl.HTML],
    metrics: dsl.Output[dsl.Metrics],
    model: dsl.Output[dsl.Model],
) -> dsl.ContainerSpec:
    """Publish the report, the metrics and the model, or fail if the search failed or has work left."""
    # The last names the file for the metrics' values. That file's own placeholder is one that KFP's launcher ignores.
    outputs = [report.path, metrics.path, model.path, dsl.PIPELINE_TASK_EXECUTOR_INPUT_PLACEHOLDER]
    return dsl.ContainerSpec(IMAGE, ["nasflow", "container", "finish", "--"], [search, claim, *outputs])
