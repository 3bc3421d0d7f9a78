"""Labelled image files, and decoding them into a data set."""

import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, lru_cache, partial
from math import prod
from pathlib import Path
from statistics import median_low
from tempfile import gettempdir

import numpy as np

from nasflow.common.files import file_digest, require_room
from nasflow.common.labels import caseless, some
from nasflow.data import compressed
from nasflow.data.compressed import CompressedPixels
from nasflow.data.decoding import DECODER, THUMBNAIL, Glance, Intensity, UnreadableError, decode, glance
from nasflow.data.images import Dataset, Images, PixelsOnDisk, Split, make_dataset
from nasflow.data.index import BEYOND_LIMIT, Index, Photo, shown
from nasflow.data.settings import Data
from nasflow.data.shapes import Shape
from nasflow.data.splitting.copies import CLOSE_UP, is_same_picture, original_name, proposed_pairs, turned
from nasflow.data.splitting.folder_groups import with_folder_groups
from nasflow.data.splitting.holdout import Numbers, clusters
from nasflow.data.splitting.photo_splits import Entry, dealt, label_conflicts, leaks, precedence, without_large_clusters
from nasflow.data.spooling import compressed_pixels, for_each, raw_pixels
from nasflow.errors import InputError
from nasflow.targets import TARGETS
from nasflow.targets.reading import Written, read_labels

MAX_UNREADABLE_SHARE = 0.1  # the data set is refused if more than this fraction of its images is unreadable
MAX_PHOTOS = 1_000_000
MAX_DEFAULT_SIDE = 128
JPEG_SHARE, PNG_SHARE = 0.2, 0.6  # A photo takes about these shares of its raw size.
CLOSE_UPS_KEPT = 20_000
USUAL_WHITES = (1, 255, 65535)  # Values that fill most of one of these ranges are not stretched.
FAINT_SHARE = 0.02  # An image gets a warning if its values span less than this share of the data's scale.


