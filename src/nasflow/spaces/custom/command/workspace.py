"""The files of one trial of a command, and saving them as a checkpoint."""

import json
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from nasflow.common.zips import Link, unzip, zipped
from nasflow.errors import DamagedError
from nasflow.spaces.custom.command.metrics import RESUMED, TrialError

MAX_OUTPUT_BYTES = 2 * 10**9  # The output passes through memory on its way to the store.
SAVE_TRIES = 3  # The output is stored at this try even if it is still changing.
METRICS, OUTPUT, PROGRESS = "metrics.jsonl", "output", "progress.json"


class Workspace:
    """A folder that holds a trial's metrics file and its output folder."""

    def __init__(self, folder: Path, identity: int) -> None:
        """Make the folder. `identity` tells this trial's checkpoints from those of another run's trial."""
        self.folder, self.identity = folder, identity
        self.metrics, self.output = folder / METRICS, folder / OUTPUT
        self.failed_saves = 0
        self.logs: set[str] = set()  # These files never stop changing, so a checkpoint does not wait for them.
        self.clear()

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.output.mkdir(parents=True, exist_ok=True)
        self.metrics.write_bytes(b"")

    def restore(self, checkpoints: Iterable[bytes]) -> float | None:
        """Unpack the first usable checkpoint and return the seconds spent until then, or None if there is none."""
        for content in checkpoints:
            with suppress(DamagedError, FileNotFoundError, ValueError, KeyError):
                unzip(content, self.folder, "the checkpoint")
                if (progress := json.loads((self.folder / PROGRESS).read_bytes()))["identity"] == self.identity:
                    self.mark_resumption()
                    return float(progress["seconds"])
            self.clear()
        return None

    def mark_resumption(self) -> None:
        """Cut the metrics file after its last whole line, and note there that the command starts again."""
        with suppress(OSError):
            lines = self.metrics.read_bytes()
            self.metrics.write_bytes(lines[: lines.rfind(b"\n") + 1] + RESUMED)

    def checkpoint(self, seconds: float) -> bytes | None:
        """Return the files as an archive, or None if the command changed its output while it was being read."""
        with suppress(OSError):
            before, lines = self.output_state(), self.metrics.read_bytes()
            files: dict[str, Path | Link | bytes] = {
                f"{OUTPUT}/{name}": path for name, path in self.output_files().items()
            }
            progress = json.dumps({"identity": self.identity, "seconds": seconds}).encode()
            archive = zipped(files | {METRICS: lines[: lines.rfind(b"\n") + 1], PROGRESS: progress})
            changed = {name for name, _ in before.items() ^ self.output_state().items()} - self.logs
            self.failed_saves = (self.failed_saves + 1) % SAVE_TRIES if changed else 0
            if not self.failed_saves:
                self.logs |= changed
                return archive
        return None

    def output_files(self) -> dict[str, Path | Link]:
        """Return the output's files by name, and raise TrialError if they cannot be stored."""
        state = self.output_state()
        if sum(size for size, _ in state.values()) > MAX_OUTPUT_BYTES:
            raise TrialError(
                f"NASFLOW_OUTPUT is over the limit of {MAX_OUTPUT_BYTES // 10**9} GB; keep fewer files there"
            )
        if wrong := [name for name in state if not name.isprintable()]:
            raise TrialError(f"NASFLOW_OUTPUT has a file whose name cannot be stored: {wrong[0]!a}")
        return {name: self._inner_link(self.output / name) or self.output / name for name in state}

    def output_state(self) -> dict[str, tuple[int, int]]:
        """Return the size and the time of change of each file in the output, and of each link within it."""
        state = {}
        for parent, folders, names in os.walk(self.output):
            for path in (Path(parent, name) for name in (*names, *folders)):
                with suppress(OSError):
                    if (is_link := self._inner_link(path)) or path.is_file():
                        status = path.stat(follow_symlinks=not is_link)
                        state[path.relative_to(self.output).as_posix()] = status.st_size, status.st_mtime_ns
        return dict(sorted(state.items()))

    def _inner_link(self, path: Path) -> Link | None:
        """Return a link that leads to another part of the output. Any other link to a file is stored as that file."""
        if path.is_symlink() and (target := Path(os.path.realpath(path))).is_relative_to(self.output.resolve()):
            return Link(os.path.relpath(target, path.parent.resolve()))
        return None
