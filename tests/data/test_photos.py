import io
import tarfile
import tracemalloc
import unicodedata
import zipfile

import numpy as np
import pytest
from PIL import Image

from nasflow.data import decoding, images
from nasflow.data.prepared.split_files import read_split, write_split
from nasflow.data.settings import Data
from nasflow.data.shapes import Shape
from nasflow.data.sources import archives
from nasflow.data.sources.opening import read_source
from nasflow.errors import InputError
from nasflow.store import open_store
from nasflow.tasks import prepare
from tests.data.pictures import encoded
from tests.helpers import stored

CLASSES = ["café", "dog 2", "dog 10"]
PIXELS = np.random.default_rng(0).integers(0, 256, (30, 6, 8, 3), np.uint8)
LABELS = np.arange(30) % 3


def laid_out(name):
    return {name(number, CLASSES[label]): encoded(PIXELS[number]) for number, label in enumerate(LABELS)}


CLEAN = laid_out(lambda number, label: f"{label}/{number}.png")
FLAT = laid_out(lambda number, label: f"images/im {number}.png")


def contents(source, **settings):
    info, splits = prepare(Data(source=str(source), **settings))
    return info.labels, {name: (np.asarray(own.pixels).tolist(), own.labels.tolist()) for name, own in splits.items()}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return contents(stored(tmp_path_factory.mktemp("clean"), CLEAN))


def test_class_folders_are_split_in_proportion(clean):
    classes, splits = clean
    assert classes == CLASSES
    assert [sorted(np.bincount(labels)) for _, labels in splits.values()] == [[6, 7, 7], [1, 1, 2], [2, 2, 2]]
    found = sorted(pair for own in splits.values() for pair in zip(*own, strict=True))
    assert found == sorted(zip(PIXELS.tolist(), LABELS.tolist(), strict=True))


def test_an_untidy_folder_gives_what_a_clean_one_does(tmp_path, clean):
    files = {"Thumbs.db": b"x", "__MACOSX/a/._1.png": b"x", "notes/train.txt": "x"}
    for number, label in enumerate(LABELS):
        folder, rotated = unicodedata.normalize("NFD", CLASSES[label]), Image.Exif()
        rotated[0x0112] = 6
        picture = Image.fromarray(PIXELS[number])
        name, content = [
            (f"Föto {99 - number}.BMP", encoded(picture, "BMP")),
            (f"deeper/{number}.tiff", encoded(picture.convert("CMYK"), "TIFF")),
            (f"{number}.WebP", encoded(picture, "WEBP", lossless=True)),
            (f"really png {number}.JPG", encoded(picture.convert("RGBA"))),
            (f"{number}.png", encoded(picture.rotate(90, expand=True), exif=rotated)),
        ][number % 5]
        files |= {f"My photos/{folder}/{name}": content, f"My photos/{folder}/.ipynb_checkpoints/{name}": content}
        files[f"My photos/{folder}/.DS_Store"] = b"x"
    classes, splits = contents(stored(tmp_path, files))
    # A photo's split follows its file's bytes, so only the sizes of the splits must agree.
    assert (classes, [sorted(labels) for _, labels in splits.values()]) == (
        clean[0],
        [sorted(labels) for _, labels in clean[1].values()],
    )
    found = sorted(pair for own in splits.values() for pair in zip(*own, strict=True))
    assert found == sorted(zip(PIXELS.tolist(), LABELS.tolist(), strict=True))


GREY = np.arange(48, dtype=np.uint8).reshape(6, 8) * 5


