"""The spec's `tracking`."""

import re
from typing import Any

from pydantic import Field, field_serializer, field_validator, model_validator

from nasflow.common.settings import Settings

# The match runs to the last @, because a password may hold a / or an @ that its owner did not escape.
USER_AND_PASSWORD = re.compile(r"(?<=://)(.*)@", re.DOTALL)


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
            return uri
        raise ValueError("give MLflow's tracking URI, such as http://localhost:5000")

    @field_validator("tensorboard", mode="before")
    @classmethod
    def _check_folder(cls, folder: Any) -> Any:
        is_text = isinstance(folder, str) and folder.strip() and "\0" not in folder
        if folder is None or (is_text and re.fullmatch(r"(s3|k8s)://[^/@][^@]*|(?!\w{2,}:(/|$)).+", folder)):
            return folder
        raise ValueError("give a folder or s3://BUCKET/PREFIX, with no keys in it")


def without_secrets(uri: str) -> str:
    """Return a URI without its user, its password and its query, where a database's URI may keep a password."""
    return USER_AND_PASSWORD.sub("", uri).partition("?")[0]
