import gzip

import pytest

from nasflow.bench.table import Entry, read_table
from nasflow.data.readers import sheet
from nasflow.errors import InputError

TIDY = "op_a,op_b,acc\nskip,16,0.5\nconv,8,91.25\nconv,16,\n"


@pytest.fixture
def read(tmp_path):
    def written(content, decisions="op_*", score="acc", **more):
        (path := tmp_path / "table.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, [decisions], score, **more)

    return written


UNTIDY = {
    "tidy": TIDY,
    "BOM and CRLF": TIDY.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16 with tabs": TIDY.replace(",", "\t").encode("utf-16"),
    "Windows-1252": TIDY.replace("skip", "sauté").encode("cp1252"),
    "semicolons and decimal commas": TIDY.replace(",", ";").replace(".", ","),
    "header case and spaces": TIDY.replace("op_a,op_b,acc", "Op A, OP_B ,Acc"),
    "title and blank rows": "Results, 2024\n,,\n" + TIDY.replace("\n", "\n\n"),
    "units, a total and a footnote": TIDY.replace("acc\n", "acc\n,,points\n") + "Total,,91.75\nSource: ours\n",
    "joined to itself": TIDY + TIDY,
    "percentages, a short row and 16.0": "op_a,op_b,acc\nskip,16.0,0.5%\nconv,8,91.25 %\nconv,16\n",
}


@pytest.mark.parametrize("content", UNTIDY.values(), ids=UNTIDY)
def test_untidy_files_give_the_same_table(read, content):
    table = read(content)
    assert [(decision.name, decision.options) for decision in table.columns] == [("op_a", 2), ("op_b", 2)]
    assert {genotype: entry.score for genotype, entry in table.entries.items()} == {"1|1": 0.5, "0|0": 91.25}


def test_the_columns_of_results_are_never_decisions(read):
    table = read('op,acc,acc1,acc2,s\na,2,1,3,60\nb,4,,NaN,"1,005.5"\n', "*", noisy="acc*", seconds="s")
    assert table.entries == {"0": Entry(2, (1, 3), 60), "1": Entry(4, (4,), 1005.5)}


def test_a_row_of_units_adds_no_option(tmp_path):
    (tmp_path / "table.csv").write_text("op,width,acc\n,-,-\nconv,16,1\nconv,32,2\nskip,16,3\nskip,32,4\n")
    assert read_table(tmp_path / "table.csv", ["op", "width"], "acc").combinations == 4


REFUSED = {
    "is not a table": ("", {}),
    "not plain text": (gzip.compress(TIDY.encode(), mtime=0), {}),
    "did you mean 'acc'": (TIDY, {"score": "accc"}),
    "matches no column .* op_a, op_b": (TIDY, {"decisions": "edge*"}),
    "no row with a value": ("op_a,acc\n", {}),
    "line 2 .* 'high' for acc": (TIDY.replace("0.5", "high"), {}),
    "line 2 .* 'inf' for acc": (TIDY.replace("0.5", "inf"), {}),
    "line 2 .* '1,234' for acc": ("op_a;acc\na;1,234\n", {}),
    "line 2 .* has 4 cells": (TIDY.replace("0.5", "0,5"), {}),
    "lines 3 and 5 .* same decisions": (TIDY + "conv,8,3\n", {}),
    "more than one column 'acc'": ("op_a,acc,ACC\na,1,2\n", {}),
    "line 2 .* 0 or more for s": ("op_a,acc,s\na,1,\n", {"seconds": "s"}),
    "1,001 values": ("op_a,acc\n" + "".join(f"{row},1\n" for row in range(1001)), {}),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_input_is_named(read, message):
    content, options = REFUSED[message]
    with pytest.raises(InputError, match=message):
        read(content, **options)


def test_there_is_a_size_limit(read, monkeypatch):
    monkeypatch.setattr(sheet, "MAX_BYTES", len(TIDY) - 1)
    with pytest.raises(InputError, match="over the limit"):
        read(TIDY)
