"""Reading images that are sorted into a folder for each class, with or without folders for the splits."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from nasflow.common.labels import caseless, some, tidied
from nasflow.data.images import Split
from nasflow.data.index import Index, Photo
from nasflow.data.sources.files import split_in, split_named
from nasflow.errors import InputError

Parts = tuple[str, ...]  # a relative path, as the names of its components
MASK = re.compile(r"[-_ ]?(masks?|segmentations?|annotations?)([-_ ]\d+)?$", re.IGNORECASE)
EVALUATION = ("eval", "evaluation")  # Such a folder is the validation split or, if there is one, the test split.
# Folders that all have names like these hold batches or kinds of file, and not classes.
BATCH = re.compile(r"(.*[-_ ])?(part|batch|fold|shard|chunk|images?)[-_ ]?\d+", re.IGNORECASE)
FILE_KIND = re.compile(r"(jpeg)?images|imgs|masks|labels|annotations", re.IGNORECASE)
# Beside the classes, a folder with such a name more often holds images that are still to be labelled.
TO_PREDICT = re.compile(
    r"(to[-_ ]?)?pred(ict(ions?)?)?|inference|no[-_ ]?labels?|to[-_ ]?sort|"
    r"(test(ing)?|val|valid|validation)([-_ ]?(set|images|data|\d))?",
    re.IGNORECASE,
)
LABEL_THEM = "give each class a folder, or add a CSV of path and label"


def read(root: Path, images: list[Path], layout: str | None) -> Index:
    """Label the images by their folders, or raise an InputError that says why the folders cannot be the classes."""
    paths = {path: path.parts[len(root.parts) :] for path in images}
    parent = None if layout == "classes" else _parent_of_splits(root, list(paths.values()))
    prefix = _wrapper_folders(list(paths.values())) if parent is None else parent
    inner = {path: parts[len(prefix) :] if parts[: len(prefix)] == prefix else () for path, parts in paths.items()}
    splits: dict[Path, Split | None] = dict.fromkeys(paths, "train")
    if parent is not None:
        splits = {path: split_in(parts[0]) if parts[1:] else None for path, parts in inner.items()}
        spare: Split = "test" if "validation" in splits.values() else "validation"
        splits |= {path: spare for path, parts in inner.items() if parts[1:] and parts[0].lower() in EVALUATION}
        strays = [parts[0] for path, parts in inner.items() if parts[1:] and not splits[path]]
        if not layout and len(strays) >= len(images) / 2 and {*splits.values()} == {"train", None}:
            raise InputError(
                f"in {root.joinpath(*prefix)}, train may be a class beside {some(sorted({*strays}))} or the training "
                "split; set data.layout to classes for the first reading, or to folders for the second"
            )
        inner = {path: _inside_split(parts) if splits[path] else () for path, parts in inner.items()}
        wrapper = _wrapper_folders([parts for path, parts in inner.items() if splits[path] == "train"])
        inner = {
            path: parts[len(wrapper) :] if parts[: len(wrapper)] == wrapper else parts for path, parts in inner.items()
        }
    elif layout != "classes":
        within = {path: split_named(parts[1]) if parts[2:] else None for path, parts in inner.items() if parts[1:]}
        if all(within.values()) and "train" in within.values():  # Each class has its own train and test folders.
            splits |= within
            inner = {path: parts[:1] + parts[2:] for path, parts in inner.items()}
    index = Index()
    index.left_out = {path: "it is in no class's folder" for path, parts in inner.items() if not parts[1:]}
    _leave_out_companions({path: parts for path, parts in inner.items() if parts[1:]}, index)
    index.photos = [
        Photo(path, inner[path][0], splits[path] or "train", subfolders=inner[path][1:-1])
        for path in paths
        if path not in index.left_out
    ]
    names = sorted({photo.label for photo in index.photos if photo.split == "train"})
    if len(names) < 2 or (parent is None and layout != "classes" and _are_splits(root, names, inner)):
        raise InputError(f"{root} has images but no two classes; {LABEL_THEM}")
    if not layout and all(map(FILE_KIND.fullmatch, names)):
        raise InputError(f"the folders {some(names)} in {root} hold kinds of file, and are no classes; {LABEL_THEM}")
    if not layout and all(map(BATCH.fullmatch, names)):
        advice = "add a CSV of path and label, or set data.layout to folders if they are"
        raise InputError(f"the folders {some(names)} in {root} do not look like classes; {advice}")
    if not layout and (odd := [name for name in names if TO_PREDICT.fullmatch(name) or FILE_KIND.fullmatch(name)]):
        raise InputError(
            f"the folder {odd[0]!r} in {root} may hold unlabelled images; move it away from the classes, "
            "or set data.layout to folders only if it is a class"
        )
    return index


def _leave_out_companions(inner: Mapping[Path, Parts], index: Index) -> None:
    """Leave out a nested copy of the classes and the images' masks."""
    subfolders = defaultdict[str, set[str]](set)
    for label, *rest in inner.values():
        subfolders[label].update(rest[:-1][:1])
    stems = {
        (parts[0], path.stem) for path, parts in inner.items() if not any(map(MASK.search, (*parts[1:-1], path.stem)))
    }
    for label, own in list(subfolders.items()):
        if len(subfolders) > 2 and not split_named(label) and own >= subfolders.keys() - {label}:
            reason = f"{tidied(label)} holds a second copy of the classes"
            index.left_out |= {path: reason for path, parts in inner.items() if parts[0] == label}
            del subfolders[label]
    for path, parts in inner.items():
        if any(map(MASK.search, (*parts[1:-1], path.stem))) and (parts[0], MASK.sub("", path.stem)) in stems:
            index.left_out[path] = "it seems to be another image's mask"


