"""Exporting the winners for the trackers."""

import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import mkdtemp
from threading import Lock

from nasflow.errors import NasflowError
from nasflow.search.manifest import read_manifest
from nasflow.store import open_store


class Models:
    """Exports each model once, into a temporary folder. No stored code is run.

    This module does the work in a process of its own, since loading torch in a thread would hold up the feeds.
    """

    def __init__(self, search: str, say: Callable[[str], None]) -> None:
        self.search, self.say, self.lock = search, say, Lock()
        self.exported: dict[int, Path | None] = {}
        self.folders: list[Path] = []
        self.process: subprocess.Popen[bytes] | None = None

    def folder(self, id: int) -> Path | None:
        """Return the folder of a trial's export, or None if the trial cannot be exported."""
        with self.lock:
            if id not in self.exported:
                self.exported[id] = self._export(id)
            return self.exported[id]

    def discard(self) -> None:
        """Stop any export that is under way, and delete the folders."""
        if self.process:
            self.process.kill()
        for folder in self.folders:
            shutil.rmtree(folder, ignore_errors=True)

    def _export(self, id: int) -> Path | None:
        self.folders.append(folder := Path(mkdtemp(prefix="nasflow-")))
        command = [sys.executable, "-P", "-m", "nasflow.tracking.models", self.search, str(id), str(folder)]
        self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE)
        errors = self.process.communicate()[1].decode(errors="replace").splitlines()
        if not (code := self.process.returncode):
            return folder
        cause = errors[-1] if errors else f"the export ended with exit code {code}"
        self.say(f"warning: the trackers get no model for trial {id}: {cause}")
        return None


def _export(search: str, id: int, folder: Path) -> None:
    from nasflow.model.export.command_output import export_output

    if (manifest := read_manifest(store := open_store(search, is_known=True))).spec.space.is_command:
        export_output(store, manifest, folder, id)
        return
    from nasflow.model.export.write import export_model

    export_model(store, folder, id)


if __name__ == "__main__":
    try:
        _export(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
    except NasflowError as error:
        sys.exit(str(error))
