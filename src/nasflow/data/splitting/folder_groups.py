"""Taking the subfolders of each class, such as video clips or patients, for groups that stay in one split."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from nasflow.common.labels import caseless, some
from nasflow.data.index import Photo
from nasflow.data.settings import Data
from nasflow.errors import InputError

MIN_GROUPS = 3  # A class needs a group for each split.


def with_folder_groups(
    photos: Sequence[Photo], numbers: Mapping[str, int], settings: Data, warnings: list[str]
) -> list[Photo]:
    """Return the photos with their subfolders as their groups, as far as `data.groups` and their number allow.

    Subfolders of one name are one group whatever their class, since a patient may have photos in several classes.
    """
    if settings.groups == "none" or settings.group_column:
        return [*photos]
    by_class = defaultdict[int, list[Photo]](list)
    for photo in photos:
        by_class[numbers[photo.label]].append(photo)
    groups, too_few = dict[Photo, str](), list[str]()
    for own in by_class.values():
        levels = [_groups_at(own, depth + 1) for depth in range(max(len(photo.subfolders) for photo in own))]
        counts = [len({*level.values()}) for level in levels]
        if enough := [level for level, count in zip(levels, counts, strict=True) if count >= MIN_GROUPS]:
            groups |= enough[0]
        elif settings.groups and levels:
            groups |= levels[counts.index(max(counts))]
        elif max(counts, default=0) > 1:
            too_few.append(own[0].label)
    if settings.is_for_training and settings.groups and not groups:
        raise InputError(
            "data.groups is folders, but the photos are not in CLASS/GROUP/; in a table, use data.group_column"
        )
    if settings.is_for_training and not settings.groups:
        _refuse_parted(groups, numbers)
        is_dealt = not {"validation", "test"} <= {photo.split for photo in photos}
        if groups and is_dealt:
            warnings.append(
                f"each of the {len({*groups.values()}):,} subfolders of the classes stays in one split; "
                "data.groups: none splits their photos one by one"
            )
        if too_few:
            warnings.append(
                f"the subfolders of {some(sorted(too_few))} are too few to be held out whole; "
                "if each shows one subject, the scores say nothing about new subjects"
            )
    return [photo._replace(group=groups.get(photo, "")) for photo in photos]


def _groups_at(photos: Sequence[Photo], depth: int) -> dict[Photo, str]:
    return {photo: caseless("/".join(photo.subfolders[:depth])) for photo in photos if photo.subfolders}


def _refuse_parted(groups: Mapping[Photo, str], numbers: Mapping[str, int]) -> None:
    """Refuse subfolders that span the source's own splits, since they may be one subject or merely share a name."""
    first: dict[tuple[int, str], Photo] = {}
    for photo, group in groups.items():
        if (other := first.setdefault((numbers[photo.label], group), photo)).split != photo.split:
            raise InputError(
                f"{other.path.parent} and {photo.path.parent} may show one subject in two splits; set data.groups to "
                "folders to leave such photos out of the held-out splits, or to none if the subfolders are no groups"
            )