@pytest.mark.parametrize(
    ("picture", "format", "expected"),
    [
        (Image.fromarray(GREY), "PNG", GREY),
        (Image.fromarray(GREY.astype(np.uint16) * 257), "PNG", GREY),
        (Image.fromarray(GREY.astype(np.uint16) * 257), "PPM", GREY),
        (Image.fromarray(GREY.astype(np.float32) / 255), "TIFF", GREY),
        (Image.fromarray(GREY.astype(np.int32)), "TIFF", GREY),
        (Image.fromarray(GREY).convert("P"), "GIF", GREY),
        (Image.fromarray(GREY > 99), "PNG", 255 * (GREY > 99)),
        (Image.fromarray(np.dstack([0 * GREY, GREY])), "PNG", 255 - GREY),
        (Image.new("CMYK", (80, 60), (0, 0, 0, 155)), "JPEG", np.full((6, 8), 100)),
    ],
)
def test_every_mode_decodes_to_its_value(tmp_path, picture, format, expected):
    picture.save(tmp_path / "file", format)
    assert np.array_equal(decoding.decode(tmp_path / "file", Shape(3, 6, 8)), np.dstack([expected] * 3))


@pytest.mark.parametrize(
    ("mode", "sizes", "size", "shape"),
    [
        ("L", [(5, 7), (9, 9), (300, 200)], None, (1, 9, 9)),
        ("RGB", [(400, 300)], None, (3, 96, 128)),
        ("RGB", [(4, 4)], 12, (3, 12, 12)),
    ],
)
def test_the_size_is_the_usual_one_unless_given(tmp_path, mode, sizes, size, shape):
    files = {f"{n % 2}/{n}.png": encoded(Image.new(mode, sizes[n % len(sizes)], n)) for n in range(12)}
    assert prepare(Data(source=stored(tmp_path, files), size=size))[0].shape == shape


def test_any_source_can_be_resized():
    resized = read_source("digits", size=(4, 6))
    assert (resized.train.shape, resized.fingerprint()) == ((1, 4, 6), read_source("digits").fingerprint())


@pytest.mark.parametrize(
    "folders",
    [
        ("train", "val", "test"),
        ("Training", "VALIDATION", "Test"),
        ("seg_train/seg_train", "val2017", "seg_test/seg_test"),
        ("TRAIN", "valid", "testing"),
    ],
)
def test_classes_are_matched_by_name_across_splits(tmp_path, folders):
    def name(number, label):
        split = 0 if number < 24 else 1 if label == "dog 10" else 2
        return f"set/{folders[split]}/{label.upper() if split else label}/{number}.png"

    classes, splits = contents(stored(tmp_path, laid_out(name) | {"docs/figure.png": b""}))
    assert classes == CLASSES
    assert [sorted(labels) for _, labels in splits.values()] == [sorted(LABELS[:24]), [2, 2], [0, 0, 1, 1]]


def test_the_summary_warns_of_what_a_user_would_want_to_know(tmp_path):
    files = laid_out(lambda number, label: f"train/{'rare' if number < 5 else 'common'}/{number}.png")
    files |= {"test/rare/a.png": encoded(PIXELS[0]), "test/new/b.png": encoded(GREY), "test/c.png": encoded(GREY)}
    files |= {
        "test/common/f.png": encoded(~PIXELS[1]),
        "val/common/d.png": encoded(GREY.T),
        "train/rare/cut.png": encoded(PIXELS[0])[:80],
        "train/rare/e.jpg": b"",
    }
    info, _ = prepare(Data(source=stored(tmp_path, files)))
    assert (info.labels, info.target.counts) == (["common", "new", "rare"], [25, 0, 5])
    expected = [
        "left out 1 file (it is in no class's folder): test/c.png",
        "left out 1 file (a copy of it is in the train split, which would inflate the test score): test/rare/a.png",
        "(image file is truncated): train/rare/cut.png",
        "(it is not an image in a known format): train/rare/e.jpg",
        "no training image is of the class 'new'",
        "the largest class is 5 times the smallest",
    ]
    warnings = info.warnings + info.imbalance_warnings()
    assert all(part in warning for part, warning in zip(expected, warnings, strict=True)), warnings


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(files, link=None):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        if link:
            member = tarfile.TarInfo("café")
            member.type, member.linkname = tarfile.SYMTYPE, str(link)
            archive.addfile(member)
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def test_archives_give_what_their_folder_does_and_follow_no_link(tmp_path, clean):
    (outside := tmp_path / "outside").mkdir()
    windows = {"photos\\" + name.replace("/", "\\"): content for name, content in CLEAN.items()}
    packed = {"a.ZIP": zipped(windows), "b.tar.gz": tarred(CLEAN, link=outside)}
    stored(tmp_path, packed)
    assert [contents(tmp_path / name) for name in packed] == [clean, clean]
    assert not list(outside.iterdir())


