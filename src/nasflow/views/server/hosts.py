"""The host names that the server answers to."""

import re
from collections.abc import Iterable

from nasflow.errors import InputError

LOOPBACK = {"localhost", "127.0.0.1", "::1"}
EVERY_ADDRESS = {"0.0.0.0", "::"}
HOST = re.compile(r"(?:([a-z0-9_.-]+?)\.?|\[([0-9a-f:.]+)\])(?::[0-9]{1,5})?")


def host_name(header: str) -> str | None:
    """Return the name or the address in a Host header, or None if the header is malformed.

    The port is dropped, since a port-forward may change it.
    """
    return (match[1] or match[2]) if (match := HOST.fullmatch(header.lower())) else None


def answered_hosts(listening: str, allowed: Iterable[str]) -> set[str]:
    """Return the names of loopback, the address that the server listens on, and the names that the user allows."""
    hosts = LOOPBACK | {listening.lower()} - EVERY_ADDRESS
    for given in allowed:
        if not (name := host_name(given) or host_name(f"[{given}]")):
            raise InputError(f"cannot allow the host {given[:100]!r}; give one name, such as nasflow.example.com")
        hosts.add(name)
    return hosts
