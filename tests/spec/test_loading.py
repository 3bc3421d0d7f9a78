import re

import pytest

from nasflow.errors import InputError
from nasflow.spec.loading import PRESETS, load_spec, parse_spec
from nasflow.spec.model import Spec
from nasflow.tasks.images.settings import ImageTraining
from tests.helpers import TINY

MINIMAL = b"name: a\ndata: {source: digits}\n"


def test_only_name_and_data_are_required():
    spec = parse_spec(MINIMAL + b"training:\n  # epochs: 3\n")
    assert (spec.space.kind, spec.strategies[0].kind, spec.grid_points, spec.child_training) == (
        "genetic",
        "surrogate",
        1,
        ImageTraining(),
    )


@pytest.mark.parametrize("spec", PRESETS)
def test_shipped_specs_load_and_survive_storage(spec):
    loaded = load_spec(spec)
    assert Spec.model_validate_json(loaded.model_dump_json()) == loaded


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_files_read_the_same(encoding):
    assert parse_spec(TINY.replace("\n", "\r\n").encode(encoding)) == parse_spec(TINY.encode())


@pytest.mark.parametrize("name", ["007", "no", "1e3", "2026-01-01", "Größe [b]", "a\u200cb\xa0c"])
def test_a_name_stays_text(name):
    assert parse_spec(MINIMAL, [f"name={name}"]).name == name


def test_values_take_the_type_of_their_key():
    spec = parse_spec(MINIMAL + b"grid: {lr: [1e-4, 0.0001, 1], flip: [yes, false], epochs: 2}\nfinal: {lr: 1e-2}")
    assert spec.grid == {"lr": [1e-4, 1.0], "flip": [True, False], "epochs": [2]}
    assert spec.final == {"lr": 0.01}


def test_set_reaches_any_key():
    spec = parse_spec(TINY.encode(), ["strategies.0.lr=6e-4", "grid={}", "data.limit=100", "training.limit=null"])
    assert (spec.strategies[0].lr, spec.grid, spec.data.limit, spec.child_training.limit) == (6e-4, {}, 100, None)
    assert [s.kind for s in parse_spec(MINIMAL, ["strategies=[ga, random]"]).strategies] == ["ga", "random"]


@pytest.mark.parametrize("strategies", [b"", b"strategies: [surrogate]"])
def test_set_reaches_into_default_and_short_strategies(strategies):
    assert parse_spec(MINIMAL + strategies, ["strategies.0.warmup=5"]).strategies[0].warmup == 5


