"""Torchvision's own download and parsing, pointed at small stand-in files on a loopback server."""

import gzip
import hashlib
import io
import pickle
import tarfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import pytest
import scipy.io
from torchvision import datasets

from nasflow.data.settings import Data
from nasflow.data.sources import builtin
from nasflow.data.sources.builtin import BUILTIN
from nasflow.data.sources.opening import read_source
from nasflow.errors import InputError
from nasflow.tasks import task_and_dimensions
from tests.helpers import idx_bytes

LABELS = [0, 1, 2, 3]


def md5(content):
    return hashlib.md5(content).hexdigest()


@pytest.fixture
def serve(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

        def publish(name, content):
            (tmp_path / name).write_bytes(content)
            return f"http://127.0.0.1:{server.server_port}/"

        yield publish
        server.shutdown()


def mnist_stand_in(reader, pixels, serve):
    files = {
        name: gzip.compress(idx_bytes(pixels[..., 0] if "images" in name else LABELS)) for name, _ in reader.resources
    }
    mirrors = [serve(name, content) for name, content in files.items()]
    return {"mirrors": mirrors[:1], "resources": [(name, md5(content)) for name, content in files.items()]}


def cifar_stand_in(reader, pixels, serve):
    batch = pickle.dumps({"data": pixels.transpose(0, 3, 1, 2).reshape(4, -1), "labels": LABELS})
    meta = pickle.dumps({reader.meta["key"]: list("abcd")})
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, content in {"batch": batch, reader.meta["filename"]: meta}.items():
            member = tarfile.TarInfo(f"{reader.base_folder}/{name}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return {
        "url": serve(reader.filename, archive.getvalue()) + reader.filename,
        "tgz_md5": md5(archive.getvalue()),
        "train_list": [["batch", md5(batch)]],
        "test_list": [["batch", md5(batch)]],
        "meta": reader.meta | {"md5": md5(meta)},
    }


def svhn_stand_in(reader, pixels, serve):
    file = io.BytesIO()
    scipy.io.savemat(file, {"X": pixels.transpose(1, 2, 3, 0), "y": np.array([[10], [1], [2], [3]])})
    entry = [serve("all.mat", file.getvalue()) + "all.mat", "all.mat", md5(file.getvalue())]
    return {"split_list": {"train": entry, "test": entry}}


@pytest.mark.parametrize(
    ("name", "stand_in", "second_class", "flip"),
    [
        ("mnist", mnist_stand_in, "1", False),
        ("fashion-mnist", mnist_stand_in, "Trouser", True),
        ("cifar10", cifar_stand_in, "b", True),
        ("cifar100", cifar_stand_in, "b", True),
        ("svhn", svhn_stand_in, "1", False),
    ],
)
def test_data_by_name(monkeypatch, capsys, serve, name, stand_in, second_class, flip):
    channels, height, width = BUILTIN[name].shape
    pixels = np.random.default_rng(0).integers(0, 256, (4, height, width, channels), np.uint8)
    reader = getattr(datasets, BUILTIN[name].torchvision_class)
    for attribute, value in stand_in(reader, pixels, serve).items():
        monkeypatch.setattr(reader, attribute, value)
    dataset = read_source(name)
    for images in (dataset.train, dataset.test):
        assert np.array_equal(images.pixels, pixels)
        assert (images.labels.tolist(), images.labels.dtype) == (LABELS, np.int64)
    assert (dataset.classes[1], dataset.flip) == (second_class, flip)
    assert capsys.readouterr().out == ""


def test_a_failed_download_says_what_to_do(monkeypatch, closed_port):
    monkeypatch.setattr(datasets.CIFAR10, "url", f"http://127.0.0.1:{closed_port}/cifar.tar.gz")
    with pytest.raises(InputError, match=r"cannot download cifar10 .* a folder of its files"):
        read_source("cifar10")


def test_digits():
    dataset = read_source("digits")
    assert (len(dataset.train), len(dataset.test), dataset.train.pixels.max()) == (1438, 359, 255)
    assert (len(dataset.classes), dataset.train.shape) == task_and_dimensions(Data(source="digits"))[1]
    assert not dataset.flip


def test_a_misspelt_name():
    with pytest.raises(InputError, match="did you mean 'cifar10'"):
        read_source("CIFAR-10")


def test_ptb_is_downloaded_once_and_checked(monkeypatch, serve, tmp_path):
    files = {name: f" {name} b \n".encode() for name in builtin.PTB_MD5}
    (address,) = {serve(name, content) for name, content in files.items()}
    monkeypatch.setattr(builtin, "PTB_URL", address.rstrip("/"))
    with pytest.raises(InputError, match=r"cannot download ptb.*corrupted"):
        read_source("ptb")
    monkeypatch.setattr(builtin, "PTB_MD5", {name: md5(content) for name, content in files.items()})
    first = read_source("ptb")
    (tmp_path / "ptb.train.txt").unlink()
    assert first == read_source("ptb")
    assert (first.train, first.validation, first.test) == (["ptb.train.txt b"], ["ptb.valid.txt b"], ["ptb.test.txt b"])


def test_the_checksums_are_those_of_the_real_ptb(real_data):
    assert {name: md5((real_data / "ptb" / name).read_bytes()) for name in builtin.PTB_MD5} == builtin.PTB_MD5


def test_digits_are_scikit_learns():
    from sklearn.datasets import load_digits

    found, expected = read_source("digits"), load_digits()
    pairs = {
        (each.tobytes(), label)
        for own in (found.train, found.test)
        for each, label in zip(own.pixels, own.labels, strict=True)
    }
    pixels = np.rint(expected.images * 255 / 16).astype(np.uint8)
    assert pairs == {(each.tobytes(), label) for each, label in zip(pixels, expected.target, strict=True)}
