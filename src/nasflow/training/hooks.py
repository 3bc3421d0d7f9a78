"""How a training reaches the worker that runs it."""

from collections.abc import Iterable


class CheckpointHooks:
    """Hooks for checkpoints and liveness. By default they do nothing."""

    def earlier(self) -> Iterable[bytes]:
        """Yield the trial's stored checkpoints, the latest first. Any of them may be damaged."""
        return []

    def pulse(self) -> None:
        """Show that the trial is making progress, so that it is not taken for hung."""

    def is_due(self) -> bool:
        """Say whether a checkpoint should be saved now."""
        return False

    def keep(self, checkpoint: bytes) -> None:
        """Store a checkpoint."""