def _parent_of_splits(root: Path, images: list[Parts]) -> Parts | None:
    """Return the path of the folder that contains the split folders, or None if there are no splits.

    A training split is recognised by the class folders inside it, since a class may also be called `train`.
    """
    inside = defaultdict[Parts, list[Parts]](list)
    folders = {parts[:-1] for parts in images}
    # A folder such as train_val, which holds a val folder, wraps the splits.
    wrappers = {
        folder[:at]
        for folder in folders
        for at, name in enumerate(folder)
        if split_named(name) in ("validation", "test")
    }
    for folder in folders:
        trains = (
            at
            for at, name in enumerate(folder)
            if split_in(name) == "train" and (split_named(name) or folder[: at + 1] not in wrappers)
        )
        depth = next(trains, None)
        if depth is not None and len(inner := _inside_split((*folder[depth:], ""))) > 1:
            inside[folder[:depth]].append(tuple(map(caseless, inner)))
    parents = sorted(
        prefix for prefix, below in inside.items() if max(map(len, below)) > len(_wrapper_folders(below)) + 1
    )
    if any(parent[: len(parents[0])] != parents[0] for parent in parents):  # A nested copy is merely left out.
        places = some([str(root.joinpath(*prefix)) for prefix in parents])
        raise InputError(f"{root} holds several data sets ({places}); set data.source to a folder with only one")
    return parents[0] if parents else None


def _inside_split(parts: Parts) -> Parts:
    """Return the path below the split's folder, which unpacking an archive often repeats, as in train/train/cat."""
    return parts[2:] if len(parts) > 3 and split_in(parts[1]) == split_in(parts[0]) else parts[1:]


def _wrapper_folders(images: list[Parts]) -> Parts:
    """Return the path down to the first folder that does not have exactly one subfolder with images."""
    prefix: Parts = ()
    while len(top_folders := {parts[len(prefix)] for parts in images if len(parts) > len(prefix) + 1}) == 1:
        prefix = (*prefix, *top_folders)
    return prefix


def _are_splits(root: Path, names: list[str], inner: Mapping[Path, Parts]) -> bool:
    """Return whether the folders that look like classes are really splits, with their labels stored elsewhere."""
    held_out = {name for name in names if split_named(name) in ("validation", "test")}
    if "train" not in map(split_in, names) and any(parts[2:] and parts[0] in held_out for parts in inner.values()):
        advice = "put the class folders in a folder named train"
        raise InputError(f"{root} has the folder {min(held_out)!r} but no train folder; {advice}")
    others = [name for name in names if not split_in(name)]
    plain = [re.sub(r"[-_ ]?(images?|imgs?|data)$", "", name, flags=re.IGNORECASE) for name in names]
    return len({*map(split_named, plain)} - {None}) > 1 or (
        len({*map(split_in, names)} - {None}) > 1 and not others[1:]
    )
