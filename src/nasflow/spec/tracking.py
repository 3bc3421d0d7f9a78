"""The spec's `tracking`."""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import SplitResult, quote, unquote, urlsplit

from pydantic import Field, field_serializer, field_validator, model_validator

from nasflow.common.settings import Settings

HOST_AND_PORT = re.compile(r"([\w.-]+|\[[\w:.%]+\])(:\d*)?")


class Tracking(Settings):
    """The experiment trackers that a search's trials are sent to.

    The MLflow URI may hold a password. Only the attribute has it: no dump, `repr` or error message does.
    """

    mlflow: str | None = Field(None, repr=False)
    tensorboard: str | None = None

    @property
    def names(self) -> list[str]:
        """The trackers that are turned on. Each name is also that of an extra, and of the module that it installs."""
        return [name for name in type(self).model_fields if getattr(self, name)]

    @field_serializer("mlflow")
    def _leave_out_secrets(self, uri: str | None) -> str | None:
        return uri and without_secrets(uri)

    @model_validator(mode="before")
    @classmethod
    def _check_mapping(cls, given: Any) -> Any:
        if not isinstance(given, dict | Tracking):  # pydantic's own error would quote the value.
            raise ValueError("write it as {mlflow: URI, tensorboard: FOLDER}, with either key or both")
        return given

    @field_validator("mlflow", mode="before")
    @classmethod
    def _check_uri(cls, uri: Any) -> Any:
        if uri is None or (isinstance(uri, str) and re.fullmatch(r"[a-z][\w+.-]*://\S+|file:.+|[^:@]+", uri)):
            split_uri(uri or "")
            return uri
        raise ValueError("give MLflow's tracking URI, such as http://localhost:5000")

    @field_validator("tensorboard", mode="before")
    @classmethod
    def _check_folder(cls, folder: Any) -> Any:
        is_text = isinstance(folder, str) and folder.strip() and "\0" not in folder
        if folder is None or (is_text and re.fullmatch(r"(s3|k8s)://[^/@][^@]*|(?!\w{2,}:(/|$)).+", folder)):
            return folder
        raise ValueError("give a folder or s3://BUCKET/PREFIX, with no keys in it")


def split_uri(uri: str) -> SplitResult:
    """Parse a URI, and raise ValueError if it is unclear where its password ends. The error quotes nothing."""
    scheme, _, rest = uri.partition("://")
    login, at, address = rest.rpartition("@")
    with suppress(ValueError):
        if not at or rest.startswith("/"):
            return urlsplit(uri)
        has_host = HOST_AND_PORT.fullmatch(re.split("[/?#]", rest)[0].rpartition("@")[2])
        if not has_host and not re.search(r"\?.*=", login):
            # What stands in the host's place is no host, so the password has a /, ? or # that was not escaped.
            uri = f"{scheme}://{quote(login, safe=':%')}@{address}"
        parts = urlsplit(uri)
        names = [pair.partition("=")[0] for pair in parts.query.split("&")]
        if HOST_AND_PORT.fullmatch(_host(parts)) and "@" not in "".join([parts.path, *names, parts.fragment]):
            return parts
    raise ValueError("the URI's host is unclear; in a password or a path, write @ as %40, / as %2F, ? as %3F, # as %23")


def without_secrets(uri: str) -> str:
    """Return a URI without its user, its password, its query and its fragment. A folder loses only a query."""
    if "://" not in uri:
        return uri.partition("?")[0]
    parts = split_uri(uri)
    return f"{parts.scheme}://{_host(parts)}{parts.path}"


def uri_secrets(uri: str) -> list[str]:
    """Return the parts of a URI that may be secret, both escaped and plain, the longest first."""
    parts = split_uri(uri)
    values = [pair.partition("=")[2] for pair in parts.query.split("&")]
    found = filter(None, [parts.password or parts.username, parts.query, *values, parts.fragment])
    return sorted({form for each in found for form in (each, unquote(each))}, key=len, reverse=True)


def _host(parts: SplitResult) -> str:
    return parts.netloc.rpartition("@")[2]
