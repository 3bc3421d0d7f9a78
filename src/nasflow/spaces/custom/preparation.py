"""Preparing a search of the user's own network or command."""

from collections.abc import Collection

from nasflow.data.shapes import Dimensions
from nasflow.search.manifest import Plan
from nasflow.search.setup.preparation import Folders, Preparation, Prepared
from nasflow.spaces.custom import checks, code
from nasflow.spaces.custom.space import CustomSpace
from nasflow.spec.model import Spec
from nasflow.store.base import Store


class CustomPreparation(Preparation):
    """Checks the user's code, and takes the copy of it that the workers run."""

    def local_folders(self, spec: Spec, genotype: str | None, on_gpu: bool) -> Folders:
        assert isinstance(spec.space, CustomSpace)
        copy = code.read_code(spec.space)
        return {spec.space.folder or ".": {name: copy.folder / name for name in code.shipped(copy.digests)}}

    def before_reading(self, spec: Spec, on_gpu: bool | None) -> Prepared:
        prepared, copy = _with_code(spec, on_gpu)
        if isinstance(space := prepared.spec.space, CustomSpace) and space.model:
            code.import_own_model(space, copy)
        return prepared

    def check_networks(self, spec: Spec, genotype: str | None, data: Dimensions) -> None:
        if isinstance(spec.space, CustomSpace) and spec.space.model:
            checks.check_model(spec.space, genotype, data)

    def resumed(self, stored: Plan, spec: Spec, on_gpu: bool | None) -> Prepared:
        return _with_code(spec, on_gpu, stored.code)[0]

    def import_code(self, plan: Plan, store: Store) -> None:
        code.import_model(plan, store)


def _with_code(spec: Spec, on_gpu: bool | None, earlier: Collection[str] | None = None) -> tuple[Prepared, code.Code]:
    """Read the user's code, and return it with a spec that names the code's folder in full."""
    space = spec.space
    assert isinstance(space, CustomSpace)
    if space.command:
        checks.check_command_keys(spec)
    copy = code.read_code(space, earlier)
    if space.command:
        checks.check_command_files(space, copy, runs_here=on_gpu is None)
    spec = spec.model_copy(update={"space": space.model_copy(update={"folder": str(copy.folder)})})
    return Prepared(spec, {code.KEY: copy.archive}, copy.digests), copy
