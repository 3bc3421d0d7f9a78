import numpy as np
import pytest

from nasflow.data.images import Images, make_dataset
from nasflow.data.prepared.split_files import read_split, write_split
from nasflow.errors import InputError, StoreError
from nasflow.store import open_store
from nasflow.tasks.images.splits import image_splits

# Sorted by class, three to one, and each image's one pixel is its number.
NUMBERED = Images(np.arange(200, dtype=np.uint8).reshape(-1, 1, 1, 1), np.repeat([0, 1], [150, 50]))
DATASET = make_dataset(NUMBERED, None, None, flip=False)


def test_splits_are_disjoint_complete_and_stratified():
    info, splits = image_splits(DATASET, 40, None)
    assert info.counts == {"train": 120, "validation": 40, "test": 40}
    assert sorted(np.concatenate([images.pixels.ravel() for images in splits.values()])) == list(range(200))
    for images in [*splits.values(), splits["train"][:20]]:
        assert images.labels.mean() == 0.25
        assert np.array_equal(images.labels, images.pixels.ravel() >= 150)
    assert info.mean == [splits["train"].pixels.mean()]


def test_the_limit_caps_only_the_training_images():
    assert image_splits(DATASET, None, 10)[0].counts == {"train": 10, "validation": 32, "test": 40}


def test_validation_must_leave_something_to_train_on():
    with pytest.raises(InputError, match="160 training images"):
        image_splits(DATASET, 160, None)


def test_a_split_survives_the_store_and_damage_is_noticed(tmp_path):
    store = open_store(str(tmp_path))
    images = Images(np.arange(48, dtype=np.uint8).reshape(2, 3, 2, 4).transpose(0, 2, 3, 1), np.array([1, 0]))
    write_split(store, "train", images)
    assert np.array_equal(read_split(store, "train").pixels, images.pixels)
    store.put("data/train.safetensors", store.get("data/train.safetensors")[:-1])
    with pytest.raises(StoreError, match="damaged"):
        read_split(store, "train")
