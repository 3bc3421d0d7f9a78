"""The hooks through which a training talks to the worker that runs it."""

from collections.abc import Iterable


class CheckpointHooks:
    """Hooks for checkpoints and liveness. By default they do nothing."""

    def earlier(self) -> Iterable[bytes]:
        """Yield the trial's stored checkpoints, the latest first. Any of them may be damaged."""
        return []

    def pulse(self) -> None:
        """Signal that the trial is making progress, so that it is not treated as hung."""

    def pause(self) -> None:
        """Signal that the trial may be silent until its next pulse, without being hung."""

    def is_due(self) -> bool:
        """Return whether a checkpoint should be saved after the current step."""
        return False

    def is_ending(self) -> bool:
        """Return whether the worker has been told to stop, in which case `keep` does not return."""
        return False

    def keep(self, checkpoint: bytes) -> None:
        """Store a checkpoint."""
