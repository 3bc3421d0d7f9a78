"""The `nasflow` command."""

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
    try:
        app(prog_name="nasflow")
    except NasflowError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
