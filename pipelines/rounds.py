"""The loops of a search, each level a pipeline of its own.

The nesting works around the SDK: kfp.local cannot loop over a named output, and run parameters reach a task's
resources and placement only when the task is not directly inside a loop.
"""

from kfp import dsl, kubernetes

from components.controller import controller
from components.train import train
from pipelines.ending import conclude
from pipelines.tasks import configured, pod_parameters, retried, uncached


@dsl.pipeline
def child(
    search: str,
    ticket: str,
    image: str,
    secret: str,
    gpus: str,
    gpu_resource: str,
    cpu: str,
    memory: str,
    node_selector: dict,
    tolerations: list,
) -> None:
    task = retried(configured(train(search=search, ticket=ticket), image, secret))
    task.set_accelerator_type(gpu_resource).set_accelerator_limit(gpus)
    # The trainer takes its thread count from the CPU limit.
    task.set_cpu_request(cpu).set_cpu_limit(cpu).set_memory_request(memory).set_memory_limit(memory)
    # A container's own /dev/shm has 64 MB, which a user's DataLoader overruns. This one counts against `memory`.
    kubernetes.empty_dir_mount(task, "shared-memory", "/dev/shm", medium="Memory")
    kubernetes.add_node_selector_json(task, node_selector)
    kubernetes.add_toleration_json(task, tolerations)


@dsl.pipeline
def children(
    search: str,
    tickets: list[str],
    image: str,
    secret: str,
    gpus: str,
    gpu_resource: str,
    cpu: str,
    memory: str,
    node_selector: dict,
    tolerations: list,
) -> None:
    pod = pod_parameters(locals())
    with dsl.ParallelFor(tickets) as ticket:
        uncached(child(search=search, ticket=ticket, **pod))


@dsl.pipeline
def one_round(
    search: str,
    claim: str,
    image: str,
    secret: str,
    gpus: str,
    gpu_resource: str,
    cpu: str,
    memory: str,
    node_selector: dict,
    tolerations: list,
) -> None:
    pod = pod_parameters(locals())
    step = retried(configured(controller(search=search, claim=claim), image, secret, tracks=True))
    uncached(children(search=search, tickets=step.outputs["tickets"], **pod))


@dsl.pipeline
def all_rounds(
    search: str,
    claim: str,
    rounds: list[str],
    image: str,
    secret: str,
    gpus: str,
    gpu_resource: str,
    cpu: str,
    memory: str,
    node_selector: dict,
    tolerations: list,
) -> None:
    pod = pod_parameters(locals())
    # KFP has no while loop, but with a parallelism of 1 it runs the iterations in order.
    with dsl.ParallelFor(rounds, parallelism=1):
        uncached(one_round(search=search, claim=claim, **pod))


@dsl.pipeline
def search_in_rounds(
    search: str,
    claim: str,
    rounds: list[str],
    image: str,
    secret: str,
    gpus: str,
    gpu_resource: str,
    cpu: str,
    memory: str,
    node_selector: dict,
    tolerations: list,
) -> None:
    pod = pod_parameters(locals())
    conclude(uncached(all_rounds(search=search, claim=claim, rounds=rounds, **pod)), search, claim, image, secret)