@pytest.mark.parametrize("suffix", ["zip", "tar"])
def test_names_in_a_code_page_are_read_in_the_given_encoding_or_refused(tmp_path, suffix):
    def packed():
        files = laid_out(lambda number, _: f"{['кошка', 'пёсик'][number % 2]}/{number}.png")
        if suffix == "tar":
            return tarred({name.encode("cp866").decode("utf-8", "surrogateescape"): own for name, own in files.items()})
        # zipfile writes any name that is not ASCII as UTF-8, so the bytes are put in afterwards.
        content = zipped({name.replace("кошка", "CATCA").replace("пёсик", "DOGDO"): own for name, own in files.items()})
        return content.replace(b"CATCA", "кошка".encode("cp866")).replace(b"DOGDO", "пёсик".encode("cp866"))

    stored(tmp_path, {f"classes.{suffix}": packed()})
    assert contents(tmp_path / f"classes.{suffix}", encoding="cp866")[0] == ["кошка", "пёсик"]
    with pytest.raises(InputError, match=r"are not UTF-8; set data\.encoding"):
        contents(tmp_path / f"classes.{suffix}")


def table(header="path,label", row="images/im {number}.png,{label}"):
    return "\n".join([header, *(row.format(number=n, label=CLASSES[label]) for n, label in enumerate(LABELS))]) + "\n"


@pytest.mark.parametrize(
    "content",
    [
        table(),
        table().encode("utf-16"),
        table().replace("\n", "\r\n\r\n").encode("cp1252"),
        table("My photos;\n;\nLabel ; File Name", "{label}; images\\IM {number}.PNG").encode("utf-8-sig"),
        table("Name,Pet photos\npath,label"),
        table("id\tclass", "im {number}\t{label}"),
        table("id,path,label", "{number},C:\\Users\\me\\images\\im {number}.png,{label}"),
        table("", "images/im {number}.png,{label},{number},3,40,50"),
        table("", "images/im {number}.png;1;{number};40.5;50;{label}"),
        table("My photos", "{label}\tim {number}.png"),
        table("", "im {number}.png,{label},train"),
        table("", "images/im {number}.png {label}"),
        table("# A comment", "images/im {number}.png   {label} {number} 3 40 50"),
        table("", "images/im {number}.png {number} 3 40 50 {label}"),
        table("30\nimage_name  label", "images/im {number}.png  {label}"),
        table('"x" "label" "file"', '{number} "{label}" "im {number}.png"'),
        table("", '"{label}" "im {number}.png"'),
    ],
)
def test_a_table_gives_what_folders_do(tmp_path, clean, content):
    stored(tmp_path, FLAT | {"labels.csv": content})
    assert contents(tmp_path / "labels.csv") == contents(tmp_path) == clean


@pytest.mark.parametrize("folders", [("train_images", "test_images"), ("part1", "part2")])
def test_folders_that_are_not_classes_yield_to_a_table(tmp_path, clean, folders):
    files = laid_out(lambda number, label: f"{folders[number % 2]}/{number}.png")
    assert contents(stored(tmp_path, files | {"train.csv": table("id,label", "{number},{label}")})) == clean


def test_a_missing_file_is_not_taken_from_another_class(tmp_path):
    files = CLEAN | {"a.csv": table(row="{label}/{number}.png,{label}") + "café/1.png,café"}
    assert read_source(stored(tmp_path, files) + "/a.csv").left_out == {"café/1.png": "there is no such file"}


