"""Masking the secrets of a command's environment in what the command prints."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from urllib.parse import unquote

from nasflow.spec.tracking import uri_secrets
from nasflow.store.s3_settings import SHORTEST_SECRET

SECRET_NAME = re.compile(r"SECRET|PASSW(OR)?D|(KEY|KEY_ID|TOKEN|COOKIE|_PASS)$", re.IGNORECASE)
MASK = b"***"


def masked_stream(chunks: Iterable[bytes], variables: Mapping[str, str]) -> Iterator[bytes]:
    """Yield the chunks with each secret replaced, even a secret that is split between two chunks."""
    secrets, pending = _secrets(variables), b""
    pattern = re.compile(b"|".join(map(re.escape, secrets)) or b"(?!)")
    for chunk in chunks:
        pending += chunk
        # An end that may be the start of a secret waits for the next chunk.
        cut = min((_unfinished(pending, secret) for secret in secrets), default=len(pending))
        cut = next((found.start() for found in pattern.finditer(pending) if found.start() < cut < found.end()), cut)
        yield pattern.sub(MASK, pending[:cut])
        pending = pending[cut:]
    yield pattern.sub(MASK, pending)


def masked(text: str) -> str:
    """Return the text without the secrets of this process's environment, which a command inherits."""
    return b"".join(masked_stream([text.encode(errors="replace")], os.environ)).decode(errors="replace")


def _secrets(variables: Mapping[str, str]) -> list[bytes]:
    """Return each secret in the forms in which a script may print it, the longest first."""
    values = [line.strip() for name in variables if SECRET_NAME.search(name) for line in variables[name].splitlines()]
    for value in variables.values():
        with suppress(ValueError):
            values += uri_secrets(value) if "://" in value else []
    forms = {form for each in values for form in (each, unquote(each), json.dumps(each)[1:-1], repr(each)[1:-1])}
    return sorted((os.fsencode(form) for form in forms if len(form) >= SHORTEST_SECRET), key=len, reverse=True)


def _unfinished(text: bytes, secret: bytes) -> int:
    """Return the place from which the text's end is the beginning of the secret, or else the text's length."""
    starts = range(max(0, len(text) - len(secret) + 1), len(text))
    return next((at for at in starts if text[at] == secret[0] and secret.startswith(text[at:])), len(text))
