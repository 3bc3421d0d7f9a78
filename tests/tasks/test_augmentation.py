import numpy as np
import pytest
import torch
from PIL import Image

from nasflow.tasks.images.augmentation import Views, random_colours, resized
from nasflow.tasks.images.settings import ImageTraining

ROWS, COLUMNS = torch.meshgrid(torch.arange(40), torch.arange(60), indexing="ij")
RAMPS = torch.stack([4 * ROWS, 4 * COLUMNS, 0 * ROWS], 2).byte().expand(200, -1, -1, -1)


def views_of_ramps(**settings):
    return Views.drawn(len(RAMPS), ImageTraining(**settings), RAMPS.device).of_pixels(RAMPS, (40, 60))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_resizing_matches_pillow():
    pixels = torch.randint(256, (1, 40, 60, 3), dtype=torch.uint8)
    expected = np.asarray(Image.fromarray(pixels[0].numpy()).resize((24, 16), Image.Resampling.BILINEAR), int)
    assert np.abs(resized(pixels, (16, 24))[0].numpy() - expected).max() <= 1


def test_crops_keep_the_stated_share_of_the_area_and_mirror_nothing():
    views = views_of_ramps(crop=0.3)
    spans = (views[:, -1, -1, :2] - views[:, 0, 0, :2]) / RAMPS[0, -1, -1, :2]
    assert (spans > 0).all()
    assert 0.29 < spans.prod(1).min() < 0.35 and 0.9 < spans.prod(1).max() <= 1.001


def test_rotations_reach_the_stated_angle_and_do_not_shear():
    views = views_of_ramps(rotate=20)
    right, down = views[:, 20, 35, :2] - views[:, 20, 25, :2], views[:, 25, 30, :2] - views[:, 15, 30, :2]
    assert 19 < torch.atan2(right[:, 0], right[:, 1]).rad2deg().abs().max() <= 20.01
    assert torch.cosine_similarity(right, down).abs().max() < 1e-3


def test_colour_changes_vary_by_image_within_the_stated_strength():
    brightness = random_colours(torch.full((200, 2, 2, 1), 100), 0.2).mean((1, 2, 3))
    assert 80 <= brightness.min() < 82 and 118 < brightness.max() <= 120