def test_a_class_may_be_called_train(tmp_path):
    files = laid_out(lambda number, label: f"{['car', 'train', 'bus'][number % 3]}/{number}.png")
    assert read_source(stored(tmp_path, files)).classes == ["bus", "car", "train"]


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_a_sideways_image_has_its_upright_size(tmp_path, format):
    (tags := Image.Exif())[0x0112] = 6
    Image.fromarray(GREY).save(tmp_path / "file", format, exif=tags)
    assert decoding.glance(tmp_path / "file").shape[1:] == (8, 6)


def test_a_table_or_its_name_may_give_the_splits(tmp_path):
    header, *rows = table().splitlines()
    parts = {"train.csv": rows[:20], "val_labels.csv": rows[20:24], "test.csv": rows[24:]}
    by_name = contents(stored(tmp_path / "a", FLAT | {name: "\n".join([header, *own]) for name, own in parts.items()}))
    marked = [
        f"{row},{split}" for split, own in zip(["Train", "valid", "test"], parts.values(), strict=True) for row in own
    ]
    assert by_name == contents(stored(tmp_path / "b", FLAT | {"all.csv": "\n".join([f"{header},split", *marked])}))
    assert [len(labels) for _, labels in by_name[1].values()] == [20, 4, 6]


def test_every_form_may_be_in_s3(bucket, clean):
    stored(bucket, {f"folders/{name}": content for name, content in CLEAN.items()} | {"a.zip": zipped(CLEAN)})
    stored(f"{bucket}/flat", FLAT | {"labels.csv": table()})
    assert [contents(f"{bucket}/{name}") for name in ("folders", "a.zip", "flat/labels.csv")] == [clean] * 3


def saved(**arrays):
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("arrays", "classes"),
    [
        ({"x_train": PIXELS[:24], "y_train": LABELS[:24], "x_test": PIXELS[24:], "y_test": LABELS[24:]}, "012"),
        (
            {
                "train_images": PIXELS[:24] / 255,
                "train_labels": 1.0 + LABELS[:24, None],
                "test_images": PIXELS[24:] / 255,
                "test_labels": 1 + LABELS[24:, None],
            },
            "123",
        ),
        (
            {
                "X": PIXELS.transpose(0, 3, 1, 2),
                "y": np.eye(3)[LABELS],
                "classes": [b"c", b"b", b"a"],
                "x_test": PIXELS,
            },
            "cba",
        ),
        ({"images": PIXELS.astype(np.uint16) * 257, "labels": np.array([b"a", b"b", b"c"])[LABELS]}, "abc"),
        ({"x": np.rint(PIXELS / 255 * 4095).astype(np.uint16), "y": LABELS}, "012"),
        ({"x": [*PIXELS, *~PIXELS[:4]], "y": [*LABELS, -1, -1, -1, -1], "classes": ["c", "b", "a"]}, "cba"),
    ],
)
def test_arrays_in_any_usual_layout(tmp_path, arrays, classes):
    names, splits = contents(stored(tmp_path, {"data.npz": saved(**arrays)}) + "/data.npz")
    found = sorted(pair for own in splits.values() for pair in zip(*own, strict=True))
    assert (names, found) == (list(classes), sorted(zip(PIXELS.tolist(), LABELS.tolist(), strict=True)))


