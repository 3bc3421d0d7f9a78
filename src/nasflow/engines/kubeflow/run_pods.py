"""Inspecting a pipeline run's pods, because KFP's API does not say why a task waits or why it failed."""

from contextlib import suppress

from nasflow.cluster.api import Cluster, Object
from nasflow.engines.kubernetes import diagnosis
from nasflow.errors import RefusedError

TASK_CONTAINER = "main"
LOGS_READ = 5  # Errors are looked for in the logs of this many failed pods.
LOG_LINES = 50  # This many lines are read from the end of each log.


class RunPods:
    """The pods that Argo has made for one run, in the release's namespace."""

    def __init__(self, cluster: Cluster, run: str) -> None:
        self.cluster = cluster
        self.selector = f"pipeline/runid={run}"

    def exist(self) -> bool:
        return bool(self._find(limit=1))

    def are_active(self) -> bool:
        return bool(self._find(field_selector="status.phase!=Succeeded,status.phase!=Failed"))

    def obstacles(self) -> list[diagnosis.Obstacle]:
        return diagnosis.pod_obstacles(self.cluster, self.selector)

    def errors(self) -> list[str]:
        """Return the distinct errors that nasflow printed in the last few failed pods, earliest first."""
        failed = self._find(field_selector="status.phase=Failed")
        lines: list[str] = []
        for pod in sorted(failed, key=lambda pod: pod["metadata"]["creationTimestamp"])[-LOGS_READ:]:
            with suppress(RefusedError):  # The pod may be gone, or may never have started.
                lines += self.cluster.log(pod["metadata"]["name"], TASK_CONTAINER, LOG_LINES).splitlines()
        return list(dict.fromkeys(line.removeprefix("error: ") for line in lines if line.startswith("error: ")))

    def _find(self, **filters: str | int) -> list[Object]:
        return self.cluster.find("pod", label_selector=self.selector, **filters)
