"""Helpers for text that people read."""

import shutil
import textwrap
from typing import IO


def counted(count: int, noun: str, plural: str = "") -> str:
    """Return a count with its noun, as in "1 trial" or "1,200 trials"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def wrapped(text: str, stream: IO[str]) -> str:
    """Break long lines between words if the stream is a terminal, which would otherwise break them anywhere."""
    if not stream.isatty():
        return text
    width = shutil.get_terminal_size().columns
    wrapper = textwrap.TextWrapper(width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
    return "\n".join(map(wrapper.fill, text.split("\n")))


def show(text: str, stream: IO[str]) -> None:
    print(wrapped(text, stream), file=stream, flush=True)
