from tests.helpers import nasflow, nasflow_json


def test_it_counts_a_built_in_data_sets_network_without_downloading(tmp_path):
    report = nasflow_json("describe", "demo", "--set", "data.source=cifar10", "--genotype", "0-01")
    assert (report["convolutions"], report["conv_weights"], report["canonical"]) == (4, 25 * 3 * 8 + 3 * 9 * 64, "1-00")
    assert not (tmp_path / "cache").exists()


def test_it_draws_the_wiring():
    drawing = nasflow("describe", "demo", "--genotype", "1-01-101").stdout
    assert [line[:12].rstrip() for line in drawing.splitlines()[1:8]] == [
        "o    image",
        "o    1.in",
        "o    1.1",
        "+-o  1.2",
        "| o  1.3",
        "o-+  1.4",
        "o    1.out",
    ]
