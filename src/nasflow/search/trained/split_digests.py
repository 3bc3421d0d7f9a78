"""The digests of the images in a model's splits, which an export keeps so that it can recognise them under any name."""

from typing import get_args

from pydantic import BaseModel

from nasflow.data.images import Images, Split
from nasflow.data.prepared.split_files import missing_splits, read_split
from nasflow.data.shapes import Shape
from nasflow.records.storage import read_intact_record
from nasflow.search.manifest import Manifest
from nasflow.search.setup.data_changes import KEY as FILE_LIST
from nasflow.search.setup.data_changes import FileList
from nasflow.store.base import Store

SPLITS: tuple[Split, ...] = get_args(Split)


class SplitDigests(BaseModel):
    """The contents of an export's splits.json.

    A file's digest holds whichever version of Pillow decodes it. A digest of pixels also finds an image in an array,
    and a photo whose metadata was edited.
    """

    shape: Shape  # The pixels were digested in this shape, which is that of the search's stored splits.
    pixels: dict[Split, list[str]]
    files: dict[Split, list[str]] = {}  # This is empty if the data was arrays, or the search kept no list of files.
    inherited: list[str] = []  # A model that this one started from, or learned from, was trained on these files.

    @property
    def trained_files(self) -> set[str] | None:
        """The SHA-256 of each file that the model was trained on, or None if those are not known."""
        return {*self.files["train"], *self.inherited} if self.files else None


def split_digests(store: Store, listed: FileList | None) -> SplitDigests:
    """Digest the images of a search's stored splits, and add the digests of their files if `listed` has those."""
    pixels = {}
    for split in SPLITS:
        images = read_split(store, split)
        assert isinstance(images, Images)
        pixels[split] = images.digests()
    digests = SplitDigests(shape=images.shape, pixels=pixels)
    if listed and listed.splits:
        digests.files, digests.inherited = {split: listed.in_order(split) for split in SPLITS}, listed.inherited
    return digests


def digests_of_search(store: Store, manifest: Manifest) -> SplitDigests | None:
    """Return the digests of a search's images, or None if it has none. Its list of files serves without its splits."""
    if not (shape := manifest.dimensions.image):
        return None
    listed = read_intact_record(store, FILE_LIST, FileList)
    if not missing_splits(store):
        return split_digests(store, listed)
    if not (listed and listed.splits):
        return None
    files = {split: listed.in_order(split) for split in SPLITS}
    return SplitDigests(shape=shape, pixels={split: [] for split in SPLITS}, files=files, inherited=listed.inherited)
