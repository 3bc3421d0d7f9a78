from itertools import product

import numpy as np
import pytest
import torch

from nasflow.data.images import Images
from nasflow.tasks.images.settings import ImageTraining
from nasflow.tasks.images.task import ImageTask

PIXELS = np.random.default_rng(0).integers(0, 256, (300, 14, 16, 3), np.uint8)


def task(flip):
    return ImageTask(
        shape=(3, 14, 16),
        target={"kind": "class", "names": []},
        counts={},
        flip=flip,
        fingerprint="",
        mean=[0] * 3,
        std=[1] * 3,
    )


def on_device():
    return task(False).on_device(Images(PIXELS, np.arange(300)), torch.device("cpu"))


@pytest.mark.parametrize(
    ("suits_data", "flip", "shift", "expected"),
    [
        (True, None, None, set(product([-1, 0, 1], [-1, 0, 1], [1, -1]))),
        (False, None, None, set(product([-1, 0, 1], [-1, 0, 1], [1]))),
        (False, True, 0, {(0, 0, 1), (0, 0, -1)}),
        (True, False, 0, {(0, 0, 1)}),
    ],
)
def test_each_image_gets_a_shift_and_mirror_of_its_own(suits_data, flip, shift, expected):
    torch.manual_seed(0)
    inputs, labels = on_device().batch(
        torch.randperm(300), task(suits_data).resolved(ImageTraining(flip=flip, shift=shift))
    )
    assert inputs.is_contiguous(memory_format=torch.channels_last)
    seen = set()
    for image, label in zip(inputs.permute(0, 2, 3, 1).numpy(), labels, strict=True):
        padded = np.pad(PIXELS[label], [(1, 1), (1, 1), (0, 0)], mode="edge")
        (move,) = (
            (y, x, way)
            for y, x, way in product([-1, 0, 1], [-1, 0, 1], [1, -1])
            if np.array_equal(padded[1 + y : 15 + y, 1 + x : 17 + x][:, ::way], image)
        )
        seen.add(move)
    assert seen == expected


def test_an_epoch_shuffles_the_first_images_into_full_batches():
    images = on_device()
    labels = torch.stack([images.batch(row, ImageTraining())[1] for row in images.shuffled(100, 32)]).flatten().tolist()
    assert len(set(labels)) == len(labels) == 96
    assert max(labels) < 100
    assert labels != sorted(labels)
    assert images.pixels.dtype == torch.uint8


def test_whitening_standardises_each_image_alone():
    inputs, _ = next(on_device().in_order(5, ImageTraining(whiten=True)))
    expected = [(image - image.mean()) / image.std() for image in PIXELS[:5]]
    assert np.allclose(inputs.permute(0, 2, 3, 1), expected, atol=1e-5)


def test_upsampled_images_are_cropped_anywhere_in_training_and_centrally_in_scoring():
    torch.manual_seed(0)
    images, settings = on_device(), ImageTraining(upsample=1.15)
    enlarged = torch.nn.functional.interpolate(
        torch.tensor(PIXELS).permute(0, 3, 1, 2).float(), (16, 18), mode="bilinear"
    )

    def corners(inputs, labels):
        places = list(product(range(3), range(3)))
        crops = [enlarged[labels, :, y : y + 14, x : x + 16] for y, x in places]
        matches = torch.stack([(crop - inputs).abs().amax((1, 2, 3)) < 1e-3 for crop in crops])
        assert (matches.sum(0) == 1).all()
        return {place for place, found in zip(places, matches.any(1), strict=True) if found}

    assert len(corners(*images.batch(torch.arange(300), settings))) == 9
    assert corners(*next(images.in_order(300, settings))) == {(1, 1)}
