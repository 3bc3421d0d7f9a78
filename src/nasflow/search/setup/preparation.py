"""The interface through which a space gets ready for a search: its pretrained weights, or the user's code."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from nasflow.data.shapes import Dimensions, Shape
from nasflow.search.manifest import Plan
from nasflow.spec.model import Spec
from nasflow.store.base import Store

if TYPE_CHECKING:
    from nasflow.search.setup.origin.earlier import EarlierModel

Files = Mapping[str, Path | bytes]  # This maps store keys to the local files, or the contents, to put there.
Folders = Mapping[str, Mapping[str, Path]]  # This maps names in a spec to their files, by relative path.


class Prepared(NamedTuple):
    """A spec whose space is ready to build networks, with what the search must store and say."""

    spec: Spec
    files: Mapping[str, Path | bytes] = {}
    code: Mapping[str, str] = {}  # This maps each file of the user's code to its SHA-256.
    warnings: Sequence[str] = ()


class Preparation:
    """The steps that make a space ready. This base class serves every space that needs none.

    `on_gpu` says whether the workers have GPUs. It is None if the search runs on this machine.
    """

    def local_folders(self, spec: Spec, genotype: str | None, on_gpu: bool) -> Folders:
        """Gather the files that the other steps will look for with `stand_in`, if those steps run in a Job."""
        return {}

    def before_reading(self, spec: Spec, on_gpu: bool | None) -> Prepared:
        """Check and gather whatever does not depend on the data, so that a mistake is reported at once."""
        return Prepared(spec)

    def for_images(
        self, spec: Spec, genotype: str | None, image: Shape, on_gpu: bool | None, earlier: "EarlierModel | None"
    ) -> Prepared:
        """Settle what depends on the shape of a typical image, before the images are decoded."""
        return Prepared(spec)

    def check_networks(self, spec: Spec, genotype: str | None, data: Dimensions) -> None:
        """Raise an InputError unless the space can build the genotype or, given None, any network."""

    def resumed(self, stored: Plan, spec: Spec, on_gpu: bool | None) -> Prepared:
        """Return the user's spec as a stored search takes it, and the user's code as it is now."""
        return Prepared(spec)

    def missing_files(self, spec: Spec, store: Store) -> Files:
        """Fetch whatever the space stored and the store has lost."""
        return {}

    def import_code(self, plan: Plan, store: Store) -> None:
        """Import any stored code that builds the networks.

        Call this only for a search that the user has started, resumed or chosen to trust.
        """


def preparation_of(spec: Spec) -> Preparation:
    kind: type[Preparation] = resolve_name(spec.space.preparation) if spec.space.preparation else Preparation
    return kind()
