"""The JavaScript of the pages, and the content security policy that lets only this JavaScript run."""

import os
from base64 import b64encode
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from nasflow.common.files import write_whole


@cache
def report_script() -> str:
    """Return the report's script, which begins with Vega's libraries."""
    own = [(files("nasflow.views.html") / "templates" / name).read_text("utf-8") for name in ("plots.js", "trials.js")]
    # The block keeps the libraries' top-level names out of the other scripts' scope.
    return "\n".join(["{", vega_bundle(), "}", *own])


def vega_bundle() -> str:
    """Return Vega, Vega-Lite and Vega-Embed as one script. Bundling takes seconds, so the cache folder keeps a copy."""
    with suppress(OSError, RuntimeError, ValueError):
        if script := _cached_file().read_text("utf-8"):
            return script
    import vl_convert

    script = vl_convert.javascript_bundle()  # type: ignore[call-arg]
    with suppress(OSError, RuntimeError):  # The user may have no home folder, or none that can be written to.
        _cached_file().parent.mkdir(parents=True, exist_ok=True)
        write_whole(_cached_file(), script.encode())
    return script


def _cached_file() -> Path:
    folder = Path(os.environ.get("NASFLOW_CACHE") or "~/.cache/nasflow").expanduser()
    return folder / f"vl-convert-{version('vl-convert-python')}.js"


def policy(script_source: str) -> str:
    """Return a policy under which a page loads nothing, and runs only scripts from this source."""
    return f"default-src 'none'; base-uri 'none'; style-src 'unsafe-inline'; img-src data:; script-src {script_source}"


def hash_source(script: str) -> str:
    """Return the name by which a policy allows one inline script."""
    return f"'sha256-{b64encode(sha256(script.encode()).digest()).decode()}'"