@pytest.mark.parametrize(
    ("files", "source", "cause"),
    [
        (FLAT, "", "no two classes"),
        (FLAT | {"train.txt": "some words"}, "", "no two classes"),
        (FLAT | {"a.csv": table().replace(",dog 2", ',"dog 2', 1)}, "", "quote that is never closed"),
        ({"a.npz": saved(x_train=PIXELS, y_train=LABELS, x_test=PIXELS / 255, y_test=LABELS)}, "a.npz", "one scale"),
        (FLAT, "images/im 0.png", "a single image"),
        (CLEAN | {f"café/bad{n}.png": b"x" for n in range(4)}, "", r"over 10% of the 34 images.*café/bad0.png"),
        ({f"{n % 2}/{n}.png": encoded(Image.new("1", (99, 99))) for n in range(9)}, "", "limit of 5,000 pixels"),
        ({f"test/{name}": content for name, content in CLEAN.items()} | CLEAN, "", "no train folder"),
        (FLAT | {"a.csv": table("path,kind,size", "images/im {number}.png,{label},1")}, "", "no column named label"),
        (FLAT | {"a.csv": table("file,image,label", "im {number},im {number},c")}, "", "columns file and image"),
        (FLAT | {"a.csv": table("path,label,split", "im {number},b,fold1")}, "", "line 2 .* unknown split"),
        (FLAT | {"old/im 0.png": b"", "a.csv": table(row="im {number}.png,{label}")}, "a.csv", "which may be"),
        (FLAT | {"a.csv": table(), "b.csv": table()}, "", "several tables"),
        ({"a.zip": zipped(CLEAN | {"../x.png": b"x"})}, "a.zip", "outside its folder"),
        ({"a.tgz": tarred({"/x.png": b"x"})}, "a.tgz", "outside its folder"),
        ({"a.zip": zipped({"a": bytes(10**6)})}, "a.zip", "limit of 100 times"),
        ({"a.tgz": tarred({"a": bytes(10**6)})}, "a.tgz", "limit of 100 times"),
        ({"a.zip": zipped(CLEAN)[:999]}, "a.zip", "cannot unpack"),
        ({"a.zip": zipped(FLAT)}, "a.zip", r"a\.zip has images but no two classes"),
        ({"a.npz": saved(x=np.array([{}, {}]), y=[0, 1])}, "a.npz", "never unpickles"),
        ({"a.npz": saved(x=PIXELS, y=LABELS - 1)}, "a.npz", "-1 may be a class or mark unlabelled"),
        ({"a.npz": saved(x=PIXELS)}, "a.npz", "name them x and y"),
        ({"a.npz": saved(x=PIXELS - 0.5, y=LABELS)}, "a.npz", "run from -0.5"),
        ({"a.npz": saved(x=PIXELS.reshape(30, -1), y=LABELS)}, "a.npz", r"the shape \(30, 144\)"),
        ({"a.npz": saved(x=PIXELS, y=LABELS[:9])}, "a.npz", "30 images but labels of"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data_is_refused_with_the_cause(tmp_path, monkeypatch, files, source, cause):
    monkeypatch.setattr(decoding, "MAX_PIXELS", 5000)
    monkeypatch.setattr(archives, "ALWAYS_ALLOWED_BYTES", 0)
    with pytest.raises(InputError, match=cause):
        read_source(f"{stored(tmp_path, files)}/{source}")


def test_leaving_out_unlabelled_arrays_keeps_the_fingerprint(tmp_path):
    source = stored(tmp_path, {"a.npz": saved(x=PIXELS, y=LABELS - 1, classes=["a", "b"])})
    repaired, plain = (prepare(Data(source=source, exact_labels=exact))[0] for exact in (False, True))
    assert (repaired.labels, plain.labels) == (["a", "b"], ["-1", "0", "1"])
    assert repaired.fingerprint == plain.fingerprint


def test_preparing_never_holds_the_pixels_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "CHUNK_BYTES", 2**18)
    monkeypatch.setattr("nasflow.data.spooling.CHUNK", 1)
    monkeypatch.setattr("nasflow.data.spooling.usable_cores", lambda: 2)
    settings, store = Data(source=stored(tmp_path / "photos", CLEAN), size=512), open_store(str(tmp_path / "s"))
    Image.init()
    tracemalloc.start()
    train = prepare(settings)[1]["train"]
    write_split(store, "train", train)
    mapped = read_split(store, "train")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert np.array_equal(mapped.pixels, train.pixels)
    assert peak < mapped.pixels.nbytes / 2
