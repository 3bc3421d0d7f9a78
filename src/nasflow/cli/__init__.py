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
    # Importing torch or reading a long search makes a million objects that stay, which the collector would walk often.
    gc.set_threshold(200_000)
    # Triton, which torch's exporter loads, prints pages about leaks if its objects are not collected at the end.
    atexit.register(lambda: "triton" in sys.modules or gc.freeze())
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # a class's name may be beyond the terminal's encoding
    try:
        app(prog_name="nasflow")
    except NasflowError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