def test_the_final_training_lifts_the_childrens_limit():
    best = ImageTraining(epochs=3, limit=100, lr=0.2)
    assert parse_spec(MINIMAL).final_training(best) == ImageTraining(epochs=12, lr=0.2)
    assert parse_spec(MINIMAL, ["final.epochs=5"]).final_training(best) == ImageTraining(epochs=5, lr=0.2)


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("budgte.children=1", "unknown key 'budgte'; did you mean 'budget'?"),
        ("training.epoch=1", "training: unknown key 'epoch'; did you mean 'epochs'?"),
        ("space.node=[3]", "space: unknown key 'node'; did you mean 'nodes'?"),
        ("space.kind=marco", "space: unknown kind 'marco'; did you mean 'macro'?"),
        ("space.kind=[a]", "space: it needs a `kind`, such as pretrained"),
        ("space.nodes=[1]", "space.nodes.0: input should be greater than or equal to 2 (got '1')"),
        ("space.widths=[8]", "widths has 1 values for 3 stages"),
        ("space={kind: macro, filter_sizes: [2]}", "must be odd"),
        ("strategies=[{kind: ga, populaton: 4}]", "strategies.0: unknown key 'populaton'; did you mean 'population'?"),
        ("strategies=[{lr: 1}]", "strategies.0: it needs a `kind`"),
        ("strategies=[rl, rl]", "the name 'rl' is taken"),
        ("strategies=[]", "strategies: list should have at least 1 item"),
        ("grid.weight_deccay=[1]", "grid: unknown key 'weight_deccay'; did you mean 'weight_decay'?"),
        ("grid.lr=[0.1, -1]", "grid: lr cannot be '-1'"),
        ("grid.lr=[]", "at least one value"),
        (f"grid={{lr: {list(range(1, 200))}, epochs: {list(range(1, 200))}}}", "limit of 10,000"),
        ("final.limit=5", "use data.limit"),
        ("training.lr=nan", "training.lr: input should be a finite number"),
        ("training.epochs=true", "training.epochs: input should be a valid integer"),
        ("data=digits", "data: expected {key: value} pairs, not 'digits'"),
        ("name=../up", "cannot be a folder's name"),
        ("name.first=a", "name is a single value"),
        ("budget", "should look like --set"),
    ],
    ids=lambda value: value[:24],
)
def test_a_mistake_is_named(assignment, message):
    with pytest.raises(InputError, match=re.escape(message)):
        parse_spec(MINIMAL, [assignment])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "must be a YAML mapping"),
        (b"name: a", "data: this key is required"),
        (MINIMAL + b"name: b", "'name' is given twice on line 3"),
        (MINIMAL + b"grid: [", "not valid YAML"),
        (b"name: caf\xe9", "save it as UTF-8"),
        (b"name: !!python/name:os.getcwd ''", "not valid YAML"),
        (b"name: !!int x", "wrong !!tag"),
        (b"name: !!set x", "not valid YAML"),
        (b"[" * 5000, "nested too deeply"),
        (b"#" * 200_000, "limit of 100,000 bytes"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_file_is_refused(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        parse_spec(text)


def test_data_may_lie_beside_the_spec(tmp_path):
    (tmp_path / "my images").mkdir()
    (tmp_path / "spec.yaml").write_text("{name: a, data: {source: my images}}")
    assert load_spec(str(tmp_path / "spec.yaml")).data.source == str(tmp_path / "my images")


@pytest.mark.parametrize(
    ("training", "change", "momentum"),
    [
        ("{optimiser: sgd}", "adam", 0.9),
        ("{optimiser: sgd, momentum: 0}", "adam", 0.9),
        ("{}", "sgd", 0),
        ("{optimiser: sgd, momentum: 0.5}", "adam", 0.5),
        ("{optimiser: sgd}", "adam, momentum: 0.3", 0.3),
    ],
)
def test_another_optimiser_does_not_inherit_the_default_momentum(training, change, momentum):
    spec = parse_spec(MINIMAL, ["space.kind=cell", f"training={training}", f"final={{lr: 0.1, optimiser: {change}}}"])
    assert spec.final_training(spec.child_training).momentum == momentum


def test_set_changes_only_the_key_that_it_names_where_yaml_shares_a_section(tmp_path):
    (tmp_path / "spec.yaml").write_text("name: a\ndata: {source: digits}\ntraining: &short {epochs: 2}\nfinal: *short")
    spec = load_spec(str(tmp_path / "spec.yaml"), ["final.epochs=50"])
    assert (spec.training, spec.final) == ({"epochs": 2}, {"epochs": 50})


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_spec_saved_as_txt_is_recognised_wherever_its_source_stands(tmp_path, newline):
    text = "name: mine\ndata:\n  limit: 100\n# why\n\n  size: 8\n  source: digits\n"
    (tmp_path / "spec.txt").write_text(text, newline=newline)
    assert load_spec(str(tmp_path / "spec.txt")).data.source == "digits"


@pytest.mark.parametrize(("kind", "rate"), [("genetic", 0.002), ("cell", 0.01), ("pretrained", 0.002)])
@pytest.mark.parametrize("optimiser", ["adam", "adamw"])
def test_adam_and_adamw_have_the_same_default_rate(kind, rate, optimiser):
    assert parse_spec(MINIMAL, [f"space.kind={kind}", f"training.optimiser={optimiser}"]).child_training.lr == rate
