"""Errors whose message is all that the user needs: the command line prints it with no traceback."""

import re

CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Escape the characters that a terminal would obey or could not show, except for line ends."""
    return CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


class NasflowError(Exception):
    """The base class of errors that are reported to the user as a message and an exit code."""

    exit_code = 1

    def __str__(self) -> str:
        return printable(super().__str__())  # A message may quote a file's name or contents.


class InputError(NasflowError):
    """The spec, a path, a genotype or the store's settings are wrong."""

    exit_code = 2


class MissingExtraError(InputError):
    """An optional package is not installed. The message has the command that installs it."""


class RefusedError(InputError):
    """The Kubernetes API or the KFP API refused a request. `status` is the HTTP status code."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class StoreError(NasflowError):
    """The store failed or holds something unreadable."""


class DamagedError(StoreError):
    """An object is cut short, or is not what its key says."""


class UpgradeError(InputError):
    """A stored search or an export uses something that this version of nasflow lacks."""
