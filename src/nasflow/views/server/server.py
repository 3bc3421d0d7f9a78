"""Starting and stopping the server."""

import atexit
import os
import socket
from collections.abc import Sequence
from threading import Event, Thread
from typing import Any, Self

from flask import Flask
from waitress import wasyncore
from waitress.server import create_server

from nasflow.errors import InputError
from nasflow.search.manifest import MANIFEST
from nasflow.store import open_store
from nasflow.views.server import DEFAULT_HOST, DEFAULT_PORT
from nasflow.views.server.app import create_app
from nasflow.views.server.hosts import EVERY_ADDRESS, answered_hosts
from nasflow.views.server.watching import Watcher

THREADS = 8


class Server:
    """A running server, whose list of searches is at `url`. It stops at `close`, or when its `with` block ends."""

    def __init__(self, app: Flask, listener: socket.socket) -> None:
        host, port = listener.getsockname()[:2]
        host = "localhost" if host in EVERY_ADDRESS else f"[{host}]" if ":" in host else host
        self.url = f"http://{host}:{port}/"
        self._connections: dict[int, Any] = {}
        self._server: Any = create_server(
            app, self._connections, sockets=[listener], threads=THREADS, max_request_body_size=1024
        )
        self._closing = Event()
        self._thread = Thread(target=self._serve_until_closing, daemon=True)
        self._thread.start()
        atexit.register(self.close)  # Python aborts if it exits while a request's thread is inside pydantic.

    def __repr__(self) -> str:
        return f"Server({self.url!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def wait(self) -> None:
        """Block until the server is closed or the process is interrupted."""
        self._thread.join()

    def close(self) -> None:
        """Stop serving, and free the port."""
        atexit.unregister(self.close)
        if self._connections:
            self._server.task_dispatcher.shutdown()
            self._closing.set()
            self._server.pull_trigger()  # This wakes the server's thread by writing to a pipe, which must be open.
            self._thread.join()
            wasyncore.close_all(self._connections)

    def _serve_until_closing(self) -> None:
        while not self._closing.is_set():
            wasyncore.loop(map=self._connections, timeout=self._server.adj.asyncore_loop_timeout, count=1)


def serve(
    store: str | os.PathLike[str] = "runs",
    *,
    host: str = DEFAULT_HOST,
    port: int = DEFAULT_PORT,
    allow_hosts: Sequence[str] = (),
    wait_for_store: bool = False,
) -> Server:
    """Serve the searches of a store from a background thread, and return the server once it answers.

    Port 0 takes any free port. `allow_hosts` names the hosts, besides loopback and `host`, that a browser may ask for.
    With `wait_for_store`, an S3 server that does not answer yet is waited for, and not taken for a wrong setting.
    """
    hosts = answered_hosts(host, [allow_hosts] if isinstance(allow_hosts, str) else allow_hosts)
    opened = open_store(os.fspath(store), is_known=wait_for_store)
    # A long search takes seconds to read, so the searches are read now and the first page need not wait.
    if not (watcher := Watcher(opened)).listing() and opened.get(MANIFEST) is not None:
        raise InputError(f"{opened.location} is one search; give the store that holds it, such as runs for runs/demo")
    return Server(create_app(watcher, hosts), _listen(host, port))


def _listen(host: str, port: int) -> socket.socket:
    if not host.strip():  # An empty host, as from an unset variable, would mean every address.
        raise InputError("the host is empty; give an address to listen on, such as 127.0.0.1")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError, TypeError) as error:
        reason = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise InputError(f"cannot listen on {host} port {port}: {reason}; give another --host or --port") from None
