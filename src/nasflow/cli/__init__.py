"""The `nasflow` command."""

import atexit
import gc
import io
import sys

from nasflow.cli import bench, cluster_containers, containers, remote, results
from nasflow.cli.commands import app
from nasflow.errors import NasflowError

containers.app.add_typer(cluster_containers.app)
app.add_typer(results.app)
app.add_typer(remote.app)
app.add_typer(bench.app)
app.add_typer(containers.app, name="container", hidden=True)


def main() -> None:
    """Run the command line, and turn a `NasflowError` into a message and an exit code."""
    # Collect garbage rarely, because importing torch or reading a long search makes a million long-lived objects.
    gc.set_threshold(200_000)
    atexit.register(_skip_last_collection)
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # The terminal may be unable to encode a class label.
    try:
        app(prog_name="nasflow")
    except NasflowError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)


def _skip_last_collection() -> None:
    """Skip the slow garbage collection at exit, unless Triton is loaded.

    Without that collection, Triton prints pages of warnings about leaked objects.
    """
    if "triton" not in sys.modules:
        gc.freeze()
