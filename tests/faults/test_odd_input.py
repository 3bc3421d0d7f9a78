"""Odd names and spaces work, and any spec or genotype gives a value or a clean error."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nasflow.data.shapes import Dimensions, Shape
from nasflow.errors import InputError
from nasflow.search.journal.journal import Journal
from nasflow.search.setup.start import search_store
from nasflow.spaces.cell.space import CellSpace
from nasflow.spaces.genetic import GeneticSpace
from nasflow.spaces.macro.space import MacroSpace
from nasflow.spaces.named import NAMED
from nasflow.spec.loading import PRESETS, load_spec, parse_spec
from nasflow.spec.model import Spec
from nasflow.store.memory import MemoryStore
from tests.helpers import TINY, Simulation, make_spec

EXAMPLES = 200
ONE_VALUE = {"kind": "macro", "filter_sizes": [3], "filters": [4]}


@pytest.mark.parametrize("name", ["N" * 200, "Größe 大 +%20?#&=.", "-- a"])
@pytest.mark.parametrize("place", ["tmp_path", "bucket"])
def test_a_long_upper_case_or_non_ascii_name(request, place, name):
    store = search_store(str(request.getfixturevalue(place)), name)
    Simulation(None, make_spec(name=name, strategies=["random"], budget={"children": 2}), store=store).finish()
    assert Journal(store).ledger.winner.id == 3


@pytest.mark.parametrize("depth", [1, 3])
@pytest.mark.parametrize("kind", ["rl", "ga", "random", "surrogate", "evolution"])
def test_a_choice_with_one_value(kind, depth):
    spec = make_spec(space=ONE_VALUE | {"depth": depth}, strategies=[kind], budget={"children": 16}, grid={"lr": [1]})
    ledger = Simulation(None, spec, store=MemoryStore()).finish()
    assert ledger.winner.genotype.count("3x3x4") == depth


def paths(value):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else []
    return [f"{key}{rest}" for key, inner in items for rest in ["", *(f".{path}" for path in paths(inner))]]


KEYS = [(name, key) for name in sorted(PRESETS) for key in paths(load_spec(name).model_dump(mode="json"))]
WORDS = st.sampled_from(["kind", "cell", "macro", "rl", "lr", "adam", "true", "", "1e999", "-0", "²", "9" * 5000])
SCALARS = st.none() | st.integers(-2, 9) | st.integers() | st.floats() | st.text(max_size=5) | WORDS
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=2))


def spec_or_clean_error(text, assignments=()):
    try:
        spec = parse_spec(text, assignments)
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert Spec.model_validate_json(spec.model_dump_json()) == spec


@settings(max_examples=EXAMPLES)
@given(st.sampled_from(KEYS), VALUES)
def test_any_value_of_any_key(key, value):
    spec_or_clean_error(PRESETS[key[0]].read_bytes(), [f"{key[1]}={json.dumps(value)}"])


@settings(max_examples=EXAMPLES)
@given(
    st.integers(0, len(TINY)),
    st.integers(0, 12),
    st.text("{}[]:,-&*!?|'\n 1a.<=", max_size=4).map(str.encode) | st.binary(),
)
def test_any_edit_of_a_spec(start, length, insert):
    spec_or_clean_error(TINY[:start].encode() + insert + TINY[start + length :].encode())


SPACES = {"genetic": GeneticSpace(), "macro": MacroSpace(), "cell": CellSpace(hidden=4)}
GENOTYPES = [(named.kind, named.genotype) for named in NAMED.values()] + [("macro", "3x3x6/2+bn|1x1x2(1)@0.1")]
PIECES = st.lists(st.sampled_from([*"019-|x(),/+@. \n²٣", "add", "max", "relu", "9" * 5000]), max_size=4).map("".join)


@settings(max_examples=EXAMPLES)
@given(st.sampled_from(GENOTYPES), st.floats(0, 1), st.sampled_from([0, 1, 2, 5, 999]), PIECES | st.text())
def test_any_edit_of_a_genotype(genotype, place, length, insert):
    (kind, text), start = genotype, int(place * len(genotype[1]))
    space, dimensions = SPACES[kind], Dimensions(10, None if kind == "cell" else Shape(3, 32, 32))
    try:
        spelled = space.format_genotype(text[:start] + insert + text[start + length :])
        size = space.size(spelled, dimensions)
    except InputError as error:
        assert ("\n" in str(error), len(str(error)) < 1000) == (False, True)
    else:
        assert space.format_genotype(spelled) == spelled
        assert space.size(space.canonical(spelled), dimensions) == size
