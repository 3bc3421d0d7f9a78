import io

import numpy as np
from PIL import Image

from nasflow.data.settings import Data
from nasflow.data.sources.opening import opened_source
from nasflow.tasks.inspection import data_report
from tests.helpers import stored


def encoded(image, format="PNG", **options):
    buffer = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(buffer, format, **options)
    return buffer.getvalue()


def noise(seed):
    return np.random.default_rng(seed).integers(0, 256, (8, 8, 3), np.uint8)


def pictures(*patterns, count=10):
    """`count` different images for each pattern of names, in which {} is the image's number."""
    return {each.format(n): encoded(noise([n, *each.encode()])) for each in patterns for n in range(count)}


def rows(header, row, count=20, labels=("cat", "dog")):
    lines = (row.format(n=n, label=labels[n % len(labels)], odd=n % 2, even=1 - n % 2) for n in range(count))
    return "\n".join([*filter(None, [header]), *lines]) + "\n"


def split_of(folder, files, **keys):
    with opened_source(Data(source=stored(folder, files), **keys)) as source:
        return {source.name(each.photo): split for split, own in source.splits.items() for each in own}


def splits_by(key, found):
    keys = {key(name) for name in found}
    return [{split for name, split in found.items() if key(name) == each} for each in keys]


def report_of(folder, files, source="", **keys):
    return data_report(Data(source=f"{stored(folder, files)}/{source}", **keys))
