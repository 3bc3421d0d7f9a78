"""The `ui` command."""

import signal
import sys
from contextlib import suppress
from typing import Annotated

import typer

from nasflow.cli.options import ContextOption, KubeconfigOption
from nasflow.errors import printable
from nasflow.views.server import DEFAULT_HOST, DEFAULT_PORT

app = typer.Typer()


@app.command()
def ui(
    store: Annotated[str, typer.Argument(metavar="[STORE]", help="A folder, s3:// or k8s:// address.")] = "runs",
    port: Annotated[int, typer.Option(metavar="N", help="The port to listen on; 0 takes a free one.")] = DEFAULT_PORT,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")] = DEFAULT_HOST,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Another name that browsers may use for this server.")
    ] = None,
    wait_for_store: Annotated[
        bool, typer.Option("--wait-for-store", help="Wait for an S3 server that is still starting.")
    ] = False,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
) -> None:
    """Watch the searches of a store in a browser."""
    from nasflow.views.server.hosts import LOOPBACK
    from nasflow.views.server.server import serve

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A container's first process has no default handler.
    with (
        suppress(KeyboardInterrupt),
        serve(store, host=host, port=port, allow_hosts=allow_host or [], wait_for_store=wait_for_store) as server,
    ):
        if host not in LOOPBACK:
            print("warning: there is no login, so whoever can reach this port can read every search", file=sys.stderr)
        print(f"serving {printable(store)} at {server.url} until Ctrl-C", flush=True)
        server.wait()