class Photos:
    """The labelled image files of a data set. Each step of reading them is taken when it is first needed."""

    def __init__(self, root: Path, index: Index, settings: Data) -> None:
        if len(index.photos) > MAX_PHOTOS:
            raise InputError(
                f"{root} has {len(index.photos):,} photos, and the limit is {MAX_PHOTOS:,}; give a part of them"
            )
        self.root, self.index, self.settings, self.warnings = root, index, settings, list(index.warnings)
        self.target, self.reading = read_labels(self._written(index.photos), settings.target, index.rows)
        self.warnings += self.reading.warnings
        self.unreadable: dict[Path, str] = {}
        self.leaks: dict[Entry, str] = {}
        self.decoder = DECODER
        # An earlier model or a teacher was trained on the files with these SHA-256s. Set this before any is read.
        self.inherited: set[str] = set()
        self.may_compress = False  # A search sets this, unless it runs a command, which needs arrays.

    def _written(self, photos: Iterable[Photo]) -> Written:
        texts = [photo.label for photo in photos]
        return Written(texts, self.index.columns, self.settings.label_separator, self.settings.exact_labels)

    def name(self, photo: Photo) -> str:
        return shown(photo.path, self.root)

    @cached_property
    def digests(self) -> list[str]:
        """The hash of each photo's file. Nothing is decoded, so that resuming a search is quick."""
        return [*map(str, for_each(self.index.photos, _digest_if_readable, "checking"))]

    @cached_property
    def entries(self) -> list[Entry]:
        """Every photo, with its group, its stratum and its hash."""
        strata = self.reading.strata
        photos = with_folder_groups(self.index.photos, strata, self.settings, self.warnings)
        return [Entry(photo, strata[photo.label], digest) for photo, digest in zip(photos, self.digests, strict=True)]

    def contents(self) -> dict[str, str]:
        """Describe each photo by its split, label, any group in its table, and its bytes, under its name."""
        return {
            self.name(photo): " ".join([photo.split, caseless(photo.label), *filter(None, [photo.group]), digest])
            for photo, digest in zip(self.index.photos, self.digests, strict=True)
        }

    def fingerprint(self) -> str:
        """Return a hash of the photos that ignores their names and their order."""
        return hashlib.sha256("\n".join(["stable splits", *sorted(self.contents().values())]).encode()).hexdigest()

    @cached_property
    def glances(self) -> dict[Entry, Glance]:
        """A first look at each readable photo that the search may use. Too many unreadable ones are an error."""
        entries = self.entries
        if self.settings.limit:  # A few more than the limit are read, in case some are unreadable.
            splits = self._dealt(sorted(entries, key=precedence), None)
            entries = [each for own in splits.values() for each in own]
        found, outcomes = (
            {},
            for_each([each.photo for each in entries], partial(glance, decoder=self.decoder), "reading"),
        )
        for entry, outcome in zip(entries, outcomes, strict=True):
            if isinstance(outcome, UnreadableError):
                self.unreadable[entry.photo.path] = str(outcome)
            else:
                found[entry] = outcome
            if len(self.unreadable) > MAX_UNREADABLE_SHARE * len(entries):
                first = some([f"{shown(path, self.root)} ({reason})" for path, reason in self.unreadable.items()][:3])
                raise InputError(
                    f"over {MAX_UNREADABLE_SHARE:.0%} of the {len(entries):,} images in {self.root} cannot be read, "
                    f"starting with {first}; convert or remove them"
                )
        return found

    @cached_property
    def usual_shape(self) -> Shape:
        """The median height and width, with one channel if every image is grey and three otherwise."""
        channels, heights, widths = zip(*(each.shape for each in self.glances.values()), strict=True)
        return Shape(self.settings.channels or max(channels), median_low(heights), median_low(widths))

    @property
    def default_size(self) -> tuple[int, int]:
        _, height, width = self.usual_shape
        scale = min(1, MAX_DEFAULT_SIDE / max(height, width))
        return max(1, round(height * scale)), max(1, round(width * scale))

    @cached_property
    def splits(self) -> dict[Split, list[Entry]]:
        """The photos of each split. A held-out photo is left out if the source has its copy or its group elsewhere."""
        # Assign splits before applying the limit. Only near copies can then change split.
        read = self.glances
        entries = sorted((each for each in self.entries if each.photo.path not in self.unreadable), key=precedence)
        copies = self._copies(entries)
        self.warnings += label_conflicts(entries, copies, self.name)
        self.leaks = leaks(entries, copies, self.inherited)
        rows = [row for row, each in enumerate(entries) if each not in self.leaks]
        entries, (_, first, inverse) = (
            [entries[row] for row in rows],
            np.unique(copies[rows], return_index=True, return_inverse=True),
        )
        copies = without_large_clusters(entries, first[inverse], self.warnings)
        splits = {split: [each for each in own if each in read] for split, own in self._dealt(entries, copies).items()}
        splits["train"] = splits["train"][: self.settings.limit]
        if not (splits["validation"] and splits["test"]):
            if self.inherited.intersection(self.digests):
                raise InputError(
                    f"the earlier model or the teacher was trained on nearly all of {self.root}, which leaves too few "
                    "photos for validation and test; add new photos, or the ones that its own search held out"
                )
            raise InputError(f"{self.root} has too few images, or too few groups of them, for three splits")
        return splits

    def _dealt(self, entries: Sequence[Entry], copies: Numbers | None) -> dict[Split, list[Entry]]:
        keeps_rare = TARGETS[self.target].has_rare_strata
        return dealt(entries, copies, self.settings, MAX_UNREADABLE_SHARE, self.inherited, keeps_rare)

    def _copies(self, entries: Sequence[Entry]) -> Numbers:
        """Return each photo's cluster of copies, which share their bytes, their original's name or their picture."""
        first_with, pairs = dict[object, int](), list[tuple[int, int]]()
        for row, (photo, label, digest) in enumerate(entries):
            original = original_name(photo.path.name)
            pairs += [(row, first_with.setdefault(key, row)) for key in (digest, original and (label, original)) if key]
        # One photo stands for all that have its bytes, so that those do not crowd out its other matches.
        rows = [*{each.digest: row for row, each in enumerate(entries) if each in self.glances}.values()]
        thumbnails = np.frombuffer(b"".join(self.glances[entries[row]].thumbnail for row in rows), np.uint8)
        labels = np.array([entries[row].label for row in rows])
        proposed = proposed_pairs(thumbnails.reshape(len(rows), *THUMBNAIL[1:], THUMBNAIL[0]), labels)

        @lru_cache(maxsize=CLOSE_UPS_KEPT)
        def close_up(at: int) -> Numbers:
            entry = entries[rows[at]]
            return decode(entry.photo.path, CLOSE_UP, self.glances[entry].intensity, self.decoder)

        for first, second, first_turn, second_turn in proposed:
            with suppress(UnreadableError):  # `pixels` reports a file that has changed since the first look.
                if is_same_picture(turned(close_up(first), first_turn), turned(close_up(second), second_turn)):
                    pairs.append((rows[first], rows[second]))
        return clusters(len(entries), pairs)

    @cached_property
    def intensity(self) -> Intensity | None:
        """The one scale on which all the images of over 8 bits are read, if there are any."""
        ranges = {self.name(entry.photo): each.intensity for entry, each in self.glances.items() if each.intensity}
        if not ranges:
            return self.settings.intensity
        lows, highs = np.array([*ranges.values()]).T
        low, high = float(np.quantile(lows, 0.01, method="lower")), float(np.quantile(highs, 0.99, method="higher"))
        usual = [(0, white) for white in USUAL_WHITES if low >= -0.05 * white and white / 4 < high <= 1.05 * white]
        black, white = self.settings.intensity or (usual[0] if usual else (low, max(high, low + 1e-30)))
        if not (usual or self.settings.intensity):
            self.warnings.append(
                f"the pixels are stretched so that {low:g} is black and {high:g} is white; data.intensity sets these"
            )
        if faint := [
            name for name, (a, b) in ranges.items() if min(b, white) - max(a, black) < FAINT_SHARE * (white - black)
        ]:
            self.warnings.append(
                f"on the data's scale of {black:g} to {white:g}, these images are nearly blank: {some(faint)}"
            )
        if with_nan := [self.name(entry.photo) for entry, each in self.glances.items() if each.has_nan]:
            self.warnings.append(f"pixels that are not numbers are read as black in {some(with_nan)}")
        return black, white

    def decoded(self, size: tuple[int, int] | None, test_sizes: Sequence[tuple[int, int]] = ()) -> Dataset:
        """Decode the splits to `size` or else to the median size, and the test split also at each of `test_sizes`."""
        used = [each for own in self.splits.values() for each in own]
        # The labels are read again, so that a class whose photos are all unreadable gets no output.
        readable = (photo for photo in self.index.photos if photo.path not in self.unreadable)
        _, reading = read_labels(self._written(readable), self.target) if self.unreadable else (None, self.reading)

        pixels_of = self._pixel_maker(size := size or self.default_size, test_sizes)

        def images(split: Split, size: tuple[int, int]) -> Images:
            photos, strata = [each.photo for each in self.splits[split]], [each.label for each in self.splits[split]]
            labels = np.array([reading.values[photo.label] for photo in photos])
            return Images(pixels_of(split, size), labels, np.array(strata))

        train, validation, test = (images(split, size) for split in self.splits)
        left_out = dict.fromkeys(
            {each.photo.path for each in self.entries} - {each.photo.path for each in used}, BEYOND_LIMIT
        ) | {each.photo.path: reason for each, reason in self.leaks.items()}
        return replace(
            make_dataset(train, test, reading.names, False, validation, target=self.target),
            test_held_out=all(each.photo.split != "test" for each in self.splits["test"]),
            origin=self.fingerprint(),
            warnings=tuple(self.warnings),
            test_copies=tuple(images("test", each) for each in test_sizes),
            test_groups=tuple(each.photo.group for each in self.splits["test"]),
            left_out={
                shown(path, self.root): why
                for path, why in sorted((self.index.left_out | left_out | self.unreadable).items())
            },
            intensity=self.intensity,
            has_copies_checked=True,
        )

    def _pixel_maker(
        self, size: tuple[int, int], test_sizes: Sequence[tuple[int, int]]
    ) -> Callable[[Split, tuple[int, int]], PixelsOnDisk | CompressedPixels]:
        """Decide how the splits are kept, check that there is room for them, and return the function that decodes one.

        Test photos lose nothing, so that their score is the one that the export gives on the user's own files.
        """
        channels, intensity = self.usual_shape.channels, self.intensity
        raw = {split: len(own) * prod(size) * channels for split, own in self.splits.items()}
        tested = [len(self.splits["test"]) * prod(each) * channels for each in {size, *test_sizes}]
        is_large = self.may_compress and max(*raw.values(), *tested) > compressed.MAX_RAW_BYTES
        as_jpeg = raw["train"] > compressed.MAX_RAW_BYTES and not intensity and compressed.suits_jpeg(*size, channels)
        paths = [each.photo.path for each in self.splits["test"]]
        originals = compressed.plain_originals(paths, (*size, channels)) if is_large else {}
        exact_share, share = (PNG_SHARE, JPEG_SHARE if as_jpeg else PNG_SHARE) if is_large else (1, 1)
        test_bytes = len(tested) * sum(originals.values()) + exact_share * sum(tested) * (
            1 - len(originals) / len(paths)
        )
        require_room(Path(gettempdir()), test_bytes + share * (raw["train"] + raw["validation"]), "set TMPDIR")

        def as_file(split: Split, path: Path, pixels: compressed.Pixels) -> bytes:
            if path in originals and np.array_equal(
                compressed.decompressed(file := path.read_bytes(), pixels.shape), pixels
            ):
                return file
            return compressed.compressed(pixels, as_jpeg and split != "test")

        @cache
        def pixels_of(split: Split, own_size: tuple[int, int]) -> PixelsOnDisk | CompressedPixels:
            photos, shape = [each.photo for each in self.splits[split]], Shape(channels, *own_size)
            work = partial(decode, shape=shape, intensity=intensity, decoder=self.decoder)
            if not is_large:
                return raw_pixels(photos, shape, work)
            return compressed_pixels(photos, shape, work, partial(as_file, split))

        return pixels_of


def _digest_if_readable(path: Path) -> str:
    with suppress(OSError):
        if os.path.isfile(path):  # noqa: PTH113  # pathlib can raise an error
            return file_digest(path)
    return ""
