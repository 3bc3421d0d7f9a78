"""The `nasflow` command. Each subcommand imports what it needs when it runs, so that the others start quickly."""

import atexit
import gc
import io
import logging
import sys

from nasflow.cli import bench, cluster_containers, containers, remote, results, searches, ui
from nasflow.cli.commands import app
from nasflow.common.wording import show, wrapped
from nasflow.errors import NasflowError

containers.app.add_typer(cluster_containers.app)
app.add_typer(results.app)
app.add_typer(searches.app)
app.add_typer(ui.app)
app.add_typer(remote.app)
app.add_typer(bench.app)
app.add_typer(containers.app, name="container", hidden=True)


class _Wrapping(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return wrapped(super().format(record), sys.stderr)


def main() -> None:
    """Run the command line, and turn a `NasflowError` into a message and an exit code."""
    # Collect garbage rarely, because importing torch or reading a long search makes a million long-lived objects.
    gc.set_threshold(200_000)
    atexit.register(_skip_last_collection)
    if isinstance(sys.stdout, io.TextIOWrapper) and (sys.stdout.errors == "strict" or sys.stdout.encoding != "utf-8"):
        sys.stdout.reconfigure(errors="backslashreplace")  # The terminal may be unable to encode a class label.
    if logging.lastResort:
        logging.lastResort.setFormatter(_Wrapping())
    try:
        app(prog_name="nasflow")
    except NasflowError as error:
        show(f"error: {error}", sys.stderr)
        sys.exit(error.exit_code)


def _skip_last_collection() -> None:
    """Skip the slow garbage collection at exit, unless Triton is loaded.

    Without that collection, Triton prints pages of warnings about leaked objects.
    """
    if "triton" not in sys.modules:
        gc.freeze()
