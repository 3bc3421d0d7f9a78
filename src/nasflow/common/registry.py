"""Finding the implementations of an interface by name."""

from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any

from pydantic import BaseModel, ValidationInfo

from nasflow.common.settings import not_a_mapping, unknown


class Registry:
    """A map from names to classes, each written as `module:Class` and imported when it is first used.

    An installed package adds a name with an entry point in the registry's group, so worker processes find it too.
    """

    def __init__(self, group: str, **built_in: str) -> None:
        self.group, self.built_in = group, built_in

    def __getitem__(self, name: str) -> Any:
        known = self.built_in
        if name not in known:
            known = known | {entry.name: entry.value for entry in entry_points(group=self.group)}
        if name not in known:
            raise ValueError(unknown("kind", name[:60], list(known)))
        return resolve_name(known[name])

    def parse(self, given: Any, info: ValidationInfo) -> Any:
        """Validate a part of a spec with the class that its `kind` names."""
        if isinstance(given, BaseModel):
            return given
        if not isinstance(given, dict):
            raise ValueError(not_a_mapping(given))
        if not isinstance(given.get("kind"), str):
            raise ValueError(f"it needs a `kind`, such as {next(iter(self.built_in))}")
        return self[given["kind"]].model_validate(given, context=info.context)
