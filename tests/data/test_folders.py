import gzip
import lzma
import struct

import numpy as np
import pytest

from nasflow.data.sources import files
from nasflow.data.sources.opening import read_source
from nasflow.errors import InputError
from tests.helpers import idx_bytes, stored

RNG = np.random.default_rng(0)
GREY = RNG.integers(0, 256, (20, 5, 7), np.uint8)
COLOUR = RNG.integers(0, 256, (20, 32, 32, 3), np.uint8)
LABELS = np.arange(20) % 2


def cifar_bytes(start, stop, coarse=b""):
    return b"".join(coarse + bytes([LABELS[i]]) + COLOUR[i].transpose(2, 0, 1).tobytes() for i in range(start, stop))


IDX = {
    "train-images-idx3-ubyte": idx_bytes(GREY[:15]),
    "train-labels-idx1-ubyte": idx_bytes(LABELS[:15]),
    "t10k-images-idx3-ubyte": idx_bytes(GREY[15:]),
    "t10k-labels-idx1-ubyte": idx_bytes(LABELS[15:]),
}
CIFAR10 = {
    "data_batch_1.bin": cifar_bytes(0, 10),
    "data_batch_2.bin": cifar_bytes(10, 15),
    "test_batch.bin": cifar_bytes(15, 20),
    "batches.meta.txt": b"cat\nsea lion\n\n",
}
CIFAR100 = {
    "train.bin": cifar_bytes(0, 15, b"\x09"),
    "test.bin": cifar_bytes(15, 20, b"\x09"),
    "fine_label_names.txt": "cat\r\nsea lion\r\n".encode("utf-16"),
}
LAYOUTS = {
    "plain": lambda name, content: {name: content},
    "gzip": lambda name, content: {f"{name}.gz": gzip.compress(content)},
    "xz": lambda name, content: {f"{name}.xz": lzma.compress(content)},
    "both": lambda name, content: {name: content, f"{name}.gz": gzip.compress(content)},
    "unpacked by a browser": lambda name, content: {f"{name}.gz": content},
    "upper case and dots": lambda name, content: {name.replace("-idx", ".idx").upper(): content},
    "nested": lambda name, content: {f"MNIST/raw/{name}": content, f"__MACOSX/._{name}": b"x"},
    "litter": lambda name, content: {
        name: content,
        f"._{name}": b"x",
        ".DS_Store": b"x",
        f"{name}.md5": b"x",
        "readme.html": b"x",
    },
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize(
    ("contents", "pixels", "classes", "flip"),
    [
        (IDX, GREY[..., None], ["0", "1"], False),
        (CIFAR10, COLOUR, ["cat", "sea lion"], True),
        (CIFAR100, COLOUR, ["cat", "sea lion"], True),
    ],
    ids=["idx", "cifar10", "cifar100"],
)
def test_folders_as_people_keep_them(tmp_path, layout, contents, pixels, classes, flip):
    for name, content in contents.items():
        stored(tmp_path, layout(name, content))
    dataset = read_source(str(tmp_path))
    assert np.array_equal(dataset.train.pixels, pixels[:15])
    assert np.array_equal(dataset.test.pixels, pixels[15:])
    assert [*dataset.train.labels, *dataset.test.labels] == list(LABELS)
    assert (dataset.classes, dataset.flip) == (classes, flip)


@pytest.mark.parametrize("names", [None, b""])
def test_classes_without_names_are_numbered(tmp_path, names):
    assert read_source(stored(tmp_path, CIFAR10 | {"batches.meta.txt": names})).classes == ["0", "1"]


def test_a_folder_in_s3(bucket, tmp_path):
    assert read_source(stored(f"{bucket}/data", IDX)).fingerprint() == read_source(stored(tmp_path, IDX)).fingerprint()
    with pytest.raises(InputError, match=f"found no data in {bucket}/typo"):
        read_source(f"{bucket}/typo")


def test_a_missing_test_split_is_held_out_and_labels_need_not_start_at_zero(tmp_path):
    contents = {"train-images-idx3-ubyte": idx_bytes(GREY), "train-labels-idx1-ubyte": idx_bytes(3 + 4 * LABELS)}
    dataset = read_source(stored(tmp_path, contents))
    assert (len(dataset.train), sorted(dataset.test.labels), dataset.classes) == (16, [0, 0, 1, 1], ["3", "7"])
    assert dataset.test_held_out


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"notes.pdf": b""}, "found no data"),
        ({"data_batch_1": b"pickle"}, "never unpickles"),
        ({f"a/{n}": c for n, c in IDX.items()} | {f"b/{n}": c for n, c in CIFAR10.items()}, "several data sets"),
        (CIFAR10 | {"data_batch_2.bin": cifar_bytes(0, 2)[:-1]}, "data_batch_2.bin has 6,145 bytes"),
        (CIFAR10 | {"data_batch_4.bin": cifar_bytes(0, 2)}, "lacks data_batch_3.bin"),
        (CIFAR10 | {"test_batch.bin": None, "test_batch.bin.bz2": b"BZ"}, "only .gz and .xz"),
        (IDX | {"t10k-labels-idx1-ubyte": idx_bytes(LABELS[15:] + 5)}, "no label in common"),
        (CIFAR10 | {"batches.meta.txt": b"cat"}, "label 1 but names only 1"),
        (IDX | {"t10k-labels-idx1-ubyte": None}, "exactly one file named like t10k-labels-idx1-ubyte"),
        (IDX | {"train-labels-idx1-ubyte": idx_bytes(LABELS)}, "has 15 images but"),
        (IDX | {"train-labels-idx1-ubyte": idx_bytes([1] * 15)}, "the same label"),
        (IDX | {"train-images-idx3-ubyte": idx_bytes(GREY)[:-1]}, "is cut short"),
        (IDX | {"train-images-idx3-ubyte": b"<html>"}, "not an IDX file"),
        (IDX | {"t10k-images-idx3-ubyte": idx_bytes(GREY[15:, :4])}, "test images are 4x7x1"),
        (IDX | {"train-images-idx3-ubyte": b"\0\0\x08\x03" + struct.pack(">3I", 10**9, 28, 28)}, "limit of 4 GiB"),
        ({"data_batch_1.bin.gz": gzip.compress(cifar_bytes(0, 5))[:-20]}, "cannot read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data_is_refused_with_its_cause(tmp_path, contents, message):
    with pytest.raises(InputError, match=message):
        read_source(stored(tmp_path, contents))


def test_cifar10_without_its_last_batch_is_refused(tmp_path):
    batch = gzip.compress(bytes(3073 * 10_000), 1)
    with pytest.raises(InputError, match=r"lacks data_batch_5\.bin"):
        read_source(stored(tmp_path, {f"data_batch_{n}.bin.gz": batch for n in range(1, 5)}))


def test_a_broken_link_is_not_passed_over(tmp_path):
    (tmp_path / "test_batch.bin").symlink_to("gone")
    with pytest.raises(InputError, match=r"No such file.*test_batch\.bin"):
        read_source(stored(tmp_path, CIFAR10 | {"test_batch.bin": None}))


def test_a_compressed_file_may_not_expand_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10_000)
    with pytest.raises(InputError, match="more than the limit"):
        read_source(stored(tmp_path, {"data_batch_1.bin.gz": gzip.compress(bytes(3073 * 100))}))


@pytest.mark.parametrize(
    ("folder", "train", "first_labels", "mean"),
    [("cifar-10-batches-bin", 50_000, [6, 9, 9, 4], [125.3, 123.0, 113.9]), ("mnist", 60_000, [5, 0, 4, 1], [33.3])],
)
def test_the_real_files(real_data, folder, train, first_labels, mean):
    dataset = read_source(str(real_data / folder))
    assert (len(dataset.train), len(dataset.test), len(dataset.classes)) == (train, 10_000, 10)
    assert dataset.train.labels[:4].tolist() == first_labels
    assert dataset.train.pixels.mean((0, 1, 2)) == pytest.approx(mean, abs=0.06)
