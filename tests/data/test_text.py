import gzip
import tracemalloc

import pytest

from nasflow.data.readers import text_files
from nasflow.data.settings import Data
from nasflow.data.sources.files import decode
from nasflow.data.sources.opening import read_source
from nasflow.data.text import Corpus
from nasflow.errors import InputError
from nasflow.tasks import prepare, task_and_dimensions
from nasflow.tasks.inspection import data_report
from nasflow.tasks.text.task import text_splits
from tests.helpers import stored

LINES = ["the café is open", "the cat is not"] * 10
TEXT = "\n".join(LINES) + "\n"


def words(corpus, **settings):
    info, splits = text_splits(corpus, Data(source="-", **settings))
    return {split: " ".join(info.vocabulary[token] for token in tokens) for split, tokens in splits.items()}


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.encode("utf-32"),
        TEXT.encode("cp1252"),
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        f"\n{TEXT}\n\n",
        TEXT.rstrip(),
        gzip.compress(TEXT.encode()),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, content):
    assert read_source(stored(tmp_path, {"My corpus.txt.gz": content}) + "/My corpus.txt.gz") == Corpus(LINES)


@pytest.mark.parametrize(
    "names",
    [
        ("train.txt", "valid.txt", "test.txt"),
        ("data/ptb.train.txt", "data/ptb.valid.txt", "data/ptb.test.txt"),
        ("wiki.train.tokens", "wiki.valid.tokens", "wiki.test.tokens"),
        ("Train.TXT", "Val.txt", "my_test.txt"),
        ("train", "dev", "test"),
    ],
)
def test_a_folders_splits_are_found_by_name(tmp_path, names):
    files = dict(zip(names, "abc", strict=True)) | {"README.txt": "x", "._train.txt": b"\0", "train.txt.bak": "x"}
    assert read_source(stored(tmp_path, files | {"train.py": "x", "latest.txt": "x"})) == Corpus(["a"], ["b"], ["c"])


def test_a_file_or_a_folder_may_be_in_s3(bucket):
    stored(f"{bucket}/text", {"train.txt": TEXT})
    assert read_source(f"{bucket}/text") == read_source(f"{bucket}/text/train.txt") == Corpus(LINES)


def test_missing_splits_come_from_the_end_and_the_limit_counts_tokens():
    splits = words(Corpus([*LINES[:-1], "the cat is open"]), validation=5, limit=7)
    assert splits == {
        "train": "the café is open <eos> the cat",
        "validation": "the cat is not <eos>",
        "test": "the café is open <eos> the cat is open <eos>",
    }


def test_rare_and_unseen_words_are_unknown():
    corpus = Corpus(["once", "", *LINES], ["the dog"], ["once  the\tcat"])
    splits = words(corpus, limit=3)
    assert splits == {"train": "<unk> <eos> the", "validation": "the <unk> <eos>", "test": "<unk> the cat <eos>"}
    assert words(corpus, vocabulary=4)["test"] == "<unk> the <unk> <eos>"


def test_by_character_nothing_is_lost():
    splits = words(Corpus(["  a", "", *LINES], ["a"], ["z"]), unit="character", limit=6)
    assert (splits["train"], splits["test"]) == ("    a <eos> <eos> t", "<unk> <eos>")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"train.txt": " \n"}, "has no text"),
        ({"train.txt": b"\x89PNG\r\n\0\0"}, "not plain text"),
        ({"train.txt": '{"text": "a b"}\n' * 9}, "is JSON or a list of images"),
        ({"train.txt": "gone/1.jpg 0\n" * 9}, "is JSON or a list of images"),
        ({"train.txt": "a b"}, "needs at least 20"),
        ({"train.txt": " ".join(map(str, range(99)))}, "no word .* occurs twice"),
        ({"train.txt": TEXT, "old.train.txt": TEXT}, "several train files"),
        ({"ptb.char.train.txt": "a _ b"}, "data.unit: character"),
        ({"train.txt": TEXT * 9}, "limit of"),
        ({"corpus.txt": TEXT, "other.txt": TEXT}, "give its own path"),
    ],
)
def test_bad_text_is_refused_with_the_cause(tmp_path, monkeypatch, files, cause):
    monkeypatch.setattr(text_files, "MAX_TEXT_BYTES", 1000)
    with pytest.raises(InputError, match=cause):
        words(read_source(stored(tmp_path, files)))


@pytest.mark.parametrize(
    ("unit", "counts"), [("word", [929_589, 73_760, 82_430]), ("character", [5_017_482, 393_042, 442_423])]
)
def test_the_real_ptb_has_its_known_counts(real_data, unit, counts):
    corpus = read_source(str(real_data / "ptb"), unit)
    info, _ = text_splits(corpus, Data(source="-", unit=unit))
    assert (list(info.counts.values()), info.dimensions) == (
        counts,
        task_and_dimensions(Data(source="ptb", unit=unit))[1],
    )
    assert corpus == read_source(str(real_data / "ptb"))


def test_windows_text_may_look_like_utf_8_here_and_there(tmp_path):
    line = "„Das ist groß“, «\N{NO-BREAK SPACE}un café\N{NO-BREAK SPACE}»"
    assert read_source(stored(tmp_path, {"train.txt": line.encode("cp1252")})).train == [line]


def test_text_that_is_not_unicode_names_its_encoding_which_a_key_sets(tmp_path):
    source = stored(tmp_path, {"train.txt": ("кошка и кот\n" * 20).encode("cp1251"), "valid.txt.bz2": b"BZ"})
    assert data_report(Data(source=source))["warnings"] == [
        "train.txt is not Unicode, so it was read as cp1252; if that is wrong, set data.encoding",
        "left out 1 file (the data is train.txt): valid.txt.bz2",
    ]
    assert prepare(Data(source=source, encoding="cp1251"))[0].vocabulary[1:] == ["кошка", "и", "кот"]
    with pytest.raises(InputError, match=r"is not utf-8 text: .* position 0"):
        prepare(Data(source=source, encoding="utf-8"))


def test_one_long_line_takes_a_few_times_its_size_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("nasflow.data.sources.files.CHUNK_BYTES", 2**16)
    decode(b"", tmp_path)  # The import is not counted.
    source = stored(tmp_path, {"train.txt": "alpha beta gamma delta " * 50_000})
    tracemalloc.start()
    counts = prepare(Data(source=source))[0].counts
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert sum(counts.values()) == 200_001 and peak < 5 * 1_150_000


def test_a_store_inside_the_datas_folder_is_not_data(tmp_path):
    files = {"book.txt": TEXT, "runs/book/search.json": "{}", "runs/book/snapshots/a": "{}"}
    assert read_source(stored(tmp_path, files)) == Corpus(LINES)
