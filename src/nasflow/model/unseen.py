"""Choosing the images that `evaluate` scores, so that none which the model has seen can raise the score."""

from collections import Counter
from collections.abc import Iterable

from nasflow.search.trained.split_digests import SplitDigests


class Sieve:
    """Lets through the images that a model was neither trained nor selected on, and counts the others.

    An export of an earlier release has no digests, so every image passes.
    """

    def __init__(self, digests: SplitDigests | None) -> None:
        self.digests, self.seen, self.groups = digests, 0, set[str]()
        self.known, self.tested = set[str](digests.inherited if digests else []), set[str]()
        for splits in filter(None, [digests.files, digests.pixels] if digests else []):
            self.known.update(splits["train"], splits["validation"])
            self.tested.update(splits["test"])
        self.awaited: Counter[str] | None = None  # If this is set, only the test images with these pixels pass.
        self.tested_pixels: dict[str, str] = {}  # This maps a test photo's file digest to its recorded pixels' digest.

    def keep_to_test_split(self) -> None:
        """Let through exactly the images on which the search tested the model."""
        assert self.digests
        self.awaited = Counter(self.digests.pixels["test"])
        self.tested_pixels = dict(zip(self.digests.files.get("test", []), self.digests.pixels["test"], strict=False))

    def learn_groups(self, photos: Iterable[tuple[str, str]]) -> None:
        """Note the groups that the model has seen a photo of, from each photo's group and file digest."""
        self.groups = {group for group, digest in photos if group and digest in self.known}

    def passes(self, pixels: str, file: str = "", group: str = "") -> bool:
        """Decide on an image by the digests of its pixels and of its file. Call this once for each image."""
        key = self.tested_pixels.get(file, "" if file in self.known else pixels)
        if self.awaited and self.awaited[key]:
            self.awaited[key] -= 1
            return True
        is_seen = bool({file, pixels} & self.known) or (group in self.groups and not {file, pixels} & self.tested)
        self.seen += is_seen
        return self.awaited is None and not is_seen
