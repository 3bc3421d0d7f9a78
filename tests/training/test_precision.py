"""Which floating-point type a training gets, and what happens to subnormal numbers."""

import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from nasflow.data.images import Images
from nasflow.targets.one_class import OneClass
from nasflow.tasks.images.batches import DeviceImages
from nasflow.tasks.images.settings import ImageTraining
from nasflow.tasks.images.supervised import Supervised
from nasflow.training.precision import mixed_precision
from nasflow.worker.worker import Worker
from tests.helpers import Simulation, make_spec

SUBNORMALS_LEFT = "int(torch.full((2**20,), 1e-30).mul(1e-10).view(torch.int32).count_nonzero())"


@pytest.mark.parametrize(
    ("has_hardware", "is_large", "is_allowed", "expected"),
    [
        (True, True, True, torch.bfloat16),
        (False, True, True, None),
        (True, False, True, None),
        (True, True, False, None),
    ],
)
def test_a_cpu_uses_bfloat16_only_where_it_is_faster(monkeypatch, has_hardware, is_large, is_allowed, expected):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_hardware)
    trainable = Mock(device=torch.device("cpu"), suits_cpu_bfloat16=is_large, settings=Mock(mixed_precision=is_allowed))
    assert mixed_precision(trainable) == expected


@pytest.mark.parametrize(
    ("major", "is_allowed", "expected"), [(8, 1, torch.bfloat16), (7, 1, torch.float16), (8, 0, None)]
)
def test_a_gpu_uses_mixed_precision_unless_told_not_to(monkeypatch, major, is_allowed, expected):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (major, 0))
    trainable = Mock(device=torch.device("cuda"), suits_cpu_bfloat16=False, settings=Mock(mixed_precision=is_allowed))
    assert mixed_precision(trainable) == expected


@pytest.mark.parametrize(("side", "groups", "expected"), [(32, 1, True), (8, 1, False), (32, 3, False)])
def test_small_images_and_networks_like_mobilenet_do_not_suit_a_cpus_bfloat16(side, groups, expected):
    pictures = Images(np.zeros((64, side, side, 3), np.uint8), np.zeros(64, np.int64))
    images = DeviceImages(pictures, [0] * 3, [1] * 3, torch.device("cpu"))
    network = torch.nn.Sequential(torch.nn.Conv2d(3, 3, 3, groups=groups), torch.nn.BatchNorm2d(3))
    assert (
        Supervised(
            network, lambda split: images, ImageTraining(), "accuracy", OneClass(names=[*"ab"])
        ).suits_cpu_bfloat16
        == expected
    )


def test_a_workers_process_flushes_subnormal_numbers_in_every_thread(tmp_path):
    search = Simulation(tmp_path, make_spec())
    script = f"""
import os, torch
from nasflow.worker import pool_process

def count(channel, message):
    if message.kind == "ready":
        torch.set_num_threads(4)
        print({SUBNORMALS_LEFT}, file=channel.file, flush=True)
        os._exit(0)

pool_process.Channel.send, pool_process._listen = count, lambda jobs: None
pool_process.serve({search.store.location!r}, 0, 1)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=200) == "0\n"


def test_the_callers_process_keeps_its_subnormal_numbers(tmp_path):
    search = Simulation(tmp_path, make_spec(training={"epochs": 1, "limit": 64}))
    Worker(search.store).work(search.controller.step()[0], 1, lambda point: None)
    assert eval(SUBNORMALS_LEFT) == 2**20
